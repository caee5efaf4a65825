"""Files in a folder that an agent controls. No link is followed, and nothing is read without a bound."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import BinaryIO

MAX_FILE_BYTES = 400_000


class WorkError(Exception):
    """Something is wrong with what an agent wrote or asked for. The text is for the agent."""


class Files:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def read(self, path: str, max_bytes: int = MAX_FILE_BYTES) -> bytes:
        with self.opened(path) as file:
            content = file.read(max_bytes + 1)
        if len(content) > max_bytes:
            raise WorkError(f"{path} is over {max_bytes:,} bytes; shorten it")
        return content

    def text(self, path: str) -> str:
        try:
            return self.read(path).decode("utf-8-sig").replace("\r\n", "\n")
        except UnicodeDecodeError:
            raise WorkError(f"{path} is not UTF-8 text") from None

    @contextmanager
    def opened(self, path: str) -> Iterator[BinaryIO]:
        with self._within(path) as (parent, name):
            # Without O_NONBLOCK, opening a named pipe would wait for ever.
            descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
            os.close(descriptor)
            raise WorkError(f"{path} is not a plain file")
        with os.fdopen(descriptor, "rb") as file:
            yield file

    def write(self, path: str, content: str | bytes) -> None:
        data = content.encode(errors="replace") if isinstance(content, str) else content
        with self._within(path, create=True) as (parent, name):
            with suppress(FileNotFoundError):
                os.unlink(name, dir_fd=parent)
            descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=parent)
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)

    def entries(self, path: str) -> list[str]:
        """The paths in a folder, those of folders ending in "/". A file's only entry is itself."""
        parts = parts_of(path)
        with suppress(WorkError), self.opened(path):
            return ["/".join(parts)]
        with self._folder_at(parts, path, create=False) as descriptor, os.scandir(descriptor) as found:
            return sorted(
                "/".join([*parts, entry.name]) + "/" * entry.is_dir(follow_symlinks=False)
                for entry in found
                if not entry.is_symlink()
            )

    def walk(self, path: str) -> Iterator[str]:
        for entry in self.entries(path):
            yield from self.walk(entry) if entry.endswith("/") else [entry]

    @contextmanager
    def _within(self, path: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
        *folders, name = parts_of(path) or ["."]
        with self._folder_at(folders, path, create=create) as descriptor:
            yield descriptor, name

    @contextmanager
    def _folder_at(self, parts: list[str], path: str, *, create: bool) -> Iterator[int]:
        """Descend by descriptor, so that a folder cannot be swapped for a link on the way."""
        descriptor = os.open(self._folder, os.O_RDONLY)
        try:
            for part in parts:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(part, dir_fd=descriptor)
                inner = os.open(part, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=descriptor)
                os.close(descriptor)
                descriptor = inner
            yield descriptor
        except FileNotFoundError:
            raise WorkError(f"{path} does not exist") from None
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):  # no fault of the agent
                raise
            raise WorkError(f"{path} is not a plain file or folder ({error.strerror})") from None
        finally:
            os.close(descriptor)


def parts_of(path: str) -> list[str]:
    pure = PurePosixPath(path)
    if pure.is_absolute() or ".." in pure.parts or not path.isprintable() or len(path) > 400:
        raise WorkError(f"{path[:200]!r} is outside the workspace; give a relative path without `..`")
    return list(pure.parts)


def clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"
