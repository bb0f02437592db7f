# A Qwen2-VL-shaped model of 24M parameters, trained whole from random weights on generated puzzles. No download.
# The puzzles have MaRs' layouts, shape sets and colours, and none has the rules of a MaRs template.
model: nano
data:
  source: generated
  contrast: true
  curriculum:
    enabled: true
    ramp: 0.1
    avoid: mars
  generator:
    count: 38400
    validation_count: 128
    test_count: 480
    shape_sets: mars
    distractors: mixed
    palettes: [lagoon, parrot, neon, royal, garden, berry, meadow, flamingo]
train:
  optimizer: muon
  learning_rate: 2.0e-3
  schedule: late_decay
  warmup: 0.02
  beta2: 0.95
  weight_decay: 0.05
  save_every: 600
  pack_tokens: 8192
eval:
  max_new_tokens: 500
