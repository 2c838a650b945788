builtin: true
similarity: []
analogy: []
analogy_vocabulary: 30000
k: 10
center: false
