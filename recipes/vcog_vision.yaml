# LoRA on the vision tower and merger too. Images are encoded at every step, without the feature cache.
extends: vcog
lora:
  targets: [language, vision, merger]
train:
  vision_learning_rate: 1.0e-4
