"""`compare`: two harnesses on the same questions."""

from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

from analysis.stats.lineage import diff
from analysis.stats.verdicts import Flips, PairedGain, changes, flips, paired_gain
from harness.errors import InputError
from harness.runtime.services import Models
from toolkit.config.loading import ConfigSource, Overrides
from toolkit.config.names import RUN_ID
from toolkit.evaluation.harnesses import harness_run
from toolkit.evaluation.tracked import evaluate_harness, open_evaluation, scoring_settings
from toolkit.evaluation.unfinished import Unfinished
from toolkit.progress import Progress
from toolkit.tracking.records import MODEL
from toolkit.tracking.sides import side_of, with_units
from toolkit.tracking.store import AUDIT, COMPLETED, HELD_OUT, QUESTIONS, SOURCE, TRACES, Row, Tracker

_TABLES = {"held-out": (HELD_OUT, AUDIT), "validation": (COMPLETED, TRACES)}  # the fuller first


@dataclass(frozen=True)
class ComparedHarness:
    name: str
    run_id: str
    model: str  # as its server named it, or else as the config did


@dataclass(frozen=True)
class Flipped:
    id: str
    video: str
    fixed: bool  # B is right and A wrong; otherwise the reverse
    a: Any  # the predictions
    b: Any
    question: str | None  # known if either harness comes from a search


@dataclass(frozen=True)
class SplitComparison:
    split: str
    questions: int  # those that both answered
    a_score: float
    b_score: float
    majority: float | None  # the score of the best constant answer; None where only `data.scorer` can tell
    a_frames: float
    b_frames: float
    gain: PairedGain  # of B over A
    flips: Flips
    flipped: list[Flipped]


@dataclass(frozen=True)
class CompareResult:
    a: ComparedHarness
    b: ComparedHarness
    splits: list[SplitComparison]  # held-out first
    diff: str  # from A's code to B's


def compare(
    a: str | Path,
    b: str | Path,
    config: ConfigSource | None = None,
    overrides: Overrides = (),
    *,
    split: Literal["validation", "held-out", "all"] | None = None,
    progress: Progress | None = None,
    models: Models | None = None,
) -> CompareResult:
    """Test B against A. Each is a seed's name, a .py file or a run id.

    A run id brings its tracked answers, on whichever splits both sides have. The others are evaluated,
    on validation unless `split` says otherwise, with the config of the run beside them. Given `config`
    or `overrides`, both are evaluated.
    """
    names = [str(a), str(b)]
    tracked = [] if config or overrides else [name for name in names if RUN_ID.fullmatch(name)]
    scored = {}
    if new := [name for name in names if name not in tracked]:
        settings, side = scoring_settings(names, config, overrides), split or "validation"
        work = Unfinished(settings, "compare", *names, settings.data.path, side)
        with open_evaluation(settings, new, side, work, progress or Progress(), models) as (context, tracker):
            for name, harness in zip(new, context.harnesses, strict=True):
                scored[name] = evaluate_harness(context, tracker, harness, side).run_id
    run_ids = [scored.get(name, name) for name in names]
    tracker = Tracker(create=False)
    runs = [harness_run(tracker, run_id) for run_id in run_ids]
    for run in runs:
        if cause := run.data.tags.get("vh.failure"):
            raise InputError(f"{run.info.run_name} failed, so it has no score to compare: {cause}")
    tops = [tracker.search_of(run) for run in runs]
    if len({top.data.tags["vh.data"] for top in tops}) > 1:
        raise InputError(
            "The two were scored on different data or splits. Add --config to score both on the same."
        )
    holder = next((top.info.run_id for top in tops if QUESTIONS in tracker.listing(top.info.run_id)), None)
    questions = {row["id"]: row for row in with_units(tracker.table(holder, QUESTIONS))} if holder else {}
    own_scorer = "data.scorer" in tops[0].data.params
    wanted = [side for side in _TABLES if split in (None, "all", side)]
    found = [
        _compare(side, questions, own_scorer, *(_answers(tracker, run, side) for run in runs))
        for side in wanted
    ]
    if not (splits := [one for one in found if one]):
        raise InputError(
            f"The two have answered no {' or '.join(wanted)} question in common. Add --config to score both."
        )
    sides = [
        ComparedHarness(
            run.info.run_name.removeprefix("evaluate "),
            run.info.run_id,
            top.data.tags.get(MODEL, top.data.params["executor.model"]),
        )
        for run, top in zip(runs, tops, strict=True)
    ]
    before, after = (tracker.text(side.run_id, SOURCE) for side in sides)
    return CompareResult(sides[0], sides[1], splits, diff(before, after, sides[0].name, sides[1].name))


def _answers(tracker: Tracker, run: Any, split: str) -> dict[str, Row]:
    logged = tracker.listing(run.info.run_id)
    table = next((table for table in _TABLES[split] if table in logged), None)
    return {row["id"]: row for row in tracker.table(run.info.run_id, table)} if table else {}


def _compare(
    split: str, questions: dict[str, Row], own_scorer: bool, a: dict[str, Row], b: dict[str, Row]
) -> SplitComparison | None:
    if not (ids := [key for key in a if key in b]):
        return None
    before, after = ([rows[key]["score"] for key in ids] for rows in (a, b))
    side = side_of([questions[key] for key in ids], None, own_scorer=own_scorer) if questions else None
    units = side.units.tolist() if side else [a[key]["video"] for key in ids]
    return SplitComparison(
        split=split,
        questions=len(ids),
        a_score=100 * fmean(before),
        b_score=100 * fmean(after),
        majority=side.majority if side else None,
        a_frames=fmean(a[key]["frames"] for key in ids),
        b_frames=fmean(b[key]["frames"] for key in ids),
        gain=paired_gain(before, after, units),
        flips=flips(before, after, units),
        flipped=[
            Flipped(
                key,
                a[key]["video"],
                bool(change > 0),
                a[key]["prediction"],
                b[key]["prediction"],
                questions.get(key, {}).get("question"),
            )
            for key, change in zip(ids, changes(before, after), strict=True)
            if change
        ],
    )
