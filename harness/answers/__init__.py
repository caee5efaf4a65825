"""Reading an answer from a reply: an option's letter, a text or a span of time."""
