# The paper's model is model=openai:gpt-4o.
title: "Table 3: ways of prompting"
description: Examples come from training templates only, and no round is told the key.
models:
  base: {label: Base}
protocols:
  cot: {label: chain of thought, settings: {eval.prompt: cot}}
  direct: {label: direct answer, settings: {eval.prompt: direct}}
  examples1: {label: 1 example, settings: {eval.prompt: cot, eval.examples: 1}}
  examples3: {label: 3 examples, settings: {eval.prompt: cot, eval.examples: 3}}
  examples5: {label: 5 examples, settings: {eval.prompt: cot, eval.examples: 5}}
  rounds: {label: 3 rounds, settings: {eval.prompt: cot, eval.rounds: 3}}
  rounds_example: {label: 3 rounds and 1 example, settings: {eval.prompt: cot, eval.rounds: 3, eval.examples: 1}}
paper:
  - {beside: base/cot, label: GPT-4o, model: gpt-4o, scores: {mars: 33.96}}
  - {beside: base/examples1, label: GPT-4o, model: gpt-4o, scores: {mars: 35.22}}
  - {beside: base/examples3, label: GPT-4o, model: gpt-4o, scores: {mars: 36.10}}
  - {beside: base/examples5, label: GPT-4o, model: gpt-4o, scores: {mars: 36.03}}
  - {beside: base/rounds, label: GPT-4o, model: gpt-4o, scores: {mars: 41.96}}
  - {beside: base/rounds_example, label: GPT-4o, model: gpt-4o, scores: {mars: 42.08}}
