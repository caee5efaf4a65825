"""An agent that writes harnesses, and the folder that it works in."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from harness.errors import ToolkitError


class AgentStoppedError(ToolkitError):
    """An agent ran out of turns, tokens or time. What it wrote until then still counts."""


class Workspace(Protocol):
    """A temporary folder that holds one brief. It is removed once the proposals are read back."""

    @property
    def folder(self) -> Path: ...

    def check(self) -> tuple[bool, str]:
        """Whether what is written so far is ready, and a report on it."""

    def is_flawless(self) -> bool:
        """Whether it is ready, and the report has no warning."""

    def frames(self, question_id: str, seconds: Sequence[float]) -> str:
        """Write JPEGs into the folder and name them, a line each, or say why there are none."""


class Agent(Protocol):
    has_shell: bool  # if so, the brief tells it to run `./check` and `./frames ID SECOND...`

    def work(self, workspace: Workspace, brief: str) -> None:
        """Do what the brief asks, by writing files.

        When proposals are sent back it is called again, in the same folder, with the whole brief
        and the reasons, so it need remember nothing.
        """
