# A small `nano` on looks that are made at random, with no glyph, palette or drawing style of any test set.
# One family of glyphs is held out as the `ood` split, and so are the rules of all 80 MaRs templates.
model: nano
nano: {width: 192, layers: 4, vision_width: 128, vision_layers: 3, patch: 12, merge: 4, tokens: 2}
prompt:
  matrix: cells
  system: ""
data:
  source: generated
  contrast: true
  curriculum:
    enabled: true
    ramp: 0.2
    avoid: mars
  generator:
    kinds: [looks, looks, looks, looks, looks, looks, looks, looks, looks, looks_2x2]
    count: 100000
    validation_count: 128
    test_count: 300
    options: mixed
    distractors: mixed
    greyscale: 0.2
    held_out_glyphs: [tiles]
train:
  optimizer: muon
  learning_rate: 3.0e-3
  schedule: late_decay
  warmup: 0.02
  beta2: 0.95
  weight_decay: 0.05
  save_every: 1000
  pack_tokens: 8192
eval:
  max_new_tokens: 400
