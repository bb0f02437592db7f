title: "Leakage: what is it worth to have trained on the test puzzles in other colours?"
description: >-
  Both models train on as many recoloured copies, and are tested on the same puzzles in their original colours.
  The copies were made by vcog-train, by turning the hues; they are not MaRs-IB's own item sets 2 and 3.
models:
  held_out: {label: Tuned on other templates, train: true, settings: {data.split: recoloured_train}}
  leaked: {label: Tuned on the test puzzles recoloured, train: true, settings: {data.split: recoloured_test}}
paper:
  - {beside: leaked, label: Qwen2-VCog, model: Qwen2-VL-7B-Instruct, scores: {mars: 72.71, raven: 31.96}}
