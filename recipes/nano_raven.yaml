# A small `nano` on generated puzzles in RAVEN's own grammar and look. It sees no real puzzle.
model: nano
nano: {width: 192, layers: 4, vision_width: 128, vision_layers: 2, patch: 20, merge: 3, tokens: 2}
prompt:
  matrix: cells
  system: ""
data:
  source: generated
  contrast: true
  curriculum:
    enabled: true
    ramp: 0.05
  generator:
    kinds: [raven]
    count: 100000
    validation_count: 128
    test_count: 280
    options: 8
    cell_size: 160
    grid_lines: true
    hold_out_templates: false  # as in RAVEN's own splits
train:
  optimizer: muon
  learning_rate: 3.0e-3
  schedule: late_decay
  warmup: 0.02
  beta2: 0.95
  weight_decay: 0.05
  save_every: 1000
  pack_tokens: 8192
  shorten: [options]
eval:
  max_new_tokens: 600
