# @package _global_
# Full softmax pays for every word at every step, hence the small vocabulary and the few epochs.
defaults:
  - override /loss: softmax
vocab:
  max_size: 5000
model:
  architecture: skipgram
train:
  epochs: 2
