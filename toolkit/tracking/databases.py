"""Opening the databases of MLflow and Optuna, whose tables are created at first use."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from filelock import FileLock

from harness.errors import InputError

if TYPE_CHECKING:
    from optuna.storages import BaseStorage


def sqlite_file(url: str) -> Path | None:
    path = url.partition("?")[0].removeprefix("sqlite:///")
    return Path(unquote(path)) if url.startswith("sqlite:///") else None


@contextmanager
def created(url: str, create: Callable[[str], object]) -> Iterator[None]:
    """Within it an SQLite database has all its tables, and no other process is opening it.

    Tables that two processes create at once, or that one was killed in creating, leave it unusable.
    """
    if (database := sqlite_file(url)) is None:
        yield
        return
    with FileLock(f"{database}.lock"):
        if not database.exists():
            with TemporaryDirectory(prefix=f"{database.name}.", dir=database.parent) as folder:
                create(f"sqlite:///{quote(str(draft := Path(folder, 'new')))}")
                draft.rename(database)
        yield


def race_storage(url: str) -> "BaseStorage":
    import optuna  # only a search needs it

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    if url in ("sqlite://", "sqlite:///:memory:"):  # SQLite would give each thread a database of its own
        return optuna.storages.InMemoryStorage()
    try:
        with created(url, optuna.storages.RDBStorage):
            return optuna.storages.RDBStorage(url)
    except Exception as error:  # SQLAlchemy's, Optuna's or a database driver's
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"search.race_storage: {url} cannot be opened: {cause}. Check the URL. For PostgreSQL, write "
            "postgresql://USER@HOST/DATABASE, set PGPASSWORD, and install the extra `cluster`."
        ) from None
