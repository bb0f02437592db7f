"""Responders, predictions and metrics."""
