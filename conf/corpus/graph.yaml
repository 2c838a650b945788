# Walks over an edge list. KIND_PRESETS in w2v/config/settings.py has its defaults.
kind: graph
