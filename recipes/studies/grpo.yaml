# Give a supervised run as model=, and its source as data.source=.
title: "GRPO: does it add to supervised training?"
recipe: vcog_grpo
models:
  sft: {label: Supervised}
  grpo: {label: Supervised and then GRPO, train: true}
