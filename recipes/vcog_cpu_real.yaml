# `vcog_cpu` with no generated picture: only the real training puzzles' cells, and their rows and columns rearranged.
extends: vcog_cpu
data:
  curriculum:
    enabled: false
perception:
  count: 4800
  batch_size: 8
  source_share: 1
  rows_share: 0.25
  learning_rate: 4.0e-4
  vision_learning_rate: 7.0e-4
train:
  epochs: 2
  save_every: 288
