name: hierarchical_softmax
# This loss draws no noise. The keys are here so that one sweep can cover every loss.
negatives: 5
exponent: 0.75
