"""A trained model, the queries on its vectors, and the files that hold them. Start with `model.py`."""
