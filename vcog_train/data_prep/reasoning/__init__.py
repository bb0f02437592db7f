"""Reasoning from descriptions, annotations or a teacher model."""
