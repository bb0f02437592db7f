# `vcog_cpu` with no generated picture: only the real training puzzles' cells, and their rows and columns rearranged.
extends: vcog
model: HuggingFaceTB/SmolVLM-256M-Instruct
image_size: 192
prompt:
  matrix: cells
  system: ""
data:
  contrast: true
perception:
  enabled: true
  count: 4800
  validation_count: 64
  batch_size: 8
  source_share: 1
  rows_share: 0.25
  rehearsals: 1
  layouts: [single, double, triple, triple, clockwork3_single, flower_single, flower_single, grid_single,
            grid_double, grid_double, grid_double, grid_triple, grid_triple, grid_triple, grid_triple,
            flower_double, flower_double, flower_double, flower_double]
  learning_rate: 4.0e-4
  vision_learning_rate: 7.0e-4
  schedule: linear
train:
  epochs: 4
  optimizer: muon
  learning_rate: 9.0e-4
  batch_size: 2
  save_every: 288
  schedule: linear
  warmup: 0.02
  element_order: slot
  first_cell: true
  shorten: [options]
  rearranged_share: 1
eval:
  max_new_tokens: 700
