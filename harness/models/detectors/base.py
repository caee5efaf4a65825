"""Detectors find named things in pictures."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from harness.primitives.records import Box
from harness.video.picture import Picture


class Found(NamedTuple):
    label: str  # one of those that were asked for
    score: float  # from 0 to 1
    box: Box


class Detector(Protocol):
    """Its methods are called from many threads at once, never with an empty list."""

    def check(self) -> None:
        """Raise InputError if its model cannot be loaded."""
        return

    @abstractmethod
    def detect(self, pictures: Sequence[Picture], labels: Sequence[str]) -> list[list[Found]]:
        """What each picture holds of the labels."""


class StubDetector(Detector):
    """Finds the first label in every picture."""

    def detect(self, pictures: Sequence[Picture], labels: Sequence[str]) -> list[list[Found]]:
        return [[Found(labels[0], 0.9, (0.2, 0.2, 0.6, 0.6))] for _ in pictures]
