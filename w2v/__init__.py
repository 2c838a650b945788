"""word2vec training and queries."""
