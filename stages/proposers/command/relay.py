"""`./check` and `./frames`: scripts in the workspace whose work the host does.

A script writes a line to a FIFO and waits for a file with the reply. The agent cannot write where
the replies go, so it cannot steer the host's writes with a link.
"""

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from stages.proposers.workspace.agent import Workspace

_SCRIPT = """#!/bin/sh
relay={relay}
ticket=$$-$(date +%s)
printf '%s\\n' "$ticket {name} $*" > "$relay/requests" || exit
until [ -e "$relay/$ticket" ]; do sleep 0.1; done
tail -n +2 "$relay/$ticket"
exit "$(head -n 1 "$relay/$ticket")"
"""
_TICKET = re.compile(r"\d{1,12}-\d{1,12}")
_USAGE = "Usage: ./check, or ./frames ID SECOND... with a question's id and seconds as numbers."
_MAX_REQUEST_BYTES = 2**16


class Relay:
    """Serves one workspace from a new folder. Call `serve` whenever `fileno` has something to read."""

    def __init__(self, folder: Path, workspace: Workspace) -> None:
        self.folder = folder
        self.requests = folder / "requests"
        self._workspace = workspace
        self._unfinished = b""
        folder.mkdir()
        os.mkfifo(self.requests)
        for name in ("check", "frames"):
            _install(workspace.folder / name, _SCRIPT.format(relay=shlex.quote(str(folder)), name=name))
        self._fifo = os.open(self.requests, os.O_RDWR)  # with a writer of our own, it never reads as ended

    def fileno(self) -> int:
        return self._fifo

    def serve(self) -> None:
        *lines, rest = (self._unfinished + os.read(self._fifo, _MAX_REQUEST_BYTES)).split(b"\n")
        self._unfinished = rest[:_MAX_REQUEST_BYTES]
        for line in lines:
            ticket, _, request = line.decode(errors="replace").partition(" ")
            if _TICKET.fullmatch(ticket):
                status, text = self._reply(request.split())
                draft = self.folder / "draft"
                draft.write_text(f"{status}\n{text.rstrip()}\n", encoding="utf-8", errors="replace")
                draft.replace(self.folder / ticket)

    def close(self) -> None:
        os.close(self._fifo)

    def _reply(self, request: Sequence[str]) -> tuple[int, str]:
        match request:
            case ["check", *_]:
                is_ready, report = self._workspace.check()
                return 0 if is_ready else 1, report
            case ["frames", question_id, *words] if seconds := _numbers(words):
                return 0, self._workspace.frames(question_id, seconds)
        return 2, _USAGE


def _install(script: Path, text: str) -> None:
    # An earlier run may have left anything under this name, and a write would follow a link.
    if script.is_dir() and not script.is_symlink():
        shutil.rmtree(script)
    script.unlink(missing_ok=True)
    script.write_text(text)
    script.chmod(0o755)


def _numbers(words: Sequence[str]) -> list[float]:
    try:
        return [float(word) for word in words]
    except ValueError:
        return []
