"""What lets a stopped `predict`, `evaluate` or `compare` go on when it is run again.

An endpoint's replies are cached under `executor.revision`. Where that is unset, a command makes up a name,
and keeps it until it has finished.
"""

import hashlib
import logging
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from harness.cache import Store, content_key
from harness.errors import DeadEndError
from toolkit.config.settings import Config
from toolkit.evaluation.paid_work import PaidWork
from toolkit.outputs import replace_file

logger = logging.getLogger(__name__)


class _Record(BaseModel):
    revision: str = Field(default_factory=lambda: uuid.uuid4().hex)
    digests: list[str] = []  # of the output's last two versions, since a stop may come between two writes
    rows: int = 0
    server: str = ""  # whose replies those are
    finished_on: str | None = (
        None  # the digest of the inputs, if the command finished with errors in some rows
    )


class Unfinished(PaidWork):
    """`command` names the work: the same parts find the same record in `cache.dir`."""

    def __init__(self, config: Config, *command: object, inputs: str = "") -> None:
        """`inputs` is a digest of what the user would mend after a row has failed."""
        key = content_key(config.executor.model, *map(str, command))
        self._path = config.cache.dir / "unfinished" / f"{key[:32]}.json"
        self._inputs = inputs
        self._keeps_replies = False
        self._record = _Record(server=config.executor.replicas[0])
        self.goes_on = False
        with suppress(OSError, ValidationError):
            found = _Record.model_validate_json(self._path.read_bytes())
            # Another server may have other weights. With nothing mended, the user wants new answers.
            self.goes_on = found.server == self._record.server and found.finished_on != inputs
            self._record.digests, self._record.rows = found.digests, found.rows
            if self.goes_on:
                self._record.revision = found.revision
        self.revision = self._record.revision

    def marks(self, replies: Store, scorer_version: str) -> Store:
        """The user's scorer may be a model too, so its marks last as long as the replies do."""
        return _Prefixed(replies, self._record.revision + scorer_version)

    def rows_in(self, output: Path) -> int:
        """How many rows a stopped run wrote there; 0 if the file is another, or has been edited since."""
        if not (self._record.digests and output.is_file()):
            return 0
        with output.open("rb") as file:
            is_ours = hashlib.file_digest(file, "sha256").hexdigest() in self._record.digests
        return self._record.rows if is_ours else 0

    def will_write(self, content: bytes, rows: int) -> None:
        self._record.digests = [*self._record.digests[-1:], hashlib.sha256(content).hexdigest()]
        self._record.rows = rows
        self._save()

    def keep_replies(self) -> None:
        """Also once the command has finished, so that mending a few rows costs only those."""
        self._keeps_replies = True

    @contextmanager
    def running(self) -> Iterator[None]:
        if self.goes_on:
            logger.warning("An earlier run of this command left work undone. Its replies are used again.")
        self._save()
        try:
            yield
        except DeadEndError:  # the same replies would end it the same way
            self.forget()
            raise
        except BaseException as error:
            error.add_note(
                "The replies so far are kept: run the same command again, and it pays only for the rest."
            )
            raise
        self._record.digests, self._record.finished_on = [], self._inputs
        self._save() if self._keeps_replies else self.forget()

    def leave(self, revision: str) -> None:
        """Let the next run of the command use the replies that are cached under this name."""
        self._record.revision = revision
        self._save()

    def forget(self) -> None:
        self._path.unlink(missing_ok=True)

    def _save(self) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(self._path, self._record.model_dump_json().encode())


class _Prefixed(Store):
    def __init__(self, store: Store, prefix: str) -> None:
        self._store = store
        self._prefix = prefix

    def get(self, key: str, compute: Callable[[], bytes]) -> bytes:
        return self._store.get(self._prefix + key, compute)
