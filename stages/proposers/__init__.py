"""Proposers write harnesses, and never answer questions."""
