"""Hydra configs, installed as `w2v.conf`."""
