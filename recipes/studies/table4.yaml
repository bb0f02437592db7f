title: "Table 4: does reasoning in the target help?"
description: Both tuned models see the same puzzles in the same updates; only the target differs.
models:
  base: {label: Base}
  vcog_no_reasoning: {label: Tuned on answers, train: true, settings: {data.think: false}}
  vcog: {label: Tuned with reasoning, train: true, against: vcog_no_reasoning}
paper:
  - {beside: base, label: Qwen2-VL-7B, model: Qwen2-VL-7B-Instruct, scores: {mars: 23.75, raven: 29.27}}
  - beside: vcog_no_reasoning
    label: Qwen2-VCog without reasoning
    model: Qwen2-VL-7B-Instruct
    scores: {mars: 54.82, raven: 29.30}
  - {beside: vcog, label: Qwen2-VCog, model: Qwen2-VL-7B-Instruct, scores: {mars: 72.71, raven: 31.96}}
