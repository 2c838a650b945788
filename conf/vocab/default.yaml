min_count: 5
max_size: null
