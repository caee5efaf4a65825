"""A simulated world, in which the true score of every harness is known."""
