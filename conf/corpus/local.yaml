source: local
