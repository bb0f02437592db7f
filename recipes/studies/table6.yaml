# Needs lmms_eval.python=PATH, the python of an environment that has lmms-eval.
title: "Table 6: does tuning cost general ability?"
seeds: [0]
models:
  base: {label: Base}
  vcog: {label: Tuned with reasoning, train: true}
lmms_eval:
  tasks: [mme, hallusion_bench_image, pope, vqav2_val, scienceqa_img, seedbench]
  shown:
    mme: {label: MME, metrics: [mme_perception_score, mme_cognition_score]}
    hallusion_bench_image: {label: HallusionBench, metrics: [aAcc, qAcc, fAcc], judged: true}
    pope: {label: POPE, metrics: [pope_accuracy, pope_f1_score], scale: 100}
    vqav2_val: {label: VQAv2 val, metrics: [exact_match], scale: 100}
    scienceqa_img: {label: ScienceQA image, metrics: [exact_match], scale: 100}
    seedbench: {label: SEED-Bench, metrics: [seed_all, seed_image], scale: 100}
paper:
  - beside: base
    label: Qwen2-VL-7B
    model: Qwen2-VL-7B-Instruct
    scores:
      mme mme_perception_score: 1666
      hallusion_bench_image aAcc: 53.83
      pope pope_accuracy: 88.84
      vqav2_val exact_match: 79.88
      scienceqa_img exact_match: 83.73
      seedbench seed_all: 69.16
  - beside: vcog
    label: Qwen2-VCog
    model: Qwen2-VL-7B-Instruct
    scores:
      mme mme_perception_score: 1680
      hallusion_bench_image aAcc: 55.73
      pope pope_accuracy: 88.71
      vqav2_val exact_match: 79.45
      scienceqa_img exact_match: 83.29
      seedbench seed_all: 68.87
