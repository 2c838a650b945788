"""Hydra configs, installed as `w2v.conf`. Hydra imports this package before it reads them."""

from w2v.config.overrides import register_with_hydra

register_with_hydra()
