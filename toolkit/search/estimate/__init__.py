"""What a search will cost, from a dry search and a small measured trial."""
