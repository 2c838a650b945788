name: sampled_softmax
negatives: 15
exponent: 0.75
