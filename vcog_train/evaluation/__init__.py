"""Protocols, predictions, metrics and statistics."""
