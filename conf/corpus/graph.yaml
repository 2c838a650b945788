# @package _global_
# Walks over an edge list. w2v/config/options.py gives w2v.train the same defaults.
defaults:
  - local@corpus
  - _self_
corpus:
  kind: graph
  source: null
vocab:
  min_count: 1
model:
  sample: 0.0
evaluation:
  builtin: false
