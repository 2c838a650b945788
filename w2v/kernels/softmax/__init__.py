"""Full softmax as batched matrix products, on CPUs or a GPU, with no backward graph."""
