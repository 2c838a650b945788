name: korean
path: null
