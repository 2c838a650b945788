"""Everything that runs on Ray: the cluster itself, Ray Data for the corpus, and Ray Train for the workers.

The driver is the process that the user started. `connection.py` gives it a cluster, and `worker_group.py` is
how it trains there.
"""
