"""Anything that answers puzzles."""
