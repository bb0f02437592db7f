# Goes on from a run of `nano_jitter`, on the kinds that are modelled on RAVEN, at the size of its pictures.
extends: nano_cpu
data:
  generator:
    count: 20000
    kinds: [counts, progressions, arithmetic, sets]
    greyscale: 1
    options: 8
    distractors: balanced
    grid_lines: true
    cell_size: 256
train:
  whole: true
eval:
  max_new_tokens: 600
