"""Confinement on Linux: Landlock hides every file, and seccomp refuses all system calls but a few."""

import ctypes
import errno
import os
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import Any

# Enough to compute and to talk on the one socket that is already open. Without `close`, the end of
# that socket always means the end of the process.
_TO_COMPUTE = """
    read write recvfrom sendto brk mmap munmap mremap mprotect madvise futex getpid gettid getrandom
    clock_gettime gettimeofday rt_sigreturn rt_sigprocmask exit exit_group restart_syscall
"""
_TO_FORK = """
    recvmsg clone close fcntl ioctl getsockname getsockopt set_robust_list prlimit64 setrlimit prctl seccomp
"""
_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, _INSTRUCTION_BYTES = 22, 2, 8


def confine() -> tuple[bool, Callable[[], None]]:
    """Confine this process for good.

    Returns whether seccomp is in force, and a function that each fork calls to give up forking too.
    """
    try:
        import landlock
        import pyseccomp
    except (ImportError, RuntimeError):  # not Linux, or no libseccomp
        return False, lambda: None

    def allowing(calls: str) -> Any:
        rules = pyseccomp.SyscallFilter(pyseccomp.ERRNO(errno.EPERM))
        for call in calls.split():
            rules.add_rule(pyseccomp.ALLOW, call)
        return rules

    confine_parent, confine_fork = allowing(_TO_COMPUTE + _TO_FORK).load, _compiled(allowing(_TO_COMPUTE))
    # Without Landlock, seccomp alone refuses to open files too. The library then raises ValueError if it
    # cannot read the kernel's release, such as 6.12.43+deb13.
    with suppress(landlock.LandlockError, ValueError):
        landlock.Ruleset().apply()
    try:
        confine_parent()
    except OSError:
        return False, lambda: None
    return True, confine_fork


def _compiled(rules: Any) -> Callable[[], None]:
    """A function that loads the filter. The library's own compiles it anew for each question."""
    with os.fdopen(os.memfd_create("filter"), "w+b") as file:
        rules.export_bpf(file)
        file.seek(0)
        code = file.read()
    program, prctl = ctypes.create_string_buffer(code), ctypes.CDLL(None, use_errno=True).prctl

    def load() -> None:
        sock_fprog = struct.pack("HP", len(code) // _INSTRUCTION_BYTES, ctypes.addressof(program))
        if prctl(_PR_SET_SECCOMP, ctypes.c_ulong(_SECCOMP_MODE_FILTER), sock_fprog):
            raise OSError(ctypes.get_errno(), "seccomp refused the filter")

    return load
