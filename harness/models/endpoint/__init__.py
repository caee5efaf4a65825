"""Calls to an OpenAI-compatible server, for the executor and for a proposer."""
