"""The files that a user asks a command to write."""

from pathlib import Path

from harness.errors import InputError


def destination(option: str, name: str | Path, *suffixes: str) -> Path:
    """Raises InputError, before anything is spent, if no such file can be written.

    The suffixes keep a slip from overwriting the questions or the tracking store.
    """
    path = Path(name).expanduser()
    if (suffixes and path.suffix.lower() not in suffixes) or path.is_dir() or not path.parent.is_dir():
        kind = f" that ends in {' or '.join(suffixes)}," if suffixes else ""
        raise InputError(f"{option}: {path} cannot be written. Name a file{kind} in a folder that exists.")
    return path
