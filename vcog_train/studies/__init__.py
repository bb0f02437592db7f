"""Experiments of several runs and evaluations, and their tables."""
