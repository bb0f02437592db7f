# Needs option descriptions, as VCog-Bench has. For the paper's other model, add also=openai:gpt-4o.
title: "Table 5: what the model is shown"
models:
  base: {label: Base}
  vcog: {label: Tuned with reasoning, train: true}
protocols:
  images: {label: matrix and options, settings: {eval.inputs: images}}
  matrix_only: {label: matrix only, settings: {eval.inputs: matrix_only}}
  images_descriptions: {label: "matrix, options and descriptions", settings: {eval.inputs: images_descriptions}}
  descriptions: {label: matrix and descriptions, settings: {eval.inputs: descriptions}}
paper:
  - {beside: base/images, label: GPT-4o, model: gpt-4o, scores: {mars: 33.96}}
  - {beside: base/matrix_only, label: GPT-4o, model: gpt-4o, scores: {mars: 24.58}}
  - {beside: base/images_descriptions, label: GPT-4o, model: gpt-4o, scores: {mars: 36.46}}
  - {beside: vcog/images, label: Qwen2-VCog, model: Qwen2-VL-7B-Instruct, scores: {mars: 72.71}}
  - {beside: vcog/matrix_only, label: Qwen2-VCog, model: Qwen2-VL-7B-Instruct, scores: {mars: 26.32}}
  - {beside: vcog/images_descriptions, label: Qwen2-VCog, model: Qwen2-VL-7B-Instruct, scores: {mars: 71.43}}
