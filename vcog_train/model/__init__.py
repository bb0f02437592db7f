"""Loading, model families, the feature cache, decoding and export."""
