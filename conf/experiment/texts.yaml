# @package _global_
# Vectors for whole texts. docs/texts.md has the measurements behind these settings.
defaults:
  - override /loss: negative_sampling
model:
  architecture: skipgram
  dim: 256
  window: 20
  max_n: 5
vocab:
  min_count: 1
evaluation:
  builtin: false
export:
  strategy: best
  pooling: best
