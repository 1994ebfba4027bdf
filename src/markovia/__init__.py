"""Hidden Markov models that are fast, exact and pleasant to use."""
