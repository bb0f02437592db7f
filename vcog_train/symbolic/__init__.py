"""Puzzles as symbols: generated, drawn, perceived, solved and explained."""
