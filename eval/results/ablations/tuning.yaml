# model= is a run of `nano_cpu`. The folder `puzzles` holds the 480 MaRs and the 560 RAVEN puzzles.
title: Frozen against tuned vision, and GRPO against more supervised training
recipe: nano_cpu
seeds: [0]
settings:
  data.source: generated
  data.curriculum.ramp: 0
  data.generator.test_count: 1000
  data.generator.layouts: [single, double, triple, clockwork3_single, flower_single, grid_single,
    flower_double, flower_double, flower_double, grid_double, grid_double, grid_double,
    grid_triple, grid_triple, grid_triple, grid_triple]
  lora.targets: [language, vision, merger]
  train: {optimizer: adamw, learning_rate: 1.0e-3, schedule: linear, weight_decay: 0, max_steps: 1100, save_every: 550}
  eval.max_new_tokens: 400
models:
  sft: {label: As it was}
  frozen: {label: "More SFT, frozen vision", train: true, settings: {lora.targets: [language]}}
  tuned: {label: "More SFT, tuned vision", train: true, against: frozen}
  grpo:
    label: GRPO, tuned vision
    train: true
    recipe: vcog_grpo
    settings: {train.learning_rate: 5.0e-4, train.max_steps: 110, train.save_every: 55, grpo.max_new_tokens: 400}
tests:
  own: {}
  real: {label: Real, settings: {data.source: puzzles, eval.split: all}}
