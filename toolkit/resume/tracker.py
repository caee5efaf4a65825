"""Tracking a search that may have been here before."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache

from harness.errors import InputError
from toolkit.resume.journal import DivergedError, Journal
from toolkit.tracking.store import Row, Tracker


class ResumingTracker(Tracker):
    """Gives a resumed search its own runs again, and leaves the record as if it had never stopped.

    What comes before the journal's last step is written already. What follows that step may be half
    written, so it is written again: tags and artifacts replace themselves, and metrics are not repeated.
    """

    def __init__(self, journal: Journal, search_id: str) -> None:
        super().__init__(create=False)
        search = self.run(search_id)
        self._experiment_id = search.info.experiment_id
        self._journal = journal
        self._unclaimed: dict[tuple[str | None, str], list[str]] = defaultdict(list)
        self._statuses: dict[str, str] = {}  # of the runs that were there
        runs = self.descendants(search)
        if sum(run.data.tags["vh.kind"] == "candidate" for run in runs) > journal.count("candidate"):
            raise DivergedError(
                "The search has gone further than its journal here, which must be an earlier copy. "
                "Resume it in the folder that it last ran in, or move the journal from there."
            )
        for run in [search, *runs]:
            self._unclaimed[run.data.tags.get("mlflow.parentRunId"), run.info.run_name].append(
                run.info.run_id
            )
            self._statuses[run.info.run_id] = run.info.status
        self._history = cache(self._points)

    def start(self, name: str, tags: Mapping[str, str | None], parent: str | None = None) -> str:
        if found := self._unclaimed[parent, name]:
            return found.pop(0)
        if self._journal.replaying:
            raise InputError(
                f"The search's run {name!r} is not in MLflow. If it was renamed, name it so again."
            )
        return super().start(name, tags, parent)

    @contextmanager
    def running(self, run_id: str) -> Iterator[str]:
        if self._statuses.get(run_id) in ("KILLED", "FAILED"):
            self._client.update_run(run_id, "RUNNING")
            self._statuses[run_id] = "RUNNING"
        with super().running(run_id):
            yield run_id

    def end(self, run_id: str, status: str = "FINISHED") -> None:
        if self._statuses.get(run_id) not in ("FINISHED", status):
            super().end(run_id, status)

    def log(
        self,
        run_id: str,
        *,
        metrics: Mapping[str, float | None] | None = None,
        params: Mapping[str, object] | None = None,
        tags: Mapping[str, str | None] | None = None,
        step: int = 0,
    ) -> None:
        if not self._journal.replaying:
            given = (metrics or {}).items()
            new = {key: value for key, value in given if (step, value) not in self._history(run_id, key)}
            super().log(run_id, metrics=new, params=params, tags=tags, step=step)

    def log_text(self, run_id: str, name: str, text: str) -> None:
        if not self._journal.replaying:
            super().log_text(run_id, name, text)

    def log_table(self, run_id: str, name: str, rows: Sequence[Row]) -> None:
        if not self._journal.replaying:
            super().log_table(run_id, name, rows)

    def _points(self, run_id: str, metric: str) -> set[tuple[int, float]]:
        if run_id not in self._statuses:
            return set()
        return {(point.step, point.value) for point in self._client.get_metric_history(run_id, metric)}
