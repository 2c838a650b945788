"""Released names of two commands in `benchmarks/`. Like them, they run from a checkout only."""
