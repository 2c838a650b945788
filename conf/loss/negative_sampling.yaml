name: negative_sampling
negatives: 5
exponent: 0.75
