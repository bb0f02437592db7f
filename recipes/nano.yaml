model: nano
data:
  source: generated
  curriculum:
    enabled: true
    avoid: mars
  generator:
    count: 100000
    validation_count: 240
    test_count: 480
    shape_sets: mars
    distractors: mixed
    palettes: [lagoon, parrot, neon, royal, garden, berry, meadow, flamingo]
nano: {width: 160, layers: 4, vision_width: 64, vision_layers: 1}
train:
  batch_size: 16
  learning_rate: 3.0e-3
  optimizer: muon
  schedule: late_decay
  warmup: 0.02
  beta2: 0.95
  weight_decay: 0.05
  save_every: 500
  pack_tokens: 8192
