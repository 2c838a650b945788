# The keys and their defaults are in w2v/config/groups.py, and docs/configuration.md describes each.
# The files in this folder hold only what differs from those defaults. Later entries override earlier ones.
defaults:
  - w2v_settings
  - loss: null
  - tokenizer: null
  - corpus: null
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

hydra:  # run.dir is the output folder, so Hydra makes none
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: outputs
    subdir: .
