"""Turns a dataset into a vocabulary and a stream of word ids. `encoding.py` lists the stages."""
