# Easy generated puzzles that a 256M model learns in minutes on a CPU.
extends: vcog
model: HuggingFaceTB/SmolVLM-256M-Instruct
image_size: 128  # a cell's own size, which makes 4 tokens
prompt:
  matrix: cells
  system: ""
data:
  source: generated
  contrast: true
  generator:
    count: 440
    validation_count: 32
    test_count: 104
    levels: [1]
    layouts: [single]
    attributes: [colour, shape]
    glyphs: [circle, square, triangle, star, cross, heart]
    palettes: [basic]
    grid_lines: false
    held_out_layouts: [clockwork3_single]
perception:
  enabled: true
  count: 640
  validation_count: 16
  rows_share: 0.4
  augment: 0  # the demo's puzzles are never rescaled
  batch_size: 8
  learning_rate: 1.0e-3
train:
  epochs: 1
  batch_size: 2
  optimizer: muon
  learning_rate: 1.5e-3
  schedule: linear
  warmup: 0.02
  save_every: 110
eval:
  max_new_tokens: 160
