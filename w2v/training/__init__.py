"""Training: the job and its plan, the layout of workers, the engines, the loop and checkpoints."""
