source: local
path: null
column: null
config: null
split: train
format: auto
encoding: utf-8
delimiter: null
holdout: 0.0
cache: null
revision: null
quoting: auto
version: 2
kind: text
# For corpus=events
user: null
item: null
time: null
gap: null
# For corpus=graph
target: null
weight: null
directed: false
walks: 10
length: 80
p: 1.0
q: 1.0
