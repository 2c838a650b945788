# @package _global_
defaults:
  - override /loss: negative_sampling
model:
  architecture: cbow
