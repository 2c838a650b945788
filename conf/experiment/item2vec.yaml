# @package _global_
# Baskets, sessions or graph walks: corpus=local corpus.path=FILE corpus.column=COLUMN.
defaults:
  - override /loss: negative_sampling
  - override /tokenizer: whitespace
corpus:
  holdout: auto
model:
  architecture: skipgram
  dim: 64
  window: 10
vocab:
  min_count: 1
evaluation:
  builtin: false
export:
  strategy: best
