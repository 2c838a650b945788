"""The word2vec models as plain torch modules."""
