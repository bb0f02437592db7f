"""Faster forms of attention, LoRA and the loss, each tested against the plain one."""
