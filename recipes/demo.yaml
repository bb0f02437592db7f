# Easy generated puzzles that a 256M model learns in minutes on a CPU.
extends: vcog
model: HuggingFaceTB/SmolVLM-256M-Instruct
image_size: 192  # 3x3 image tokens, so each cell of the matrix is exactly one token
data:
  source: generated
  generator:
    count: 1200
    validation_count: 32
    test_count: 120
    levels: [1]
    layouts: [single]
    attributes: [colour, shape]
    glyphs: [circle, square, triangle, star, cross, heart]
    palettes: [basic]
    grid_lines: false
    hold_out_templates: false
    held_out_layouts: [clockwork3_single]
train:
  epochs: 1
  batch_size: 4
  learning_rate: 1.0e-3
  schedule: late_decay
  beta2: 0.95
eval:
  max_new_tokens: 160
