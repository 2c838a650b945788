# Each key is described in docs/configuration.md. Later entries override earlier ones.
defaults:
  - vocab: default
  - model: default
  - loss: negative_sampling
  - train: default
  - tokenizer: words
  - phrases: default
  - evaluation: default
  - corpus: demo
  - export: default
  - run: default
  - tracking: default
  - ray: default
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0

hydra:  # run.dir is the output folder, so Hydra makes none
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: outputs
    subdir: .
