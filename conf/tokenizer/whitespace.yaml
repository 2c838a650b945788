name: whitespace
path: null
