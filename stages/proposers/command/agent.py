"""One run of a coding-agent CLI in a workspace."""

import json
import logging
import os
import selectors
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from harness.errors import InfrastructureError
from harness.machine import python_environment
from stages.proposers.command import confine, launcher
from stages.proposers.command.checks import is_confined
from stages.proposers.command.output import Output
from stages.proposers.command.products import products_in, restore
from stages.proposers.command.reach import environment, find_command, locale, reach_of, secrets
from stages.proposers.command.relay import Relay
from stages.proposers.constraints import ProposerLog
from stages.proposers.settings import ProposerSettings
from stages.proposers.workspace.agent import AgentStoppedError, Workspace

logger = logging.getLogger(__name__)

_SHOWN_CHARS = 2000
_POLL_S = 0.1
FIRST_WAIT_S = 10


class CommandAgent:
    """Runs `proposer.command` with the brief on standard input."""

    has_shell = True

    def __init__(self, settings: ProposerSettings, log: ProposerLog) -> None:
        self._settings = settings
        self._log = log
        self._has_worked = False

    def work(self, workspace: Workspace, brief: str) -> None:
        """A failure with nothing written raises InfrastructureError; any other, AgentStoppedError.

        The first is retried once the command has been seen to work, since it is then an outage.
        """
        stopped, products = self._log.once(
            "command", lambda: (self._insist(workspace, brief), products_in(workspace.folder))
        )
        restore(workspace.folder, products)
        if stopped:
            raise AgentStoppedError(stopped)

    def _insist(self, workspace: Workspace, brief: str) -> str | None:
        """Only the last try is transcribed, so that an outage leaves the record as it would have been."""
        transcript: dict[str, object] = {"brief": brief}
        try:
            for attempt in range(self._settings.retries if self._has_worked else 0):
                try:
                    return self._run(workspace, brief, transcript)
                except InfrastructureError as error:
                    logger.warning("%s\nIt will be tried again.", error)
                time.sleep(FIRST_WAIT_S * 2**attempt)
            return self._run(workspace, brief, transcript)
        finally:
            self._log.transcribe("command", transcript)

    def _run(self, workspace: Workspace, brief: str, transcript: dict[str, object]) -> str | None:
        """Why it stopped early, if it did."""
        output, status = Output(secrets(self._settings)), None
        with (
            tempfile.TemporaryDirectory(prefix="vh-agent-", ignore_cleanup_errors=True) as private,
            closing(Relay(Path(private, "relay"), workspace)) as relay,
        ):
            before = _written(workspace.folder)
            try:
                with self._launch(workspace.folder, Path(private), relay, brief) as (process, stream):
                    status = _attend(process, stream, relay, output, self._settings.timeout_s)
            finally:
                transcript.update(status=status, output=output.text())
                if tokens := output.tokens():
                    self._log.spend(*tokens)
        if status == 0:
            self._has_worked = True
            return None
        name = f"proposer.command: {self._settings.command[0]}"
        tail = "Its output ends:\n" + (output.text().strip()[-_SHOWN_CHARS:] or "(nothing)")
        if status is None:
            limit = f"proposer.timeout_s ({self._settings.timeout_s:g} s)"
            return f"{name} ran past {limit}. {tail}"
        if _written(workspace.folder) <= before:  # a wrong key or an outage must not cost slots
            raise InfrastructureError(
                f"{name} ended with status {status} and proposed nothing. Check its arguments, its key "
                f"(proposer.env), the files it needs (proposer.readable) and proposer.ports. {tail}"
            )
        return f"{name} ended with status {status}. {tail}"

    @contextmanager
    def _launch(
        self, folder: Path, private: Path, relay: Relay, brief: str
    ) -> Iterator[tuple[subprocess.Popen[bytes], int]]:
        """The launcher and the descriptor of the agent's output. Leaving ends every process under it."""
        settings = self._settings
        home, temporary, brief_file = private / "home", private / "tmp", relay.folder / "brief"
        home.mkdir()
        temporary.mkdir()
        brief_file.write_text(brief, encoding="utf-8")
        with ExitStack() as stack:
            reach = rules = None
            if is_confined(settings):
                reach = reach_of(settings, relay.folder)
                writable = (folder, home, temporary, relay.requests, Path(os.devnull))
                rules = stack.enter_context(confine.ruleset(reach, writable, settings.ports))
            plan = {
                "command": find_command(settings) or settings.command,
                "environment": environment(settings, reach) | {"HOME": str(home), "TMPDIR": str(temporary)},
                "ruleset": rules,
                "filter": confine.call_filter().hex() if reach else "",
            }
            ours, theirs = socket.socketpair()
            with ours, theirs, brief_file.open("rb") as stdin:
                process = stack.enter_context(
                    subprocess.Popen(
                        # As -I, which would ignore PYTHONHOME too.
                        [sys.executable, "-P", "-S", launcher.__file__, str(theirs.fileno())],
                        env=python_environment() | locale(),
                        cwd=folder,
                        stdin=stdin,
                        stdout=subprocess.PIPE,
                        stderr=subprocess.STDOUT,
                        pass_fds=[theirs.fileno()] if rules is None else [theirs.fileno(), rules],
                        start_new_session=True,  # Ctrl-C must not end it before it has ended the agent
                    )
                )
                assert process.stdout
                ours.sendall(json.dumps(plan).encode() + b"\n")
                yield process, process.stdout.fileno()


def _attend(
    process: subprocess.Popen[bytes], stream: int, relay: Relay, output: Output, timeout_s: float
) -> int | None:
    """Take the agent's output and serve its requests. Returns its exit status, or None at the time limit."""
    deadline = time.monotonic() + timeout_s
    with selectors.DefaultSelector() as selector:
        selector.register(stream, selectors.EVENT_READ)
        selector.register(relay, selectors.EVENT_READ)
        while time.monotonic() < deadline:
            has_ended = process.poll() is not None
            ready = {key.fd for key, _ in selector.select(0 if has_ended else _POLL_S)}
            if stream in ready:
                if not (chunk := os.read(stream, 2**16)):  # the launcher holds it open to the last
                    return process.wait()
                output.add(chunk)
            elif has_ended:
                break
            if relay.fileno() in ready:
                relay.serve()
    return process.poll()


def _written(folder: Path) -> set[tuple[Path, int]]:
    """Each file with the time of its last change, but for the frames that the host writes."""
    files = set()
    for parent, _, names in os.walk(folder):
        for path in (Path(parent, name) for name in names if not name.endswith(".jpg")):
            with suppress(OSError):
                files.add((path, path.lstat().st_mtime_ns))
    return files
