"""Ending a command on Ctrl-C, SIGTERM or SIGHUP."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

EXIT_CODE = 130

_GRACE_S = 15  # to write what is finished; after it, whatever holds the command up is not waited for


@contextmanager
def stoppable() -> Iterator[threading.Event]:
    """The first signal sets the event and raises KeyboardInterrupt, so that everything is closed.

    Later ones are ignored: `timeout` and a closing terminal send two, and the second would cut that short.
    """
    stopped = threading.Event()
    deadline = threading.Timer(_GRACE_S, os._exit, [EXIT_CODE])
    deadline.daemon = True

    def stop(*_: object) -> None:
        if not stopped.is_set():
            stopped.set()
            deadline.start()
            raise KeyboardInterrupt

    with ExitStack() as stack:
        stack.callback(deadline.cancel)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            is_ignored = signal.getsignal(number) == signal.SIG_IGN  # as under nohup
            if threading.current_thread() is threading.main_thread() and not is_ignored:
                stack.callback(signal.signal, number, signal.signal(number, stop))
        yield stopped
