"""Questions about data under a given model: one algorithm a file."""
