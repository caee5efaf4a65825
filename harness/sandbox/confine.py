"""Confinement on Linux: Landlock hides every file, and seccomp refuses all system calls but a few."""

import errno
from collections.abc import Callable
from contextlib import suppress

# Enough to compute and to talk on the one socket that is already open. Without `close`, the end of
# that socket always means the end of the process.
_TO_COMPUTE = """
    read write recvfrom sendto brk mmap munmap mremap mprotect madvise futex getpid gettid getrandom
    clock_gettime gettimeofday rt_sigreturn rt_sigprocmask exit exit_group restart_syscall
"""
_TO_FORK = """
    recvmsg clone close fcntl ioctl getsockname getsockopt set_robust_list prlimit64 setrlimit prctl seccomp
"""


def confine() -> tuple[bool, Callable[[], None]]:
    """Confine this process for good.

    Returns whether seccomp is in force, and a function that each fork calls to give up forking too.
    """
    try:
        import landlock
        import pyseccomp
    except (ImportError, RuntimeError):  # not Linux, or no libseccomp
        return False, lambda: None

    def allowing(calls: str) -> Callable[[], None]:
        rules = pyseccomp.SyscallFilter(pyseccomp.ERRNO(errno.EPERM))
        for call in calls.split():
            rules.add_rule(pyseccomp.ALLOW, call)
        load: Callable[[], None] = rules.load
        return load

    confine_parent, confine_fork = allowing(_TO_COMPUTE + _TO_FORK), allowing(_TO_COMPUTE)
    with suppress(landlock.LandlockError):  # older kernels; seccomp alone refuses to open files too
        landlock.Ruleset().apply()
    try:
        confine_parent()
    except OSError:
        return False, lambda: None
    return True, confine_fork
