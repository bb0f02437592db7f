# GRPO on top of a supervised run: give that run as model=. Its adapter, prompt, image size and data carry over.
# These settings are common practice and were not tuned on this task.
data:
  curriculum:
    ramp: 0  # where the run had a curriculum, the model already knows every level
train:
  method: grpo
  max_steps: 200
  batch_size: 16
  learning_rate: 2.0e-5
  schedule: constant
  save_every: 50
grpo:
  group_size: 8
