# @package _global_
# The walks, dim and window of Grover and Leskovec's paper: corpus.path=EDGES.
defaults:
  - override /loss: negative_sampling
  - override /corpus: graph
model:
  architecture: skipgram
  dim: 128
  window: 10
