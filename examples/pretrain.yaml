# Trains a tiny model of bytes from random weights: its folder has only a config and a tokenizer.
task: pretrain
model: ./blank
run: ../runs/pretrain
data: data/mill.txt
learn:
  steps: 200
  lr: 5.0e-3
  schedule: cosine
  warmup: 10
  checkpoint_every: 100
