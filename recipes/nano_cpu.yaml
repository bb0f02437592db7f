# `nano` at an eighth of the size, for a machine with no GPU.
extends: nano
nano: {width: 160, layers: 4, vision_width: 96, vision_layers: 1}
train:
  learning_rate: 3.0e-3
