"""The proposer that needs no LLM: it edits harness source with a library of mechanisms."""

from stages.proposers.builtin.proposer import BuiltinProposer

__all__ = ["BuiltinProposer"]
