"""Looks that are made at random for each puzzle, and copied from no test set."""
