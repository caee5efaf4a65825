"""From a video's name in a row to its file."""

import posixpath
import unicodedata
from pathlib import Path

from toolkit.data.cells import CellError, Row, required
from toolkit.data.literals import as_mapping

__all__ = ["VideoFolder", "find_video", "video_name", "written_video"]

_SUFFIXES = (".mp4", ".mkv", ".webm", ".mov", ".avi", ".MP4", ".MOV")  # for a name without one


class VideoFolder:
    """Finds each of a table's videos once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.missing: dict[str, str] = {}  # by a video's name, what was said of it
        self.has_any = False
        self._found: dict[str, tuple[str, Path | None, str]] = {}

    def find(self, written: str) -> tuple[str, Path | None, str]:
        """The video's name, and its file or else why there is none."""
        if written not in self._found:
            self._found[written] = self._look_for(written)
        return self._found[written]

    def _look_for(self, written: str) -> tuple[str, Path | None, str]:
        name = video_name(written, self.folder)
        if path := find_video(written, self.folder):
            paths = [path]
        else:
            paths = list(filter(None, (find_video(written + suffix, self.folder) for suffix in _SUFFIXES)))
        if not paths:
            fix = "Put it there, or set data.videos to the folder that holds it."
            self.missing[name] = f"the video {name!r} is not in {self.folder}. {fix}"
            return name, None, self.missing[name]
        self.has_any = True
        # Where letter case does not count, a.mp4 and a.MP4 are one file.
        if other := next((path for path in paths if not path.samefile(paths[0])), None):
            return (
                name,
                None,
                f"the video {name!r} can be {paths[0].name} or {other.name}. Give its whole name.",
            )
        return name, paths[0], ""


def written_video(row: Row) -> str:
    """The cell, or the `path` in it, as Hugging Face writes a video."""
    if (video := as_mapping(row.get("video"))) is None:
        return required(row, "video")
    if isinstance(path := video.get("path"), str) and path.strip():
        return path.strip()
    raise CellError("the video has no `path`. Save each video as a file, and give its name.")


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
