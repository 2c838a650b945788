name: words
