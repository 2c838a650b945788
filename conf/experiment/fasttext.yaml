# @package _global_
defaults:
  - override /loss: negative_sampling
model:
  architecture: skipgram
  min_n: 3
  max_n: 6
