# model= is a run of `nano_cpu data.contrast=false`. The folder `puzzles/marsvqa` holds the 480 MaRs puzzles.
title: GRPO on a model that sees well and chooses badly
recipe: nano_cpu
seeds: [0]
settings:
  data: {source: generated, contrast: false, curriculum: {ramp: 0}, generator: {test_count: 1000}}
  train: {optimizer: adamw, learning_rate: 1.0e-3, schedule: linear, weight_decay: 0, max_steps: 60, save_every: 700}
  eval.max_new_tokens: 400
models:
  sft: {label: As it was}
  grpo:
    label: GRPO
    train: true
    recipe: vcog_grpo
    settings: {grpo.max_new_tokens: 400}
tests:
  own: {}
  real: {label: Real, settings: {data.source: puzzles/marsvqa, eval.split: all}}
