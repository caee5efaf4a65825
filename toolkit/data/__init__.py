"""Questions, their videos and their gold answers."""
