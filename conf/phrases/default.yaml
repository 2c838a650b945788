passes: 0
threshold: 10.0
min_count: 5
