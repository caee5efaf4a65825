"""The host's side of the sandbox: it starts the confined parent and serves each fork's calls."""

import builtins
import logging
import os
import re
import signal
import socket
import struct
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from cachetools import LRUCache

from harness.errors import InfrastructureError
from harness.machine import python_environment
from harness.sandbox.wire import Channel

logger = logging.getLogger(__name__)

BOOTSTRAP = """
import sys
sys.path += sys.argv[4:]
from harness.sandbox.child import serve
serve(*map(int, sys.argv[1:4]))
"""
MAX_CTX_CALLS = 20_000  # the child's CPU limit does not count the host's work on its behalf
_SILENCE_PER_CPU_S = 30  # a blocked fork uses no CPU time; a busy machine must not look like one
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")  # in an object's repr; it differs from run to run

Serve = Callable[[str, dict[str, Any]], object]


class HarnessError(Exception):
    """Harness code failed. `kind` is free of content; the text may quote the question."""

    def __init__(self, kind: str, text: str = "") -> None:
        super().__init__(f"{kind}: {text}" if text else kind)
        self.kind = kind


class ForkLostError(HarnessError):
    """The fork ended without a word, by its own doing or another's."""


class RefusalError(HarnessError):
    """One of its calls can never be served, which may be the question's fault and not the harness's."""


class BadCallError(Exception):
    """A primitive was called with wrong arguments. The harness sees a ValueError."""


class Sandbox:
    """Runs harness source, each question in a fresh fork of one confined process. Thread-safe."""

    def __init__(self, cpu_s: int, memory_mb: int) -> None:
        self._cpu_s = cpu_s
        self._silence = struct.pack("ll", cpu_s * _SILENCE_PER_CPU_S, 0)
        self._lock = threading.Lock()
        self._codes: LRUCache[str, str | None] = LRUCache(64)  # compiled by a fork; never loaded here
        self._control, theirs = socket.socketpair()
        paths = [str(Path(__file__).parents[2]), *filter(None, sys.path)]
        arguments = [str(theirs.fileno()), str(cpu_s), str(memory_mb), *paths]
        with theirs:
            self._parent = subprocess.Popen(
                # -I would do what -P and -S do here, but it also ignores the fixed hash seed, without
                # which the order of a set, and so a harness's answer, could change from run to run.
                [sys.executable, "-P", "-S", "-c", BOOTSTRAP, *arguments],
                env={**python_environment(), "PYTHONHASHSEED": "0"},
                cwd="/",
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                process_group=0,
            )
        assert self._parent.stderr
        with self._parent.stderr as errors:
            try:
                self.confined: bool = Channel.of(self._control).receive()
            except EOFError:
                lines = errors.read().decode(errors="replace").strip().splitlines()
                self.close()
                cause = next((line for line in reversed(lines) if "rror" in line), "\n".join(lines[-3:]))
                raise InfrastructureError(
                    f"The sandbox process did not start under {sys.executable}: "
                    f"{cause or f'it ended with status {self._parent.returncode}'}. Of your variables "
                    "it gets only LD_LIBRARY_PATH and PYTHONHOME, so use a Python that needs no others."
                ) from None
        if not self.confined:
            logger.warning("Harness code is not confined: that needs Linux with libseccomp.")

    def run(self, source: str, context: Mapping[str, object], serve: Serve) -> str:
        """Return what the harness answers, passing its `ctx` calls to `serve`. Raises HarnessError."""
        ours, theirs = socket.socketpair()
        with ours:
            # The kernel's own timeouts. Python's would add a system call to each read and write.
            for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
                ours.setsockopt(socket.SOL_SOCKET, option, self._silence)
            channel = Channel.of(ours)
            try:
                with theirs, self._lock:
                    socket.send_fds(self._control, [b"?"], [theirs.fileno()])
                pid = channel.receive()
            except (OSError, EOFError) as error:
                raise InfrastructureError("The sandbox process has ended; is memory short?") from error
            message = self._begin(channel, pid, source, context)
            for _ in range(MAX_CTX_CALLS):
                match message:
                    case {"answer": str(answer)}:
                        return answer
                    case {"crash": str(name), "line": int(line), "text": str(text)}:
                        text = _ADDRESS.sub("", text.encode(errors="replace").decode())
                        raise HarnessError(_crash_kind(name, line, source), text)
                    case {"call": str(name), "arguments": dict(arguments)}:
                        message = self._exchange(channel, pid, _reply(serve, name, arguments))
                    case {"out_of_time": True}:
                        raise _killed(pid, f"it used over {self._cpu_s} s of CPU time")
                    case _:
                        raise _killed(pid, "it sent something that is no ctx call")
            raise _killed(pid, f"it made over {MAX_CTX_CALLS:,} ctx calls")

    def close(self) -> None:
        """End the parent and every fork."""
        with suppress(ProcessLookupError):
            os.killpg(self._parent.pid, signal.SIGKILL)
        self._parent.wait()
        self._control.close()

    def _begin(self, channel: Channel, pid: int, source: str, context: Mapping[str, object]) -> object:
        """The harness's first message. Code is taken only from a fork in which no harness has run yet."""
        with self._lock:
            code = self._codes.get(source)
        if code:
            return self._exchange(channel, pid, {"code": code, "context": context})
        match message := self._exchange(channel, pid, {"source": source, "context": context}):
            case {"code": str() | None as code}:
                with self._lock:
                    self._codes[source] = code
                return self._exchange(channel, pid, None)
        return message

    def _exchange(self, channel: Channel, pid: int, message: object) -> object:
        try:
            channel.send(message)
            return channel.receive()
        except (BlockingIOError, TimeoutError):
            raise _killed(pid, "it hung") from None
        except (EOFError, OSError):
            raise ForkLostError(f"it exited, or used over {self._cpu_s} s of CPU time") from None
        except (ValueError, RecursionError):
            raise _killed(pid, "it sent a message that is too long or is not JSON") from None


def _killed(pid: int, kind: str) -> HarnessError:
    """End a fork that would go on by itself."""
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
    return HarnessError(kind)


def _reply(serve: Serve, name: str, arguments: dict[str, Any]) -> dict[str, object]:
    try:
        return {"value": serve(name, arguments)}
    except BadCallError as error:
        return {"error": str(error)}


def _crash_kind(name: str, line: int, source: str) -> str:
    # A harness can name an exception class after the question, so only Python's own names pass.
    known = getattr(builtins, name, None)
    kind = name if isinstance(known, type) and issubclass(known, BaseException) else "Exception"
    return f"{kind} at line {line}" if 0 < line <= source.count("\n") + 1 else kind
