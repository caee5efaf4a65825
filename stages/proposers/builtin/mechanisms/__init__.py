"""Importing this package fills the register."""

from stages.proposers.builtin.mechanisms import looking, noting, reading, showing

__all__ = ["looking", "noting", "reading", "showing"]
