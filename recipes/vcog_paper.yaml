# The paper's 960/480 split. Every test template is also trained on, in other colours.
extends: vcog
data:
  split: paper
