"""Resume is replay: a search walks its own journal again, and pays only for what that lacks."""
