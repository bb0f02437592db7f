# The paper's ablation: the same puzzles and updates, with the answer as the whole target.
extends: vcog
data:
  think: false
