"""Doing two things at once, so that a failure of either ends both."""

import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future

_WAKE = signal.SIGURG  # ignored by default, so one that comes late does no harm


class _BackgroundFailed(BaseException):
    """Not an Exception, so that no retry in the foreground swallows it."""


def overlap(background: Callable[[threading.Event], None], foreground: Callable[[], None]) -> None:
    """Run `background` in a thread and `foreground` in this one, and return when both have ended.

    An error in the foreground, or Ctrl-C, sets the background's event and does not wait for it. An
    error in the background interrupts the foreground as Ctrl-C would, so that it cleans up. Only
    the main thread can be interrupted: in any other the error waits for the foreground to return.
    """
    caller, abandoned = threading.current_thread(), threading.Event()
    can_interrupt = caller is threading.main_thread()
    outcome: Future[None] = Future()

    def work() -> None:
        try:
            background(abandoned)
            outcome.set_result(None)
        except BaseException as error:
            outcome.set_exception(error)
            if can_interrupt and caller.ident and not abandoned.is_set():
                signal.pthread_kill(caller.ident, _WAKE)

    def interrupt(*_: object) -> None:
        if outcome.done() and outcome.exception() and not abandoned.is_set():
            abandoned.set()
            raise _BackgroundFailed

    thread = threading.Thread(target=work, name="evaluation", daemon=True)
    previous = signal.signal(_WAKE, interrupt) if can_interrupt else None
    try:
        thread.start()
        foreground()
        thread.join()
        abandoned.set()
    except _BackgroundFailed:
        pass
    finally:
        abandoned.set()
        if can_interrupt:
            signal.signal(_WAKE, previous or signal.SIG_DFL)
    outcome.result()
