"""The loop that every stage runs, with its objective, its budget and its early stopping."""
