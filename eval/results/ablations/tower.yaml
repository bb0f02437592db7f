# The demo at 256 px, where a frozen tower misreads the matrix more often.
title: Frozen against tuned vision, with a pretrained tower
recipe: demo
seeds: [0]
settings: {image_size: 256}
models:
  frozen: {label: Frozen vision, train: true}
  tuned:
    label: Tuned vision
    train: true
    settings: {lora.targets: [language, vision, merger], train.vision_learning_rate: 3.0e-4}
