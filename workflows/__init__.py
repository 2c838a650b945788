"""Entry points, installed as `w2v.workflows`."""
