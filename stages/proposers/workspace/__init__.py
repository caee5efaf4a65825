"""What the `llm` and `command` proposers share: a brief laid out as files, and the work read back."""
