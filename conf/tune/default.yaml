trials: 16
objective: auto
milestones: 4
seeds: 3
trials_per_gpu: auto
demo_epochs: 3

# A list is a choice, {low, high, log} is a range, a plain value is fixed, and null is left alone.
# A setting given on the command line is left alone too.
space:
  loss:
    name: [negative_sampling, softmax, sampled_softmax, nce, hierarchical_softmax]
  model:
    architecture: [skipgram, cbow]
    window: {low: 2, high: 10}
    sample: {low: 2.0e-5, high: 5.0e-4, log: true}

# Drawn once the loss is known. Every loss gets the same tokens and epochs.
per_loss:
  negative_sampling:
    loss:
      negatives: {low: 2, high: 20, log: true}
      exponent: {low: 0.25, high: 1.0}
    train:
      lr: {low: 0.01, high: 0.1, log: true}
  sampled_softmax: &sampled
    loss:
      negatives: {low: 2, high: 20, log: true}
      exponent: {low: 0.25, high: 1.0}
    train: &train
      lr: {low: 0.015, high: 0.1, log: true}
      epochs: null
  nce: *sampled
  hierarchical_softmax:
    train: *train
  softmax:
    model:
      architecture: skipgram  # CBOW's windows share no hidden vector, and cost ten times as much
    train:
      lr: {low: 0.1, high: 0.5, log: true}  # for Adagrad
      epochs: null

# For items and graphs these replace the ranges above. Their best values lie far from those for text.
items:
  model:
    window: {low: 1, high: 20, log: true}
    sample: {low: 1.0e-5, high: 0.1, log: true}
  loss:
    exponent: {low: -0.5, high: 1.0}
