"""The posterior distribution of the parameters: drawing from it, and using the draws."""
