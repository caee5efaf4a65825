"""Reading a search back from MLflow, as far as it has got."""

import json
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, Literal, get_args

import numpy as np

from analysis.records import COST_METRIC, Control, HarnessRecord, Reuse, SearchRecord
from analysis.stats.intervals import Array
from harness.cache import content_key
from harness.errors import InputError
from harness.usage import FAMILIES
from stages.settings import SearchSettings
from toolkit.data.questions import Split
from toolkit.tracking.dropped import tracked_dropped
from toolkit.tracking.journals import state_of
from toolkit.tracking.sides import side_of, with_units
from toolkit.tracking.store import (
    AUDIT,
    COMPLETED,
    HELD_OUT,
    QUESTIONS,
    SOURCE,
    SUMMARY,
    TRACES,
    Tracker,
)

_DOWNLOADS = 8  # at once, from a server
_STATES: dict[str, Literal["running", "finished"]] = {"running": "running", "finished": "finished"}


class SearchReader:
    """Keeps what several searches need of the store."""

    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self._questions = cache(lambda run_id: tracker.table(run_id, QUESTIONS))
        self._top_runs = cache(tracker.top_runs)

    def search(self, run_id: str) -> SearchRecord:
        """The search that a run belongs to."""
        top = self._tracker.search(run_id)
        search_id, tags, params, metrics = top.info.run_id, top.data.tags, top.data.params, top.data.metrics
        # Each of these is logged after the runs that it names, so they are read first.
        logged = [*self._tracker.listing(search_id), *self._tracker.listing(search_id, "reports")]

        def read(path: str) -> Any:
            return self._tracker.read_json(search_id, path) if path in logged else {}

        summary = read(SUMMARY)
        race, compose, audit = (read(f"reports/{name}.json") for name in ("race", "compose", "audit"))
        dropped = [
            one for split in get_args(Split) for one in tracked_dropped(self._tracker, top, split) or ()
        ]
        gone = {one.id for one in dropped}
        asked = [row for row in with_units(self._questions(search_id)) if row["id"] not in gone]
        sides = [[row for row in asked if row["split"] == split] for split in get_args(Split)]
        places = [{row["id"]: place for place, row in enumerate(rows)} for rows in sides]
        forecast = (metrics["forecast_low"], metrics["forecast_high"]) if "forecast_low" in metrics else None
        own_scorer = "data.scorer" in params
        with ThreadPoolExecutor(1 if self._tracker.is_local else _DOWNLOADS) as pool:
            harnesses = list(pool.map(lambda run: self._harness(run, *places), self._tracker.harnesses(top)))
        return SearchRecord(
            run_id=search_id,
            name=top.info.run_name,
            state=_STATES.get(state_of(top), "interrupted"),
            method=params["search.method"],
            feedback=SearchSettings(
                method=params["search.method"], feedback=params.get("search.feedback")
            ).feedback_level,
            seed=int(params["search.seed"]),
            default_frames=int(params["harness.frames"]),
            frame_cap=float(params.get("search.select_under_frames", 0)) or None,
            families=FAMILIES,
            data=content_key(tags["vh.data"], sorted(gone)) if gone else tags["vh.data"],
            validation=side_of(sides[0], metrics.get("majority_validation"), own_scorer=own_scorer),
            held_out=side_of(sides[1], metrics.get("majority"), own_scorer=own_scorer),
            harnesses={one.run_id: one for one in harnesses},
            champion_id=tags.get("vh.champion"),
            matched=[one["against"]["run_id"] for one in summary.get("comparisons", []) if one["matched"]],
            forecast=forecast,
            audited=audit.get("sample", []),
            flagged_axes=frozenset(name for name, axis in race.get("axes", {}).items() if axis["flagged"]),
            edits=compose.get("edits", {}),
            cells={cell: facts["candidate"] for cell, facts in compose.get("cells", {}).items()},
            reuse=self._reuse(top),
            dropped=dropped,
            unit="group" if any(row.get("group") for row in asked) else "video",
            notes=json.loads(tags.get("vh.notes", "[]")),
            dollars=metrics.get("dollars"),
        )

    def _harness(self, run: Any, validation: Mapping[str, int], held_out: Mapping[str, int]) -> HarnessRecord:
        run_id, tags, metrics = run.info.run_id, run.data.tags, run.data.metrics

        def scores(places: Mapping[str, int], *tables: tuple[str, str]) -> Array:
            """From the first table whose metric, which is logged after it, is there."""
            row = np.full(len(places), np.nan)
            if table := next((table for table, metric in tables if metric in metrics), None):
                ids, values = self._tracker.columns(run_id, table, "id", "score")
                row[[places[key] for key in ids]] = values
            return row

        seen = scores(validation, (TRACES, "val_score"), (TRACES, "partial_score"))
        completed = (COMPLETED, "completed_score")
        controls = [name for name in get_args(Control) if f"{name}_score" in metrics]
        return HarnessRecord(
            run_id=run_id,
            name=run.info.run_name,
            stage=tags.get("vh.stage", "baseline"),
            status=tags["vh.status"],
            seen=seen,
            validation=scores(validation, completed) if "completed_score" in metrics else seen,
            held_out=scores(held_out, (HELD_OUT, "held_out_score"), (AUDIT, "audit_score")),
            frames=metrics.get("mean_frames", 0),
            cost=metrics.get(COST_METRIC, 0),
            tokens=metrics.get("mean_tokens"),
            dollars=metrics.get("mean_dollars"),
            unreadable_share=metrics.get("unreadable_share", 0),
            families={name: mean for name in FAMILIES if (mean := metrics.get(f"mean_{name}"))},
            parent=tags.get("vh.parent"),
            reference=tags.get("vh.reference"),
            axis=tags.get("vh.axis"),
            off_axis="vh.off_axis" in tags,
            slot=tags.get("vh.slot"),
            mechanisms=tags.get("vh.mechanisms", ""),
            hypothesis=tags.get("vh.hypothesis", ""),
            source=self._tracker.text(run_id, SOURCE),
            controls={name: scores(held_out, (f"{name}.json", f"{name}_score")) for name in controls},
        )

    def _reuse(self, top: Any) -> Reuse:
        """Deleted runs count: their scores were seen. So does other data that shares a held-out question."""
        earlier = [run for run in self._top_runs() if run.info.start_time < top.info.start_time]
        searches = [run for run in earlier if "vh.champion" in run.data.tags]
        ours = self._held_out_questions(top)
        overlapping = {top.data.tags["vh.data"]}
        for data, run in {run.data.tags["vh.data"]: run for run in searches}.items():
            try:
                if data not in overlapping and ours & self._held_out_questions(run):
                    overlapping.add(data)
            except InputError:  # another search's lost artifacts should not stop this one's analysis
                continue
        evaluations = [
            run
            for run in earlier
            if run.data.tags["vh.kind"] == "evaluation" and "held_out_score" in run.data.metrics
        ]
        return Reuse(
            searches=sum(run.data.tags["vh.data"] in overlapping for run in searches),
            evaluations=sum(run.data.tags["vh.data"] in overlapping for run in evaluations),
        )

    def _held_out_questions(self, run: Any) -> set[tuple[object, ...]]:
        rows = self._questions(run.info.run_id)
        return {
            (row["video"], row.get("start"), row.get("end"), row["question"], *row["options"])
            for row in rows
            if row["split"] == "held-out"
        }
