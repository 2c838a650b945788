name: words
path: null
