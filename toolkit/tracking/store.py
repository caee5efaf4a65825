"""The few things that we ask of MLflow."""

import json
import os
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import mlflow
from mlflow.entities import Metric, Param, RunTag, ViewType
from mlflow.exceptions import MlflowException
from pydantic_core import from_json, to_jsonable_python

from harness.errors import InfrastructureError, InputError
from toolkit.harnesses import SHORT_RUN_ID
from toolkit.tracking.databases import created, sqlite_file
from toolkit.tracking.moved import follow_folder

FORMAT_VERSION = 2  # of the runs, tags and artifacts that docs/tracking.md describes
SOURCE, TRACES, HELD_OUT = "candidate.py", "traces.json", "held_out.json"
COMPLETED, AUDIT = "completed.json", "audit.json"
QUESTIONS, SUMMARY, BASIS, CHANGED = "questions.json", "summary.json", "basis.json", "changed.json"

_EXPERIMENT = "vh-toolkit"
_TABLES = "mlflow.loggedArtifacts"
_MAX_VALUE_CHARS = 5000

Row = dict[str, Any]


class Tracker:
    """MLflow's own defaults hold: ./mlflow.db and ./mlruns, or MLFLOW_TRACKING_URI."""

    def __init__(self, *, create: bool) -> None:
        uri = mlflow.get_tracking_uri()
        self.database = database = sqlite_file(uri)
        self.is_local = database is not None
        self._artifact_uris: dict[str, str] = {}
        if database and not create and not database.exists():
            raise InputError(
                f"There is no tracking store at {database}. "
                "Run this in the folder that the search ran in, or set MLFLOW_TRACKING_URI."
            )
        try:
            with created(uri, lambda draft: mlflow.MlflowClient(draft).search_experiments()):
                self._client = mlflow.MlflowClient(uri)
                if database:
                    follow_folder(database)
                self._experiment_id = self._experiment() if create else None
        except (MlflowException, OSError) as error:
            raise InputError(
                f"The tracking store cannot be opened: {error}. Check MLFLOW_TRACKING_URI."
            ) from None

    @staticmethod
    def uri() -> str:
        return str(mlflow.get_tracking_uri())

    @staticmethod
    def local_paths() -> list[Path]:
        """Where on this machine tracked runs lie, unless an experiment names another folder."""
        return [path.absolute() for path in (sqlite_file(mlflow.get_tracking_uri()), Path("mlruns")) if path]

    def start(self, name: str, tags: Mapping[str, str | None], parent: str | None = None) -> str:
        run = self._client.create_run(
            self._experiment_id, run_name=name, tags=_texts({**tags, "mlflow.parentRunId": parent})
        )
        return str(run.info.run_id)

    def end(self, run_id: str, status: str = "FINISHED") -> None:
        self._client.set_terminated(run_id, status)

    @contextmanager
    def running(self, run_id: str) -> Iterator[str]:
        """End the run with the status that the block earns."""
        try:
            yield run_id
        except BaseException as error:
            with suppress(MlflowException):  # the store may be what failed
                self.end(run_id, "KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED")
            raise
        self.end(run_id)

    def log(
        self,
        run_id: str,
        *,
        metrics: Mapping[str, float | None] | None = None,
        params: Mapping[str, object] | None = None,
        tags: Mapping[str, str | None] | None = None,
        step: int = 0,
    ) -> None:
        """What is None is left out."""
        now = int(time.time() * 1000)
        self._client.log_batch(
            run_id,
            metrics=[
                Metric(key, value, now, step) for key, value in (metrics or {}).items() if value is not None
            ],
            params=[Param(*item) for item in _texts(params or {}).items()],
            tags=[RunTag(*item) for item in _texts(tags or {}).items()],
        )

    def log_text(self, run_id: str, name: str, text: str) -> None:
        self._client.log_text(run_id, storable(text), name)

    def log_json(self, run_id: str, name: str, content: object) -> None:
        self.log_text(run_id, name, json.dumps(to_jsonable_python(content), indent=2, ensure_ascii=False))

    def log_table(self, run_id: str, name: str, rows: Sequence[Row]) -> None:
        """In the form of MLflow's own `log_table`, which would append to a table that is there."""
        import pandas as pd  # slow to import, and only writing needs it

        self.log_text(run_id, name, pd.DataFrame(rows).to_json(orient="split", index=False))
        tables = json.loads(self._client.get_run(run_id).data.tags.get(_TABLES, "[]"))
        if (table := {"path": name, "type": "table"}) not in tables:
            self.log(run_id, tags={_TABLES: json.dumps([*tables, table])})

    def run(self, run_id: str) -> Any:
        """By its id, by four or more digits that only its id starts with, or `latest`: the newest search."""
        try:
            run_id = self._in_full(run_id) if SHORT_RUN_ID.fullmatch(run_id) else run_id
            run = self._client.get_run(run_id)
        except MlflowException as error:
            if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
                raise InfrastructureError(f"The tracking store failed: {error}") from None
            raise _no_run(run_id) from None
        if "vh.kind" not in run.data.tags:
            raise InputError(f"Run {run_id} was not made by vh-toolkit. Give the id that `evolve` printed.")
        if int(run.data.tags.get("vh.format", 0)) > FORMAT_VERSION:
            raise InputError(f"Run {run_id} was made by a later release of vh-toolkit. Upgrade to read it.")
        self._artifact_uris[run_id] = run.info.artifact_uri
        return run

    def search(self, run_id: str) -> Any:
        """The search that a run belongs to."""
        top = self.search_of(self.run(run_id))
        if top.data.tags["vh.kind"] != "search":
            raise InputError(
                f"Run {run_id} is an evaluation, not a search. Give the id that `evolve` printed."
            )
        return top

    def search_of(self, run: Any) -> Any:
        """The search that a run belongs to; the run itself if it is a search or stands alone."""
        return self.run(run.data.tags.get("vh.search", run.info.run_id))

    def descendants(self, search: Any) -> list[Any]:
        """Every run under a search, in the order they were made."""
        return self._search([search.info.experiment_id], f"tags.`vh.search` = '{search.info.run_id}'")

    def harnesses(self, search: Any) -> list[Any]:
        """A search's candidates and baselines that are wholly logged, in the order they were made."""
        runs = self.descendants(search)
        return [run for run in runs if "vh.status" in run.data.tags and run.info.status != "RUNNING"]

    def top_runs(self) -> list[Any]:
        """Every search and evaluation in the store, the oldest first."""
        return self._search_everywhere("tags.`vh.data` != ''")

    def searches(self) -> list[Any]:
        """Those that are not deleted, the newest first."""
        runs = self._search_everywhere("tags.`vh.kind` = 'search'")
        return [run for run in reversed(runs) if run.info.lifecycle_stage == "active"]

    def listing(self, run_id: str, folder: str | None = None) -> list[str]:
        """The paths of a run's artifacts in a folder."""
        return [file.path for file in self._client.list_artifacts(run_id, folder)]

    def text(self, run_id: str, name: str) -> str:
        where = self._artifact_uris.get(run_id) or self.run(run_id).info.artifact_uri
        try:
            if where.startswith("/"):  # MLflow would copy the file first, which takes ten times as long
                return Path(where, name).read_text(encoding="utf-8")
            with tempfile.TemporaryDirectory() as folder:
                return Path(self._client.download_artifacts(run_id, name, folder)).read_text(encoding="utf-8")
        except (MlflowException, OSError):
            raise InputError(f"Run {run_id} has no {name} in {where}. Restore its artifacts there.") from None

    def read_json(self, run_id: str, name: str) -> Any:
        try:
            return from_json(self.text(run_id, name))
        except ValueError:
            raise InputError(f"The artifact {name} of run {run_id} is damaged. Restore it.") from None

    def table(self, run_id: str, name: str) -> list[Row]:
        """MLflow's own reader guesses types, and would turn the id "007" into 7."""
        table = self.read_json(run_id, name)
        return [dict(zip(table["columns"], row, strict=True)) for row in table["data"]]

    def columns(self, run_id: str, name: str, *columns: str) -> list[list[Any]]:
        table = self.read_json(run_id, name)
        return [[row[place] for row in table["data"]] for place in map(table["columns"].index, columns)]

    def _in_full(self, short: str) -> str:
        query = f"attributes.run_id LIKE '{short}%' AND tags.`vh.kind` != ''"
        runs = self.searches()[:1] if short == "latest" else self._search_everywhere(query)
        if not runs:
            raise _no_run(short)
        if len(runs) > 1:
            ids = ", ".join(run.info.run_id for run in runs[:5])
            raise InputError(f"{len(runs)} run ids start with {short}: {ids}. Give more digits.")
        return str(runs[0].info.run_id)

    def _search_everywhere(self, query: str) -> list[Any]:
        experiments = [one.experiment_id for one in self._client.search_experiments(ViewType.ALL, 50_000)]
        return self._search(experiments, query)

    def _search(self, experiment_ids: list[str], query: str) -> list[Any]:
        """Deleted runs too: a search without one of its candidates would be another search."""
        runs, token = [], None
        while True:
            runs += (page := self._client.search_runs(experiment_ids, query, ViewType.ALL, page_token=token))
            if not (token := page.token):
                self._artifact_uris |= {run.info.run_id: run.info.artifact_uri for run in runs}
                return sorted(runs, key=lambda run: run.info.start_time)

    def _experiment(self) -> str:
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME", _EXPERIMENT)
        if (experiment := self._client.get_experiment_by_name(name)) is None:
            # The UI then treats it as training runs, not as traces of an application.
            return str(
                self._client.create_experiment(
                    name, tags={"mlflow.experimentKind": "custom_model_development"}
                )
            )
        if experiment.lifecycle_stage != "active":
            raise InputError(
                f"The MLflow experiment {name!r} is deleted. Restore it, or set MLFLOW_EXPERIMENT_NAME."
            )
        return str(experiment.experiment_id)


def storable(text: str) -> str:
    """JSON lets a server send half a surrogate pair, which UTF-8 cannot hold."""
    return text.encode(errors="replace").decode()


def _no_run(name: str) -> InputError:
    return InputError(
        f"There is no run {name!r} in the tracking store. `vh-toolkit runs` lists the searches."
    )


def _texts(values: Mapping[str, object]) -> dict[str, str]:
    return {
        key: storable(str(value)[:_MAX_VALUE_CHARS]).replace("\0", "?")  # PostgreSQL takes no NUL
        for key, value in values.items()
        if value is not None
    }
