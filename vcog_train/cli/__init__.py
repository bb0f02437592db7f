"""Parses a command line, calls a workflow and prints."""
