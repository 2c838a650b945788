"""Ray, Hydra and MLflow around the core."""
