"""The observed information, and the standard errors that follow from it."""
