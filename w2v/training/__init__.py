"""The training loop, the exchange between workers, and checkpoints."""
