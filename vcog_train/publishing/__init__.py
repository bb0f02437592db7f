"""Writes an export, verifies it, makes its model card and uploads it."""
