"""How much of a search's gain is real."""
