# Easy generated puzzles at 256 px, where a frozen tower misreads the matrix more often.
title: Frozen against tuned vision, with a pretrained tower
recipe: vcog
seeds: [0]
settings:
  model: HuggingFaceTB/SmolVLM-256M-Instruct
  image_size: 256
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
      hold_out_templates: false
      held_out_layouts: [clockwork3_single]
  train: {epochs: 2, batch_size: 4, learning_rate: 1.0e-3, schedule: late_decay, beta2: 0.95}
  eval: {max_new_tokens: 160}
models:
  frozen: {label: Frozen vision, train: true}
  tuned:
    label: Tuned vision
    train: true
    settings: {lora.targets: [language, vision, merger], train.vision_learning_rate: 3.0e-4}
