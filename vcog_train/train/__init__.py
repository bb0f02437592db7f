"""Packing and supervised fine-tuning."""
