"""Opening the databases of MLflow and Optuna, whose tables are created at first use."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from filelock import FileLock

from harness.errors import InputError
from harness.machine import is_writable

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
    if (file := sqlite_file(url)) and not all(map(is_writable, (file, file.parent))):
        raise InputError(
            f"search.race_storage: you cannot write {file.absolute()} or its folder. Run this in a folder "
            "of your own, and give this one's config with --config."
        )
    try:
        with created(url, optuna.storages.RDBStorage):
            return optuna.storages.RDBStorage(url)
    except Exception as error:  # SQLAlchemy's, Optuna's or a database driver's
        cause = str(_missing_package(error) or error).partition("\n")[0]
        fix = driver_advice(error) or (
            "Check the URL. For PostgreSQL, write postgresql://USER@HOST/DATABASE and set PGPASSWORD."
        )
        raise InputError(f"search.race_storage: {url} cannot be opened: {cause}. {fix}") from None


def driver_advice(error: BaseException) -> str | None:
    """What to install, if a database did not open for want of its driver."""
    if not (missing := _missing_package(error)):
        return None
    if "psycopg" in str(missing):
        return "Run `pip install 'psycopg[binary]' 'sqlalchemy>=2.1'`, or install the extra `cluster`."
    return "Install that driver with pip."


def _missing_package(error: BaseException | None) -> ImportError | None:
    """The innermost, since Optuna wraps it in one that names no package."""
    if error is None:
        return None
    return _missing_package(error.__cause__) or (error if isinstance(error, ImportError) else None)
