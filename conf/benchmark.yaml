defaults:
  - config
  - _self_

benchmark:
  kind: peers  # or phrases, threads, workers, scale, network, projection, plot
  repeats: 1
  # For peers: any of cold, cached, kernel, baseline, avx2, two_workers, ingest, python, drop_in,
  # gensim, gensim_lists, fasttext. fastText is skipped where absent.
  runs: [cached, gensim, fasttext]
  baseline: null  # a folder with another version of w2v installed in it
  gensim_epochs: null  # for the run `gensim`, whose speed does not depend on them. Null is train.epochs
  fasttext_epochs: null  # the same for the run `fasttext`
  # For workers: how many to start, and how many to simulate in one process.
  real: [1, 2, 4, 8]
  simulated: [32]
  merges: [curvature, mean]
  # For scale: copies of the corpus, and distinct words in the generated one.
  copies: 10
  distinct_words: 5000000
  # For network: Ray nodes, and their links' rates in Mbit/s and one-way delays, with a run for each pair.
  nodes: 2
  megabits: [100, 1000, 10000]
  delay_ms: [0]
  # For plot: the results.json files of peers runs. For projection: those of any network runs.
  results: []
