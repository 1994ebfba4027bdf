"""How `fit` looks for the best optimum: its starts, their race, and the moves from a leader."""
