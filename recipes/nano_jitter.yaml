# Goes on from a run of `nano_overlaps`, given as model=, with glyphs that are a little moved and scaled.
extends: nano_overlaps
data:
  generator:
    count: 24000
    jitter: 0.5
train:
  learning_rate: 2.0e-3
