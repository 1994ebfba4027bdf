"""The observed information, the errors and intervals that follow from it, and the bootstrap."""
