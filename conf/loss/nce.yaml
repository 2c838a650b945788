name: nce
negatives: 15
exponent: 0.75
