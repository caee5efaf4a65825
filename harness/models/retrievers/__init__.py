"""Retrievers rank a video's frames by how well they match a query."""
