# nano's puzzles with the demo's model and optimiser: as many as one core gets through in under two hours.
extends: vcog
model: HuggingFaceTB/SmolVLM-256M-Instruct
image_size: 384
data:
  source: generated
  contrast: true
  curriculum: {enabled: true, ramp: 0.5, avoid: mars}
  generator:
    count: 1800
    validation_count: 48
    test_count: 48
    shape_sets: mars
    distractors: mixed
    palettes: [lagoon, parrot, neon, royal, garden, berry, meadow, flamingo]
train:
  batch_size: 4
  learning_rate: 1.0e-3
  schedule: late_decay
  warmup: 0.02
  beta2: 0.95
  save_every: 225
eval:
  max_new_tokens: 640
