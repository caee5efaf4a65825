"""One search: its set-up, its feedback, the held-out scores, the audit and what it spent."""
