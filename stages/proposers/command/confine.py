"""The rules that confine an agent on Linux. The host builds them, and the launcher puts them in force."""

import errno
import os
import socket
import stat
import struct
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from stages.proposers.command.launcher import libc
from stages.proposers.command.reach import Reach

# From linux/landlock.h. The `landlock` package knows neither ports nor signals.
_CREATE_RULESET, _ADD_RULE = 444, 445
_PATH_RULE, _PORT_RULE = 1, 2
_EXECUTE, _WRITE, _READ, _LIST, _TRUNCATE = 1 << 0, 1 << 1, 1 << 2, 1 << 3, 1 << 14
_ALL = (1 << 15) - 1
_ON_FILES = _EXECUTE | _WRITE | _READ | _TRUNCATE
_CONNECT_TCP, _SEND_UDP = 1 << 1, 1 << 3
_SCOPE_SIGNALS = 1 << 1
_PORTS_ABI, _SIGNALS_ABI, _UDP_ABI = 4, 6, 10

_DNS_PORT = 53
_FAST_OPEN = 0x20000000  # MSG_FASTOPEN
# io_uring makes sockets unseen by seccomp; the others open the user's keyrings and shared memory.
_REFUSED_CALLS = "io_uring_setup listen add_key keyctl request_key shmat msgrcv msgsnd"


def obstacle() -> str | None:
    """Why an agent cannot be confined here, if it cannot."""
    if sys.platform != "linux":
        return "that needs Linux"
    if landlock_abi() < _PORTS_ABI:
        return "that needs Linux 6.7 or later, with Landlock enabled"
    try:
        import pyseccomp  # noqa: F401
    except (ImportError, RuntimeError):
        return "that needs libseccomp"
    return None


def landlock_abi() -> int:
    """The version of Landlock in this Linux kernel, or 0."""
    try:
        return libc("syscall", _CREATE_RULESET, 0, 0, 1)
    except OSError:
        return 0


@contextmanager
def ruleset(reach: Reach, writable: Iterable[Path], ports: Iterable[int]) -> Iterator[int]:
    """The descriptor of a Landlock ruleset that refuses every other file and port."""
    abi = landlock_abi()
    udp = _SEND_UDP if abi >= _UDP_ABI else 0
    handled = struct.pack("QQQ", _ALL, _CONNECT_TCP | udp, _SCOPE_SIGNALS if abi >= _SIGNALS_ABI else 0)
    rules = libc("syscall", _CREATE_RULESET, handled, len(handled), 0)
    try:
        for paths, rights in (
            (reach.readable, _READ | _LIST | _EXECUTE),
            (reach.listable, _LIST),
            (writable, _ALL),
        ):
            for path in paths:
                _allow_path(rules, path, rights)
        for port in ports:
            libc("syscall", _ADD_RULE, rules, _PORT_RULE, struct.pack("QQ", _CONNECT_TCP | udp, port), 0)
        if udp:
            libc("syscall", _ADD_RULE, rules, _PORT_RULE, struct.pack("QQ", udp, _DNS_PORT), 0)
        yield rules
    finally:
        os.close(rules)


def call_filter() -> bytes:
    """A seccomp program that closes the ways round Landlock's rules for ports."""
    import pyseccomp
    from pyseccomp import EQ, GT, MASKED_EQ, Arg

    rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)

    def refuse(call: str, *conditions: object) -> None:
        rules.add_rule(pyseccomp.ERRNO(errno.EACCES), call, *conditions)

    def only(position: int, *values: int) -> None:
        refuse("socket", Arg(position, GT, max(values)))
        for value in set(range(max(values))) - set(values):
            refuse("socket", Arg(position, EQ, value))

    # No Unix sockets: Docker, D-Bus and databases listen on them. The resolver asks netlink for addresses.
    only(0, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK)
    # Landlock does not take MPTCP, SCTP or DCCP for TCP, though the first reaches any TCP server.
    only(2, 0, socket.IPPROTO_TCP, socket.IPPROTO_UDP)
    for kind in range(socket.SOCK_RAW + 1, 16):
        refuse("socket", Arg(1, MASKED_EQ, 15, kind))
    for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):  # such a pair can be pointed at another socket
        refuse("socketpair", Arg(1, MASKED_EQ, 15, kind))
    for call, flags in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):  # connecting without `connect`
        refuse(call, Arg(flags, MASKED_EQ, _FAST_OPEN, _FAST_OPEN))
    for call in _REFUSED_CALLS.split():
        refuse(call)
    with tempfile.TemporaryFile() as file:
        rules.export_bpf(file)
        file.seek(0)
        return file.read()


def _allow_path(rules: int, path: Path, rights: int) -> None:
    try:
        target = os.open(path, os.O_PATH)
    except OSError:  # the agent could not open it either
        return
    try:
        if not stat.S_ISDIR(os.fstat(target).st_mode):
            rights &= _ON_FILES
        libc("syscall", _ADD_RULE, rules, _PATH_RULE, struct.pack("=Qi", rights, target), 0)
    finally:
        os.close(target)
