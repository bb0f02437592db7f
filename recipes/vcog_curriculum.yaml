# Generated puzzles from easy to hard, with the real training templates mixed in. Nothing is stored or cached.
# After these kinds, greys and eight options, RAVEN is no longer fully out of domain.
extends: vcog
data:
  curriculum:
    enabled: true
  generator:
    count: 100000
    kinds: [cycles, cycles, cycles, cycles, counts, progressions, arithmetic, sets]
    greyscale: 0.2
    options: mixed
    distractors: mixed
    shape_sets: mixed
    jitter: 0.5
train:
  schedule: late_decay
  warmup: 0.02
  save_every: 500
