"""Greedy and sampled replies."""
