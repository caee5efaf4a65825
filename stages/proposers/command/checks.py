"""What must hold before a search spends anything on an agent."""

import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.errors import InputError
from stages.proposers.command import confine
from stages.proposers.command.reach import find_command, hidden_places, reach_of
from stages.proposers.settings import ProposerSettings

logger = logging.getLogger(__name__)


def check_command(settings: ProposerSettings, private: Sequence[Path]) -> None:
    """Raise InputError unless the command can run, out of reach of everything in `private`."""
    if problems := [*_missing(settings), *_exposed(settings, private)]:
        raise InputError(*problems)


def is_confined(settings: ProposerSettings) -> bool:
    """Raises InputError if the agent cannot be confined and the user has not accepted that."""
    obstacle = confine.obstacle()
    if obstacle and not settings.allow_unconfined:
        raise InputError(
            f"proposer.backend: the agent cannot be kept from the data and the network here: {obstacle}. "
            "Use proposer.backend=llm, or set proposer.allow_unconfined=true to run it with all your rights."
        )
    return not obstacle


def _missing(settings: ProposerSettings) -> Iterator[str]:
    if not settings.command:
        yield (
            "proposer.command: it is empty. Give the agent's program and its arguments, "
            "or extend the preset claude-code or codex."
        )
    elif not find_command(settings):
        yield (
            f"proposer.command: {settings.command[0]!r} is not a program on PATH or an executable file. "
            "Install it, or give its full path."
        )
    for name in settings.env:
        if not os.environ.get(name):
            yield f"proposer.env: the variable {name} is not set. Export it, or take it off the list."
    for path in settings.readable:
        if not path.exists():
            yield f"proposer.readable: {path} does not exist. Correct it, or take it off the list."


def _exposed(settings: ProposerSettings, private: Sequence[Path]) -> Iterator[str]:
    if not is_confined(settings):
        logger.warning("The agent is not confined: it can read the data, gold answers included.")
        return
    for path in settings.readable:
        if path.resolve() in hidden_places():
            yield (
                f"proposer.readable: {path} is your home, the temporary folder or this toolkit's code, "
                "which stay hidden. Name only what the agent needs inside it."
            )
    reach = reach_of(settings)
    for path in private:
        if holder := reach.holder(path):
            yield (
                f"proposer: the agent could read {path}, because {holder} is a system folder, part of the "
                "command's installation or in proposer.readable. Move it out, or narrow proposer.readable."
            )
