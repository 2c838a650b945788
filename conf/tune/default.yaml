trials: 16
objective: auto
milestones: 4

# A list is a choice, {low, high, log} is a range, a plain value is fixed, and null is left alone.
# A setting given on the command line is left alone too.
space:
  loss:
    name: [negative_sampling, softmax, sampled_softmax, nce, hierarchical_softmax]
  model:
    architecture: [skipgram, cbow]
    window: {low: 2, high: 10}
    sample: {low: 2.0e-5, high: 5.0e-4, log: true}

# Drawn once the loss is known. Negative sampling runs on the fused kernel with SGD. The others run on
# autograd with Adagrad, so their rates are higher, and they get the epochs that a search has time for.
per_loss:
  negative_sampling:
    loss:
      negatives: {low: 2, high: 20, log: true}
      exponent: {low: 0.25, high: 1.0}
    train:
      lr: {low: 0.01, high: 0.1, log: true}
  sampled_softmax: &sampled
    loss:
      negatives: {low: 5, high: 25, log: true}
      exponent: {low: 0.25, high: 1.0}
    train:
      lr: {low: 0.05, high: 0.5, log: true}
      epochs: 3
  nce: *sampled
  hierarchical_softmax:
    train:
      lr: {low: 0.05, high: 0.5, log: true}
      epochs: 3
  softmax:
    train:
      lr: {low: 0.1, high: 0.5, log: true}
      epochs: 1
