"""RAVEN's grammar (Zhang et al. 2019): its panels as symbols, its XML files, and its look."""
