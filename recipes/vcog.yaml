# The paper's method: LoRA on the language model, with <think>/<answer> targets.
# The paper gives no hyperparameters. These are common practice and were not tuned on this task.
model: Qwen/Qwen2-VL-7B-Instruct
seed: 0
data:
  source: hf:IrohXu/VCog-Bench@0e0a5586c4b3361831f0272b69646eadd8f477a8
  # split: templates and reasoning: solver, unless the source is a prepared folder, which brings its own.
lora:
  rank: 32
  alpha: 32
  targets: [language]
train:
  epochs: 3
  batch_size: 16
  learning_rate: 3.0e-4
