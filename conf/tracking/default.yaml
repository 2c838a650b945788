uri: null
experiment: w2v
