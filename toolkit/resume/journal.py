"""All that an unfinished search has paid for and decided, in an SQLite file of its own.

It is no cache: nothing in it is evicted. It is deleted when the search has finished, unless a cap ended that.
"""

import json
import shutil
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Self, TypeVar, cast

from filelock import FileLock, Timeout

from harness.errors import InfrastructureError, InputError
from toolkit.tracking.journals import DATABASE, JOURNALS, LOCK

T = TypeVar("T")

_LOCK_WAIT_S = 2  # `runs` holds the lock for a moment
_KEY_SLOTS = 2**22
_SCHEMA = """
PRAGMA locking_mode = EXCLUSIVE;  -- so that the log needs no shared memory, which network drives lack
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS kept (key TEXT PRIMARY KEY, value BLOB);
CREATE TABLE IF NOT EXISTS steps (number INTEGER PRIMARY KEY, label TEXT, result TEXT);
CREATE TABLE IF NOT EXISTS inherited (number INTEGER PRIMARY KEY, label TEXT, result TEXT);
CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, content TEXT);
"""


class DivergedError(InputError):
    """A resumed search, its journal and its record do not agree."""


class PlanChangedError(DivergedError):
    """A resumed search cannot go the way that it went. The text says why, as a phrase after its id."""


class Journal:
    """Values by key, for any thread; and the search's steps in their order, for the thread that runs it."""

    def __init__(self, name: str) -> None:
        """Nothing is read or written before `open`."""
        self.name = name
        self._folder = JOURNALS.absolute() / name
        self._lock = threading.Lock()
        self._resources = ExitStack()
        self._running_notes: dict[str, Callable[[], object]] = {}
        self._unsettled: dict[str, bytes] = {}
        self._maybe_kept = bytearray(_KEY_SLOTS)  # by a key's hash, so that most absent keys need no query
        self._is_durable: bool | None = None
        self._walked = self._n_steps = 0

    def open(self) -> Self:
        """Raises InputError if another process has it open."""
        with ExitStack() as stack, self._faults():
            try:
                stack.enter_context(FileLock(self._folder / LOCK, timeout=_LOCK_WAIT_S))
            except Timeout:
                raise InputError("That search is still running. Wait for it, or stop it first.") from None
            self._database = sqlite3.connect(self._folder / DATABASE, check_same_thread=False)
            stack.callback(self._database.close)
            self._database.executescript(_SCHEMA)
            (self._n_steps,) = self._database.execute("SELECT count(*) FROM steps").fetchone()
            for (key,) in self._database.execute("SELECT key FROM kept"):
                self._maybe_kept[hash(key) % _KEY_SLOTS] = True
            self._resources = stack.pop_all()
        return self

    @property
    def replaying(self) -> bool:
        """Whether the search has been further than this, so that all it does here is tracked already."""
        return bool(self._walked < self._n_steps)

    @property
    def inheriting(self) -> bool:
        """Whether it takes its steps from the search that it goes on from."""
        return not self.replaying and bool(
            self._row("SELECT 1 FROM inherited WHERE number >= ?", self._walked)
        )

    def copy_to(self, other: "Journal") -> None:
        """Fill a new search's journal with these values, and these steps for as long as it goes the same way.

        The steps from the champion on are left out, since they write the record.
        """
        with self._lock, self._faults():
            self._database.backup(other._database)
            other._maybe_kept[:] = self._maybe_kept
        with other._writing(durably=True) as database:
            database.execute("REPLACE INTO inherited SELECT * FROM steps")
            database.execute("DELETE FROM steps")
            database.execute(
                "DELETE FROM inherited "
                "WHERE number >= (SELECT min(number) FROM inherited WHERE label LIKE 'champion %')"
            )

    def note(self, name: str, content: object) -> None:
        with self._writing(durably=True) as database:
            database.execute("REPLACE INTO notes VALUES (?, ?)", (name, json.dumps(content)))

    def note_with_each_write(self, name: str, content: Callable[[], object]) -> None:
        self._running_notes[name] = content

    def noted(self, name: str) -> Any:
        """None if it never was."""
        row = self._row("SELECT content FROM notes WHERE name = ?", name)
        return row and json.loads(row[0])

    def keep(self, key: str, value: bytes, *, settled: bool = True) -> bytes:
        """Returns the key's first value. One that is not `settled` is kept only if a step follows it."""
        if (first := self.kept(key)) is not None:
            return first
        self._maybe_kept[hash(key) % _KEY_SLOTS] = True
        with self._writing() as database:
            if not settled:
                return self._unsettled.setdefault(key, value)
            is_first = database.execute("INSERT OR IGNORE INTO kept VALUES (?, ?)", (key, value)).rowcount
        return value if is_first else self.keep(key, value)

    def kept(self, key: str) -> bytes | None:
        if not self._maybe_kept[hash(key) % _KEY_SLOTS]:
            return None
        row = self._row("SELECT value FROM kept WHERE key = ?", key)
        return row[0] if row else self._unsettled.get(key)

    def reach(self, label: str) -> str | None:
        """Take the next step, and return its result if it has one. Another raises PlanChangedError."""
        if not self.replaying:
            step = self._row("SELECT label, result FROM inherited WHERE number = ?", self._walked + 1)
            if step and step[0] != label:
                with self._writing() as database:
                    database.execute("DELETE FROM inherited")
            result = step[1] if step and step[0] == label else None
            self._write_step(self._walked + 1, label, result)
            return cast(str | None, result)
        recorded, result = self._row("SELECT label, result FROM steps WHERE number = ?", self._walked + 1)
        if recorded != label:
            raise PlanChangedError(
                "which this release or your own code takes another way "
                f"(its record has `{recorded}` where it now has `{label}`)"
            )
        self._walked += 1
        return cast(str | None, result)

    def count(self, kind: str) -> int:
        """The steps whose labels start with that word, walked or not."""
        return int(self._row("SELECT count(*) FROM steps WHERE label LIKE ?", f"{kind} %")[0])

    def has(self, label: str) -> bool:
        """Whether there is such a step, walked, still to come or inherited."""
        query = (
            "SELECT 1 FROM (SELECT label FROM steps UNION ALL SELECT label FROM inherited) WHERE label = ?"
        )
        return bool(self._row(query, label))

    def once(self, label: str, work: Callable[[], T]) -> T:
        """What `work` gave the first time that it ended, read back from JSON.

        It may take steps of its own, which its result then replaces. If it raises, the search must stop.
        """
        result, number = self.reach(label), self._walked
        if result is None:
            self._write_step(number, label, result := json.dumps(work()))
        return cast(T, json.loads(result))

    def close(self) -> None:
        """Later writes fail, so that what breaks as the search is torn down is never taken for an answer."""
        if self._running_notes:
            with suppress(InfrastructureError), self._writing():
                pass  # which notes them a last time
        with self._lock:
            self._resources.close()
            self._maybe_kept[:] = (
                b"\1" * _KEY_SLOTS
            )  # so that every read fails too, before a call is paid for

    def discard(self) -> None:
        self.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _write_step(self, number: int, label: str, result: str | None) -> None:
        with self._writing(durably=True) as database:
            database.executemany("INSERT OR IGNORE INTO kept VALUES (?, ?)", self._unsettled.items())
            database.execute("DELETE FROM steps WHERE number >= ?", (number,))
            database.execute("INSERT INTO steps VALUES (?, ?, ?)", (number, label, result))
            self._unsettled.clear()
        self._walked = self._n_steps = number

    def _row(self, query: str, value: object) -> Any:
        with self._lock, self._faults():
            return self._database.execute(query, (value,)).fetchone()

    @contextmanager
    def _writing(self, *, durably: bool = False) -> Iterator[sqlite3.Connection]:
        """Any write outlasts the process. A durable one, with all before it, outlasts the machine too."""
        with self._lock, self._faults(), self._database as database:
            if durably != self._is_durable:
                database.execute(f"PRAGMA synchronous = {'FULL' if durably else 'NORMAL'}")
                self._is_durable = durably
            yield database
            for name, content in self._running_notes.items():
                database.execute("REPLACE INTO notes VALUES (?, ?)", (name, json.dumps(content())))

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise InfrastructureError(
                f"The search's journal in {self._folder} cannot be used: {error}. Is the disk full?"
            ) from error
