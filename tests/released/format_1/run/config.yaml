corpus:
  source: local
  path: corpus.txt
  column: null
  config: null
  split: train
  format: auto
  encoding: utf-8
  delimiter: null
  holdout: 0.0
  cache: cache
tokenizer:
  name: words
  path: null
vocab:
  min_count: 5
  max_size: null
model:
  architecture: skipgram
  dim: 8
  window: 5
  sample: 0.0
  tied: false
  cbow_gradient: classic
loss:
  name: negative_sampling
  negatives: 5
  exponent: 0.75
train:
  engine: fused
  optimizer: sgd
  epochs: 4
  lr: 0.025
  batch: auto
  workers: 2
  threads: 1
  device: cpu
  merge: curvature
  round_tokens: 10
  wire: bfloat16
  checkpoint_epochs: auto
  checkpoint_seconds: 1.0e-09
  max_failures: 3
evaluation:
  builtin: false
  similarity: []
  analogy: []
  analogy_vocabulary: 30000
  k: 10
  center: false
export:
  strategy: W
run:
  dir: run
  resume: false
  storage: null
tracking:
  uri: null
  experiment: w2v
ray:
  address: null
  dashboard: false
  dashboard_port: null
  fork_server: true
seed: 0
