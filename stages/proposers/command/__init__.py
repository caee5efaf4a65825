"""Any coding-agent CLI as the proposer, confined by the operating system."""

from stages.proposers.command.agent import CommandAgent
from stages.proposers.command.checks import check_command

__all__ = ["CommandAgent", "check_command"]
