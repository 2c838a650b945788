architecture: skipgram
dim: 128
window: 5
sample: 1.0e-4
tied: false
cbow_gradient: classic
