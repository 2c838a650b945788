"""From a dataset to a vocabulary and an encoded token stream."""
