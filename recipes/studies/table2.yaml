# Add the paper's other models with, for example, also=openai:gpt-4o,openai:o1
title: "Table 2: models and people on MaRs-VQA and RAVEN"
models:
  base: {label: Base}
  vcog: {label: Tuned with reasoning, train: true}
paper:
  - {beside: base, label: Qwen2-VL-7B, model: Qwen2-VL-7B-Instruct, scores: {mars: 23.75, raven: 29.27}}
  - {beside: vcog, label: Qwen2-VCog, model: Qwen2-VL-7B-Instruct, scores: {mars: 72.71, raven: 31.96}}
  - {label: LLaVA-NeXT-7B, scores: {mars: 16.88, raven: 14.29}}
  - {label: InternVL-2.5-8B, scores: {mars: 20.00, raven: 13.21}}
  - {label: Claude 3 Sonnet, scores: {mars: 23.22, raven: 13.39}}
  - {label: Claude 3 Opus, scores: {mars: 24.13, raven: 11.95}}
  - {label: Claude 3.5 Sonnet, scores: {mars: 24.28, raven: 15.36}}
  - {label: GPT-4V, scores: {mars: 33.13, raven: 15.63}}
  - {label: GPT-4o, model: gpt-4o, scores: {mars: 33.96, raven: 25.89}}
  - {label: o1, model: o1, scores: {mars: 52.29, raven: 25.36}}
  - {label: "people (in other tests)", scores: {mars: 81.00, raven: 84.41}}
