"""A script that runs an agent confined, and leaves none of its processes behind.

Its argument is the descriptor of a socket to the host. One line of JSON there says what to run, and
the socket's end, by choice or by the host's death, says stop. It imports only the standard library.
"""

import ctypes
import json
import os
import select
import signal
import struct
import sys
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

_PRCTL_SECCOMP, _PRCTL_SUBREAPER, _PRCTL_NO_NEW_PRIVS = 22, 36, 38
_SECCOMP_FILTER = 2
_CAPABILITIES_V3 = 0x20080522
_LANDLOCK_RESTRICT_SELF = 446
_NOT_STARTED = 126


def main(lifeline: int) -> int:
    """Returns the agent's exit status, as a shell gives it."""
    os.set_inheritable(lifeline, False)
    with open(lifeline, closefd=False) as host:
        plan = json.loads(host.readline())
    if sys.platform == "linux":  # orphans become ours, so a daemon cannot slip away
        libc("prctl", _PRCTL_SUBREAPER, 1, 0, 0, 0)
    agent = os.fork()
    if agent == 0:
        _become_agent(plan["command"], plan["environment"], plan["ruleset"], bytes.fromhex(plan["filter"]))
    try:
        while not select.select([lifeline], [], [], 0.05)[0]:
            ended, status = os.waitpid(agent, os.WNOHANG)
            if ended:
                code = os.waitstatus_to_exitcode(status)
                return code if code >= 0 else 128 - code
        return 128 + signal.SIGKILL
    finally:
        _end_tree(agent)


def _become_agent(
    command: list[str], environment: dict[str, str], ruleset: int | None, call_filter: bytes
) -> NoReturn:
    try:
        os.setsid()
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        if ruleset is not None:
            _confine(ruleset, call_filter)
        os.execve(command[0], command, environment)
    except OSError as error:
        hint = "If it needs files outside its installation, list them in proposer.readable."
        print(f"{command[0]} did not start: {error.strerror}. {hint}", file=sys.stderr, flush=True)
    finally:
        os._exit(_NOT_STARTED)


def _confine(ruleset: int, call_filter: bytes) -> None:
    libc("prctl", _PRCTL_NO_NEW_PRIVS, 1, 0, 0, 0)
    # With its capabilities, root could read any process's environment and memory through /proc.
    libc("capset", struct.pack("Ii", _CAPABILITIES_V3, 0), bytes(24))
    libc("syscall", _LANDLOCK_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
    instructions = ctypes.create_string_buffer(call_filter)
    program = struct.pack("HP", len(call_filter) // 8, ctypes.addressof(instructions))
    libc("prctl", _PRCTL_SECCOMP, _SECCOMP_FILTER, program, 0, 0)


def _end_tree(agent: int) -> None:
    """Each child that ends hands its own children to this process, until there are none."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(agent, signal.SIGKILL)
    with suppress(ChildProcessError):
        while True:
            for child in _children():
                with suppress(ProcessLookupError):
                    os.kill(child, signal.SIGKILL)
            os.wait()


def _children() -> list[int]:
    children = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):  # it has just ended
            if int((process / "stat").read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                children.append(int(process.name))
    return children


def libc(name: str, *arguments: int | bytes) -> int:
    """Call a function of the C library. Raises OSError."""
    words = (ctypes.c_long(item) if isinstance(item, int) else item for item in arguments)
    result: int = getattr(ctypes.CDLL(None, use_errno=True), name)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1])))
