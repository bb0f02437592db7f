"""Supervised fine-tuning, from packs to a finished run."""
