"""The puzzle record and the one image loader."""
