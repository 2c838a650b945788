# @package _global_
# The settings of Grover and Leskovec's paper: corpus.path=EDGES.
defaults:
  - override /loss: negative_sampling
  - override /corpus: graph
model:
  architecture: skipgram
  dim: 128
  window: 10
train:
  epochs: 1
