"""The progress display, on stderr: a line for each candidate and, in a terminal, a live status below."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from statistics import fmean
from typing import TYPE_CHECKING, Self

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from toolkit.progress import Progress
from toolkit.terminal.text import duration, plain

if TYPE_CHECKING:
    from stages.protocols import Status
    from stages.records import Candidate

_LOGGERS = [logging.getLogger(name) for name in ("toolkit", "stages", "harness")]


class _Warnings(logging.Handler):
    def __init__(self, show: Callable[[str], None]) -> None:
        super().__init__()
        self._show = show

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # the terminal is gone
            self._show(record.getMessage())


class LiveProgress(Progress):
    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._activity, self._names, self._champion = "starting", "", ""
        self._done = self._total = self._expected = 0
        self._started = self._last_answer = time.monotonic()
        self._answers, self._answering_s = 0, 0.0
        self._asked: list[int] = []  # by each evolved candidate; stopped ones need fewer than expected
        self._cold = True  # the seeds pay for the frames and captions that later candidates find cached
        self._live = Live(console=self._console, transient=True, get_renderable=self._render)
        self._warnings = _Warnings(self._line)  # they can hold a user's or a server's text too

    def __enter__(self) -> Self:
        for logger in _LOGGERS:
            logger.addHandler(self._warnings)
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        for logger in _LOGGERS:
            logger.removeHandler(self._warnings)
        self._live.stop()

    def doing(self, activity: str) -> None:
        self._begin(activity, "")
        self._champion = ""
        if not self._console.is_terminal:
            self._line(activity)

    def resumed(self, seconds: float) -> None:
        self._started -= seconds

    def started(self, run_id: str) -> None:
        self._line(f"Search {run_id}. `vh-toolkit ui` in this folder shows it as it runs.")

    def round(self, status: "Status") -> None:
        self._begin(" ".join(filter(None, [status.stage, status.axis])), ", ".join(status.names))
        if self._cold != (status.stage == "seed"):
            self._cold, self._answers, self._answering_s = False, 0, 0
        if best := status.champion:
            self._champion = f"{best.name}: {best.score:.1f}% at {best.usage.frames:.1f} frames"
        if not self._console.is_terminal:
            self._line(f"-- {self._activity}; champion {self._champion or 'none yet'}; {self._times()}")

    def expect(self, answers: int) -> None:
        self._expected = round(answers * fmean(self._asked) / max(self._asked)) if self._asked else answers

    def answered(self, done: int, total: int) -> None:
        now = time.monotonic()
        self._answering_s += now - self._last_answer
        self._answers += 1
        self._expected -= 1
        self._done, self._total, self._last_answer = done, total, now

    def recorded(self, candidate: "Candidate") -> None:
        if candidate.verdict:
            self._asked.append(len(candidate.scores))
        if candidate.failed:
            outcome = f"failed: {candidate.evaluation.failure}"
        elif candidate.stopped and candidate.verdict:
            outcome = f"stopped after {len(candidate.scores)} questions, at {candidate.verdict.gain_pp:+.1f}"
        else:
            outcome = f"{candidate.score:5.1f}% {candidate.usage.frames:6.1f} frames"
            outcome += f" {candidate.verdict.gain_pp:+6.1f}" if candidate.verdict else ""
            outcome += " off axis" if candidate.off_axis else ""
        self._line(f"{candidate.stage:8}{candidate.name:40} {outcome}")

    def _begin(self, activity: str, names: str) -> None:
        self._activity, self._names, self._done, self._total = activity, names, 0, 0
        self._last_answer = time.monotonic()

    def _line(self, text: str) -> None:
        self._console.print(plain(text), soft_wrap=True)

    def _times(self) -> str:
        elapsed = f"{duration(time.monotonic() - self._started)} so far"
        if self._answers < 10 or self._expected <= 0:
            return elapsed
        left = duration(self._expected * self._answering_s / self._answers)
        return f"{elapsed}, {'at most' if self._cold else 'about'} {left} left"

    def _render(self) -> Group:
        bar = Table.grid(padding=(0, 1))
        count = f"{self._done}/{self._total} answers" if self._total else ""
        bar.add_row(ProgressBar(self._total or None, self._done, width=30), count)
        rows = Table.grid(padding=(0, 2))
        rows.add_column(style="dim", no_wrap=True)
        fields = {
            "stage": self._activity,
            "candidates": self._names,
            "champion": self._champion,
            "time": self._times(),
        }
        for label, value in fields.items():
            if value:
                rows.add_row(label, Text(value))
        return Group("", rows, bar)
