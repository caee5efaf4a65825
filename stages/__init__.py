"""The search. It is handed scores and counters, and never a question, an option or an answer."""
