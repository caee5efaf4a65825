"""The few things that we ask of MLflow."""

import getpass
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
from mlflow.utils.file_utils import local_file_uri_to_path
from pydantic_core import from_json, to_jsonable_python

from harness.credentials import without_own_keys, without_secrets
from harness.errors import InfrastructureError, InputError
from toolkit.config.names import SHORT_RUN_ID
from toolkit.tracking.databases import sqlite_file
from toolkit.tracking.opening import artifact_fault, open_store, require_room, unopened

FORMAT_VERSION = 2  # of the runs, tags and artifacts that docs/tracking.md describes
SOURCE, TRACES, HELD_OUT = "candidate.py", "traces.json", "held_out.json"
COMPLETED, AUDIT = "completed.json", "audit.json"
QUESTIONS, SUMMARY, MANIFEST, CHANGED = "questions.json", "summary.json", "basis.json", "changed.json"

_EXPERIMENT = "vh-toolkit"
_TABLES = "mlflow.loggedArtifacts"
_USER = "mlflow.user"
_MAX_VALUE_CHARS = 5000

Row = dict[str, Any]


class Tracker:
    """MLflow's own defaults hold: ./mlflow.db and ./mlruns, or MLFLOW_TRACKING_URI."""

    def __init__(self, *, create: bool) -> None:
        uri = mlflow.get_tracking_uri()
        self.database = sqlite_file(uri)
        self.is_local = self.database is not None
        self._artifact_uris: dict[str, str] = {}
        self._client, self.opened_uri = open_store(uri, writing=create)
        self._experiment_id = None
        if create:
            try:
                self._experiment_id = self._experiment()
                location = self._client.get_experiment(self._experiment_id).artifact_location
            except (MlflowException, OSError) as error:
                raise unopened(error) from None
            require_room(self._trusted(location))

    @staticmethod
    def uri() -> str:
        return str(mlflow.get_tracking_uri())

    @staticmethod
    def local_paths() -> list[Path]:
        """Where on this machine tracked runs lie, unless an experiment names another folder."""
        return [path.absolute() for path in (sqlite_file(mlflow.get_tracking_uri()), Path("mlruns")) if path]

    def start(self, name: str, tags: Mapping[str, str | None], parent: str | None = None) -> str:
        tags = {**tags, **({"mlflow.parentRunId": parent} if parent else _own_tags())}
        run = self._client.create_run(self._experiment_id, run_name=name, tags=_texts(tags))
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
        if run_id in self._artifact_uris:  # it was there before, so another may have made it
            self._location(run_id)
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
                raise InfrastructureError(without_secrets(f"The tracking store failed: {error}")) from None
            raise _no_run(run_id) from None
        if "vh.kind" not in run.data.tags:
            raise InputError(f"Run {run_id} was not made by vh-toolkit. Give the id that `evolve` printed.")
        if run.data.tags.get("vh.format", "0") not in map(str, range(FORMAT_VERSION + 1)):
            raise InputError(f"Run {run_id} was made by a later release of vh-toolkit. Upgrade to read it.")
        self._artifact_uris[run_id] = run.info.artifact_uri
        return run

    def other_author(self, run_id: str) -> str | None:
        """Who made a run, if that is not this user: the database's owner, or else as the run says."""
        if self.database and (owner := self.database.stat().st_uid) != os.geteuid():
            with suppress(KeyError):
                return self.database.owner()
            return str(owner)
        author = self.search_of(self.run(run_id)).data.tags.get(_USER)
        return None if author == _user() else author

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
        where = self._location(run_id)
        try:
            return [file.path for file in self._client.list_artifacts(run_id, folder)]
        except ImportError as error:
            raise artifact_fault(where, error) from None

    def text(self, run_id: str, name: str) -> str:
        where = self._location(run_id)
        try:
            # MLflow would copy the file first, which takes ten times as long.
            if where.startswith("file:") or ":" not in where.partition("/")[0]:
                file = Path(local_file_uri_to_path(where), name)
                # A link could bring any file of the reader's into a report or an exported harness.
                if file.is_symlink() or not file.is_file():
                    raise FileNotFoundError(file)
                return file.read_text(encoding="utf-8")
            with tempfile.TemporaryDirectory() as folder:
                return Path(self._client.download_artifacts(run_id, name, folder)).read_text(encoding="utf-8")
        except ImportError as error:
            raise artifact_fault(where, error) from None
        except PermissionError:
            raise InputError(f"You may not read {name} in {where}. Ask its owner for the right.") from None
        except (MlflowException, OSError, UnicodeDecodeError):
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

    def _location(self, run_id: str) -> str:
        """Of a run's artifacts. MLflow gives each run a folder of its own, so any other was put there."""
        if run_id not in self._artifact_uris:
            run_id = self.run(run_id).info.run_id
        where = self._artifact_uris[run_id]
        if not (run_id.isalnum() and where.partition("?")[0].endswith(f"/{run_id}/artifacts")):
            raise InputError(
                f"Run {run_id} names {where!r} for its artifacts, which is not a folder of its own."
            )
        return self._trusted(where)

    def _trusted(self, location: str) -> str:
        """MLflow would send MLFLOW_TRACKING_TOKEN, or a password, to whichever server a database names."""
        if self.is_local and location.lower().startswith(("http", "mlflow-artifacts:")):
            raise InputError(
                f"{self.database} keeps its artifacts on the server {without_secrets(location)!r}, and a "
                "file may not choose who gets your token. Set MLFLOW_TRACKING_URI to that server."
            )
        return location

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
            try:
                # The UI then treats it as training runs, not as traces of an application.
                tags = {"mlflow.experimentKind": "custom_model_development"}
                return str(self._client.create_experiment(name, tags=tags))
            except MlflowException:
                if (experiment := self._client.get_experiment_by_name(name)) is None:
                    raise  # or else another process was first
        if experiment.lifecycle_stage != "active":
            raise InputError(
                f"The MLflow experiment {name!r} is deleted. Restore it, or set MLFLOW_EXPERIMENT_NAME."
            )
        return str(experiment.experiment_id)


def storable(text: str) -> str:
    """A server may repeat a key, or send half a surrogate pair in JSON, which UTF-8 cannot hold."""
    return without_own_keys(text).encode(errors="replace").decode()


def _own_tags() -> dict[str, str]:
    return {"vh.format": str(FORMAT_VERSION), _USER: _user()}


def _user() -> str:
    with suppress(KeyError, OSError):  # in a container a user may have no name
        return getpass.getuser()
    return str(os.geteuid())


def _no_run(name: str) -> InputError:
    return InputError(
        f"There is no run {name!r} in the tracking store. `vh-toolkit runs` lists the searches."
    )


def _texts(values: Mapping[str, object]) -> dict[str, str]:
    return {
        key: storable(str(value))[:_MAX_VALUE_CHARS].replace("\0", "?")  # PostgreSQL takes no NUL
        for key, value in values.items()
        if value is not None
    }
