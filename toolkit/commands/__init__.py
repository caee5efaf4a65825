"""One module for each command: its Python function and its result."""
