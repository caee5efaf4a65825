"""From a video's name in a row to its file."""

import posixpath
import unicodedata
from pathlib import Path

__all__ = ["find_video", "video_name"]


def video_name(written: str, folder: Path) -> str:
    """One name for a file, however it is written: the split and the statistics group by it."""
    return unicodedata.normalize("NFC", _relative(written, folder))


def find_video(written: str, folder: Path) -> Path | None:
    name = _relative(written, folder)
    # macOS writes accents as separate characters, in tables and in file names alike.
    spellings = (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name))
    return next(filter(posixpath.isfile, (folder / spelling for spelling in spellings)), None)


def _relative(written: str, folder: Path) -> str:
    return posixpath.normpath(written.replace("\\", "/")).removeprefix(f"{posixpath.abspath(folder)}/")
