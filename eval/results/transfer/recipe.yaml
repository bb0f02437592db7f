# Goes on from a run of stage2.yaml, with glyphs that are a little moved and scaled.
extends: stage2.yaml
data:
  generator:
    count: 24000
    jitter: 0.5
train:
  learning_rate: 2.0e-3
