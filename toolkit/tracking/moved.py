"""Artifacts and data are tracked by absolute path, so a folder that was moved or copied needs mending."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

FIRST_FOLDER = "vh.first_folder"  # a tag of the searches and evaluations in a store that has moved


def follow_folder(database: Path, folder: Path) -> None:
    """Point each experiment at the `mlruns/ID` in the store's folder, if that exists and it names another."""
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        query = "SELECT experiment_id, artifact_location FROM experiments"
        for number, old in connection.execute(query).fetchall():
            here = folder / "mlruns" / str(number)
            if old.endswith(f"/mlruns/{number}") and here.is_dir() and not _is_same(old, here):
                runs = connection.execute("SELECT run_uuid FROM runs WHERE experiment_id = ?", (number,))
                # Another store's folder of the same number holds none of these runs.
                if any((here / run_id).is_dir() for (run_id,) in runs.fetchall()):
                    _repoint(connection, number, old, str(here))


def rebased(settings: Any, old: Path, new: Path) -> Any:
    """JSON data whose paths in one folder lead into another, except those that were left behind."""
    if isinstance(settings, dict):
        return {key: rebased(item, old, new) for key, item in settings.items()}
    if isinstance(settings, list):
        return [rebased(item, old, new) for item in settings]
    if isinstance(settings, str) and f"{settings}/".startswith(f"{old}/"):
        moved = f"{new}{settings.removeprefix(str(old))}"
        was, now = map(os.path.exists, (settings, moved))  # Path.exists raises in another user's home
        return settings if was and not now else moved
    return settings


def _is_same(location: str, folder: Path) -> bool:
    return os.path.isdir(location) and folder.samefile(location)  # noqa: PTH112 (as in `rebased`)


def _repoint(connection: sqlite3.Connection, number: int, old: str, new: str) -> None:
    names = {"number": number, "old": old, "new": new}
    for table, column, scope in (
        ("experiments", "artifact_location", "experiment_id = :number"),
        ("runs", "artifact_uri", "experiment_id = :number"),
        ("trace_tags", "value", "key = 'mlflow.artifactLocation'"),
    ):
        connection.execute(
            f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
            f"WHERE {scope} AND substr({column} || '/', 1, length(:old) + 1) = :old || '/'",
            names,
        )
    connection.execute(
        "INSERT OR IGNORE INTO tags (key, value, run_uuid) SELECT ?, ?, run_uuid "
        "FROM runs JOIN tags USING (run_uuid) WHERE experiment_id = ? AND key = 'vh.data'",
        (FIRST_FOLDER, str(Path(old).parents[1]), number),
    )
