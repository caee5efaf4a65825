"""Compact mappings by question id. A large search keeps a million scores, counters and traces."""

import os
import pickle
import weakref
import zlib
from abc import abstractmethod
from array import array
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from functools import lru_cache
from itertools import islice
from operator import attrgetter
from tempfile import SpooledTemporaryFile
from typing import TypeVar

from harness.usage import Usage
from stages.records import Trace

T = TypeVar("T")

_COUNTERS = [field.name for field in fields(Usage)]
_counters_of = attrgetter(*_COUNTERS)
_IN_MEMORY_BYTES = 2**18


class _Table(Mapping[str, T]):
    """Values for the first questions of an order. All the tables of a search share `positions`."""

    def __init__(self, positions: Mapping[str, int], length: int) -> None:
        self._positions = positions
        self._length = length

    @abstractmethod
    def _at(self, position: int) -> T: ...

    def _all(self) -> list[T]:
        return list(map(self._at, range(self._length)))

    def values(self) -> list[T]:  # type: ignore[override]
        return self._all()

    def items(self) -> list[tuple[str, T]]:  # type: ignore[override]
        return list(zip(self._positions, self._all(), strict=False))

    def __getitem__(self, key: str) -> T:
        if (position := self._positions[key]) >= self._length:
            raise KeyError(key)
        return self._at(position)

    def __iter__(self) -> Iterator[str]:
        return islice(self._positions, self._length)

    def __len__(self) -> int:
        return self._length

    def __repr__(self) -> str:
        return repr(dict(self))


class ScoreTable(_Table[float]):
    def __init__(self, positions: Mapping[str, int], scores: Iterable[float]) -> None:
        self._scores = array("d", scores)
        super().__init__(positions, len(self._scores))

    def _at(self, position: int) -> float:
        return self._scores[position]

    def _all(self) -> list[float]:
        return self._scores.tolist()


class UsageTable(_Table[Usage]):
    """Each distinct set of counters is kept once."""

    def __init__(self, positions: Mapping[str, int], usages: Iterable[Usage]) -> None:
        distinct: dict[tuple[float, ...], int] = {}
        self._rows = array("I", (distinct.setdefault(_counters_of(one), len(distinct)) for one in usages))
        self._counters = array("d", (counter for row in distinct for counter in row))
        super().__init__(positions, len(self._rows))

    def _at(self, position: int) -> Usage:
        return self._usage(self._rows[position])

    def _all(self) -> list[Usage]:
        distinct = {row: self._usage(row) for row in set(self._rows)}
        return [distinct[row] for row in self._rows]

    def _usage(self, row: int) -> Usage:
        return Usage(*self._counters[row * len(_COUNTERS) : (row + 1) * len(_COUNTERS)])


class TraceStore:
    """Compressed traces in a temporary file. A search has one, since a process may hold only so many open."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, traces: list[Trace]) -> range:
        """Where they lie."""
        start = self._file.seek(0, os.SEEK_END)
        return range(start, start + self._file.write(zlib.compress(pickle.dumps(traces), 1)))

    def read(self, place: range) -> list[Trace]:
        self._file.seek(place.start)
        traces: list[Trace] = pickle.loads(zlib.decompress(self._file.read(len(place))))
        return traces


_read = lru_cache(maxsize=4)(TraceStore.read)


class TraceTable(_Table[Trace]):
    def __init__(self, positions: Mapping[str, int], traces: list[Trace], store: TraceStore) -> None:
        self._store, self._place = store, store.add(traces)
        super().__init__(positions, len(traces))

    def _at(self, position: int) -> Trace:
        return _read(self._store, self._place)[position]
