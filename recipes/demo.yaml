# Easy generated puzzles that a 256M model learns in minutes on a CPU.
extends: vcog
model: HuggingFaceTB/SmolVLM-256M-Instruct
image_size: 384  # the size of the matrix. At 256, the frozen vision tower misreads it more often
data:
  source: generated
  generator:
    count: 600
    validation_count: 32
    test_count: 104
    levels: [1]
    layouts: [single]
    attributes: [colour, shape]
    glyphs: [circle, square, triangle, star, cross, heart]
    palettes: [basic]
    grid_lines: false
    held_out_layouts: [clockwork3_single]
train:
  epochs: 2
  batch_size: 4
  learning_rate: 1.0e-3
  schedule: late_decay
  beta2: 0.95
eval:
  max_new_tokens: 160
