# @package _global_
# A log with one event a row. w2v/config/options.py gives w2v.train the same defaults.
defaults:
  - local@corpus
  - _self_
corpus:
  kind: events
  holdout: 0.05  # any share above 0 holds out each user's last item
model:
  dim: 64
  sample: 0.01
train:
  epochs: 20
evaluation:
  builtin: false
