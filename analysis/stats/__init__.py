"""Statistics as pure functions. Per-question scores run from 0 to 1; results are in percent or points."""
