"""Retrievers put pictures and queries into one space, where a dot product ranks the pictures."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from harness.video.clip import Vectors
from harness.video.picture import Picture


class Retriever(Protocol):
    """Its methods are called from many threads at once, never with an empty list."""

    @property
    @abstractmethod
    def identity(self) -> str:
        """Equal only for retrievers that give the same vectors."""

    def check(self) -> None:
        """Raise InputError if its model cannot be loaded."""
        return

    @abstractmethod
    def embed_pictures(self, pictures: Sequence[Picture]) -> Vectors:
        """A row of float32 for each picture."""

    @abstractmethod
    def embed_texts(self, texts: Sequence[str]) -> Vectors:
        """A row of the same length for each text."""


class StubRetriever(Retriever):
    """Gives random vectors, the same ones in each dry run."""

    identity = "stub"

    def __init__(self) -> None:
        self._rng = np.random.default_rng(0)

    def embed_pictures(self, pictures: Sequence[object]) -> Vectors:
        return self._rng.standard_normal((len(pictures), 4), np.float32)

    def embed_texts(self, texts: Sequence[str]) -> Vectors:
        return self.embed_pictures(texts)


def stack(blobs: Sequence[bytes]) -> Vectors:
    """One or more cached vectors as the rows of a matrix."""
    return np.frombuffer(b"".join(blobs), np.float32).reshape(len(blobs), -1)
