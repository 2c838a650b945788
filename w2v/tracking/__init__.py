"""MLflow: the runs, and the vectors as a model."""
