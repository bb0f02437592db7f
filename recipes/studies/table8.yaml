# The paper's model is model=openai:gpt-4o.
title: "Table 8: accuracy by level of difficulty"
description: Every puzzle of the source is scored, apart from RAVEN's, which have no levels.
by_level: true
models:
  base: {label: Base}
tests:
  all: {label: All templates, settings: {data.split: none, eval.split: train}}
paper:
  - beside: base
    label: GPT-4o
    model: gpt-4o
    scores:
      mars: 30.21
      mars level 1: 57.78
      mars level 2: 27.08
      mars level 3: 27.38
      mars level 4: 19.44
      mars level 5: 21.74
