"""Opening a tracking store, which may be read-only, far away, or in need of a package."""

import logging
import os
import re
import sqlite3
from contextlib import closing
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

import mlflow
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from harness.credentials import without_secrets
from harness.errors import InputError
from harness.machine import is_writable
from toolkit.tracking.databases import created, driver_advice, sqlite_file
from toolkit.tracking.moved import follow_folder

# A parser would take part of such a password for the host, and name it in its errors.
_UNESCAPED = re.compile(r"https?://[^/:]*:[^@]*[/?#].*@|(?!sqlite)[\w+]+://[^/:]*:.*@.*@")


def open_store(uri: str, *, writing: bool) -> tuple[mlflow.MlflowClient, str]:
    """A client, and its URI: for a database that cannot be written, that of a private copy."""
    database = sqlite_file(uri)
    if database and not writing and not os.path.exists(database):  # noqa: PTH110 (Path raises in a closed folder)
        raise InputError(
            f"There is no tracking store at {database}. "
            "Run this in the folder that the search ran in, or set MLFLOW_TRACKING_URI."
        )
    if _UNESCAPED.match(uri):
        raise InputError(
            "MLFLOW_TRACKING_URI: its password holds one of / ? # @. Write those as %2F, %3F, %23 and %40, "
            "or move the password to PGPASSWORD or MLFLOW_TRACKING_PASSWORD."
        )
    for handler in logging.getLogger("mlflow").handlers:
        handler.addFilter(_hide_secrets)
    try:
        if database and not all(map(is_writable, (database, database.parent, Path(f"{database}.lock")))):
            if writing:
                raise _read_only(database)
            folder = _copy(database.absolute(), database.stat().st_mtime_ns)
            uri = f"sqlite:///{quote(folder.name)}/mlflow.db"
        with created(uri, lambda draft: mlflow.MlflowClient(draft).search_experiments()):
            client = mlflow.MlflowClient(uri)
            if database and (opened := sqlite_file(uri)):
                follow_folder(opened, database.absolute().parent)
        return client, uri
    except InputError:
        raise
    except Exception as error:  # MLflow's, SQLAlchemy's or a database driver's
        raise unopened(error) from None


def unopened(error: Exception) -> InputError:
    fix = driver_advice(error) or "Check MLFLOW_TRACKING_URI."
    return InputError(without_secrets(f"The tracking store cannot be opened: {error}. {fix}"))


def require_room(location: str) -> None:
    """Raises InputError unless artifacts can be kept there. A tracking server answers for its own."""
    if location.startswith("/") and not is_writable(Path(location)):
        raise _read_only(Path(location))
    if not location.startswith(("/", "http", "mlflow-artifacts:")):
        try:
            get_artifact_repository(location).list_artifacts("none")
        except Exception as error:  # each service's library has its own
            raise artifact_fault(location, error) from None


def artifact_fault(location: str, error: Exception) -> InputError:
    fix = "Check your credentials for it"
    if isinstance(error, ImportError):
        fix = f"Run `pip install {'boto3' if location.startswith('s3:') else 'mlflow[extras]'}`"
    return InputError(
        without_secrets(
            f"The artifacts in {location} cannot be reached: {error}. {fix}. "
            "New runs can go elsewhere: set MLFLOW_EXPERIMENT_NAME or MLFLOW_TRACKING_URI."
        )
    )


def _read_only(path: Path) -> InputError:
    return InputError(
        f"A new run cannot be tracked, since you cannot write {path.absolute()} or its folder. Run this in "
        "a folder of your own, and give this one's config with --config."
    )


@cache
def _copy(database: Path, _version: int) -> TemporaryDirectory[str]:
    """MLflow and `follow_folder` both write to a database that they open. The copy goes with the process."""
    folder = TemporaryDirectory(prefix="vh-store-")
    with (
        closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True, timeout=60)) as source,
        closing(sqlite3.connect(Path(folder.name, "mlflow.db"))) as copy,
    ):
        source.backup(copy)
    return folder


def _hide_secrets(record: logging.LogRecord) -> bool:
    record.msg, record.args = without_secrets(record.getMessage()), ()
    return True
