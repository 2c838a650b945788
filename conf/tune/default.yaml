# The settings of a search. docs/search.md explains each of them.
trials: 23
objective: auto
milestones: 4
seeds: 3
trials_per_gpu: auto
demo_epochs: 4

# The settings that vary for every loss. A list is a choice, {low, high, log} is a range, and a plain value is fixed.
# A setting is not searched if it is null here, or if the command line gives it.
space:
  loss:
    name: [negative_sampling, softmax, sampled_softmax, nce, hierarchical_softmax]
  model:
    architecture: [skipgram, cbow]
    window: {low: 2, high: 10}
    sample: {low: 2.0e-5, high: 5.0e-4, log: true}

# These settings are drawn once the loss is known. The trials that compare the losses vary only train.lr.
per_loss:
  negative_sampling: &sampled
    loss:
      negatives: {low: 2, high: 20, log: true}
      exponent: {low: 0.25, high: 1.0}
    train: &train
      lr: {low: 0.01, high: 0.1, log: true}
      epochs: null
  sampled_softmax: *sampled
  nce: *sampled
  hierarchical_softmax:
    train: *train
  softmax:
    model:
      architecture: skipgram  # CBOW costs several times as much, since its windows share no hidden vector
    train:
      lr: {low: 0.1, high: 0.8, log: true}  # full softmax trains with Adagrad
      epochs: null

# For items and graphs these replace the ranges above. Their best values lie far from those for text.
items:
  model:
    window: {low: 1, high: 20, log: true}
    sample: {low: 1.0e-5, high: 0.1, log: true}
  loss:
    exponent: {low: -0.5, high: 1.0}
