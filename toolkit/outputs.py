"""The files that a user asks a command to write."""

import os
import shutil
import tempfile
import uuid
from pathlib import Path

from harness.errors import InputError


def destination(option: str, name: str | Path, *suffixes: str) -> Path:
    """Raises InputError, before anything is spent, if no such file can be written.

    The suffixes keep a slip from overwriting the questions or the tracking store.
    """
    path = Path(name).expanduser()
    try:
        if (suffixes and path.suffix.lower() not in suffixes) or path.is_dir() or not path.parent.is_dir():
            kind = f" that ends in {' or '.join(suffixes)}," if suffixes else ""
            raise InputError(
                f"{option}: {path} cannot be written. Name a file{kind} in a folder that exists."
            )
        if not is_stream(path):
            tempfile.TemporaryFile(dir=path.resolve().parent).close()
            if path.exists():
                os.close(os.open(path, os.O_WRONLY))
    except (OSError, RuntimeError) as error:  # RuntimeError: a loop of links
        cause = getattr(error, "strerror", error)
        raise InputError(f"{option}: {path} cannot be written ({cause}). Name a file elsewhere.") from None
    return path


def is_stream(path: Path) -> bool:
    """Such as /dev/stdout or a named pipe, which can be written only once, and never replaced."""
    return path.exists() and (not path.is_file() or path.parent in (Path("/dev"), Path("/dev/fd")))


def replace_file(path: Path, content: bytes) -> None:
    """A reader finds all of the old content or all of the new, whenever the process ends."""
    path = path.resolve()
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        draft.write_bytes(content)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
