"""The confined side: a parent that waits for connections, and a fresh fork of it for each question."""

import binascii
import ctypes
import gc
import importlib
import marshal
import os
import random
import resource
import signal
import socket
import sys
import traceback
import types
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from harness.answers.spans import span_text
from harness.base import Harness
from harness.context import Context
from harness.sandbox.confine import confine
from harness.sandbox.wire import ALLOWED_MODULES, MAX_MESSAGE_BYTES, Channel

_FILENAME = "candidate.py"


def serve(control_fd: int, cpu_s: int, memory_mb: int) -> None:
    """Fork for each socket that the host sends, until the host goes away."""
    control = socket.socket(fileno=control_fd)
    os.environ.clear()  # what Python needed to start
    # Nothing can be read from disk later. The last two are imported lazily by the allowed modules.
    for name in (*ALLOWED_MODULES, "unicodedata", "array"):
        importlib.import_module(name)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel reaps the forks
    signal.signal(signal.SIGXCPU, lambda *_: _give_up(channel))  # a fork may set no handler of its own
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError):  # if many forks together fill the machine, Linux ends the largest of them first
        Path("/proc/self/oom_score_adj").write_text("1000")
    # os.fork also resets the state of threads, of which there are none here, at a tenth of a question's cost.
    fork = ctypes.PyDLL(None).fork
    confined, confine_fork = confine()
    sys.stderr = sys.stdout  # which is discarded; the host reads errors only until it has this message
    Channel.of(control).send(confined)
    random.seed(0)  # every fork starts from this state
    # These fill the heap's gaps, so that a fork's new objects lie together and fewer pages are copied.
    _filling = [bytes(size) for size in range(2, 480, 16) for _ in range(40_000 // (size + 33))]
    gc.freeze()
    while descriptors := socket.recv_fds(control, 1, 1)[1]:
        if fork() == 0:
            try:
                os.close(control_fd)
                # Every page that a fork touches is copied, and a socket or file object would touch many.
                channel = Channel(partial(os.read, descriptors[0]), partial(os.write, descriptors[0]))
                _run_fork(channel, confine_fork, cpu_s, memory_mb)
            finally:
                os._exit(0)
        os.close(descriptors[0])


def _give_up(channel: Channel) -> None:
    """A fork that ended without a word would be given the same time again."""
    try:
        channel.send({"out_of_time": True})
    finally:
        os._exit(0)


def _run_fork(channel: Channel, confine_fork: Callable[[], None], cpu_s: int, memory_mb: int) -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (cpu_s, cpu_s + 1))  # the second is for code that takes no signal
    with suppress(ValueError):  # macOS has no limit on address space
        resource.setrlimit(resource.RLIMIT_AS, (memory_mb * 2**20,) * 2)
    confine_fork()
    channel.send(os.getpid())
    job = channel.receive()

    def call(name: str, **arguments: object) -> Any:
        channel.send({"call": name, "arguments": arguments})
        reply = channel.receive()
        if "error" in reply:
            raise ValueError(reply["error"])
        return reply["value"]

    try:
        ctx = Context(call, **job["context"])
        answer = _instance(_code(job, channel)).answer(ctx)
        if isinstance(answer, tuple | list) and len(answer) == 2 and ctx.kind == "grounding":
            answer = span_text(answer)
        if isinstance(answer, int | float) and ctx.kind == "open":
            answer = str(answer)
        if not isinstance(answer, str | None):
            raise TypeError(
                f"answer() returned {type(answer).__name__}; it must return a letter, text or a span"
            )
        channel.send({"answer": answer or ""})
    except BaseException as error:
        frames = traceback.walk_tb(error.__traceback__)
        lines = [line for frame, line in frames if frame.f_code.co_filename == _FILENAME]
        channel.send(
            {"crash": type(error).__name__, "line": lines[-1] if lines else 0, "text": str(error)[:500]}
        )


def _code(job: dict[str, Any], channel: Channel) -> types.CodeType:
    """Compiling costs more than forking, so a source's first fork hands back its code before it runs any."""
    if "code" in job:
        known: types.CodeType = marshal.loads(binascii.a2b_base64(job["code"]))
        return known
    code = _compile(job["source"])
    text = binascii.b2a_base64(marshal.dumps(code)).decode()
    channel.send({"code": text if len(text) < MAX_MESSAGE_BYTES // 2 else None})
    channel.receive()
    return code


def load(source: str) -> Harness:
    """Execute harness source in this process, and return an instance of its class."""
    return _instance(_compile(source))


def _compile(source: str) -> types.CodeType:
    return compile(source, _FILENAME, "exec", dont_inherit=True)


def _instance(code: types.CodeType) -> Harness:
    module = sys.modules["candidate"] = types.ModuleType("candidate")
    exec(code, vars(module))
    (subclass,) = (item for item in Harness.__subclasses__() if item in vars(module).values())
    return subclass()
