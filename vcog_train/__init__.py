"""Teach vision-language models matrix reasoning, and measure honestly what they learned."""
