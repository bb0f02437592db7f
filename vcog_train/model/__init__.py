"""Loading, model families, adapters, tokens, packs and the feature cache."""
