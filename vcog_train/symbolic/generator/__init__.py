"""New puzzles, with their scenes and rules."""
