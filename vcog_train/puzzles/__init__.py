"""The puzzle and the one image loader."""
