"""Source readers, splits, reasoning sources and the prepared folder."""
