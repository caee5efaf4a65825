"""From video files to the pictures that a model sees."""
