"""What the initial distribution, the transition and the emission have in common."""
