# Goes on from a run of `nano_cpu`, given as model=, with more of the layouts whose elements overlap.
extends: nano_cpu
data:
  curriculum:
    ramp: 0
  generator:
    count: 28800
    layouts: [single, double, triple, clockwork3_single, flower_single, grid_single,
              flower_double, flower_double, flower_double, grid_double, grid_double, grid_double,
              grid_triple, grid_triple, grid_triple, grid_triple]
train:
  whole: true
  batch_size: 24
  learning_rate: 2.5e-3
  schedule: linear
  save_every: 400
