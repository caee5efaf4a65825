"""The loop that every stage runs, with its budget and its early stopping."""
