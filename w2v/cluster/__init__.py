"""Ray: the connection, Ray Data for the corpus, and Ray Train for the workers."""
