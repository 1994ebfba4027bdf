"""Arrays in, arrays out: the recursions, on vector lanes and threads."""
