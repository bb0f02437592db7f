# SmolVLM-256M learns the real puzzles on a CPU: it first names single cells, and then solves puzzles cell by cell.
# Generated pictures have MaRs' look, and none has the rules of a validation or test template.
extends: vcog
model: HuggingFaceTB/SmolVLM-256M-Instruct
image_size: 192  # 9 tokens a cell; at 128, overlapping glyphs are misread
prompt:
  matrix: cells
  system: ""
data:
  contrast: true
  curriculum:
    enabled: true
    ramp: 0.1
    source_share: 0.4
  generator:
    count: 560
    shape_sets: mars
    distractors: mixed
    grid_lines: false
    palettes: [lagoon, parrot, neon, royal, garden, berry, meadow, flamingo]
perception:
  enabled: true
  count: 8800
  validation_count: 64
  batch_size: 16
  source_share: 0.25
  rows_share: 0.5
  layouts: [single, double, triple, triple, clockwork3_single, flower_single, flower_single, grid_single,
            grid_double, grid_double, grid_double, grid_triple, grid_triple, grid_triple, grid_triple,
            flower_double, flower_double, flower_double, flower_double]
  learning_rate: 5.0e-4
  vision_learning_rate: 1.0e-3
  schedule: linear
train:
  optimizer: muon
  learning_rate: 1.0e-3
  batch_size: 2
  schedule: linear
  warmup: 0.02
  element_order: slot
  shorten: [options]
  rearranged_share: 1
eval:
  max_new_tokens: 700
