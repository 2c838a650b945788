uri: null
experiment: w2v
name: null
copies: true
