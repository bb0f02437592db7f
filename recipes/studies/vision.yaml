title: "Vision: does tuning the tower help?"
description: Both models see the same puzzles in the same updates; only the layers that have LoRA differ.
models:
  frozen: {label: Frozen vision, train: true, settings: {lora.targets: [language]}}
  tuned: {label: Tuned vision, train: true, settings: {lora.targets: [language, vision, merger]}}
