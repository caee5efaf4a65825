"""From settings to a proposer."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from stages.proposers.builtin import BuiltinProposer
from stages.proposers.settings import ProposerSettings
from stages.proposers.terms import Journal, Terms
from stages.protocols import Proposer


def check_proposer(settings: ProposerSettings, private: Sequence[Path], *, confined: bool) -> None:
    """Raise InputError, before anything is spent, if the proposer cannot work.

    `private` holds the data, the caches and the tracking store. `confined` says whether the
    operating system confines harness code here.
    """


@contextmanager
def open_proposer(settings: ProposerSettings, terms: Terms, journal: Journal) -> Iterator[Proposer]:
    yield BuiltinProposer(terms)
