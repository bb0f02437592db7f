# The folder `puzzles` holds the 480 MaRs and the 560 RAVEN puzzles.
title: Reasoning against none
description: Both models see the same puzzles in the same updates; only the target differs.
recipe: nano_cpu
seeds: [0]
models:
  answers: {label: Answers alone, train: true, settings: {data.think: false}}
  reasoning: {label: With reasoning, train: true}
tests:
  own: {}
  real: {label: Real, settings: {data.source: puzzles, eval.split: all}}
