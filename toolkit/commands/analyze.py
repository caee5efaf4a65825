"""`analyze`: how much of the gain is real, recomputed from the per-question tables in MLflow."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from analysis.findings.groups import DEFAULT_GAIN_PP, Findings, findings
from analysis.findings.words import conclusions
from harness.errors import InputError
from toolkit.outputs import destination
from toolkit.tracking.reading import SearchReader
from toolkit.tracking.store import Tracker


@dataclass(frozen=True)
class AnalyzeResult(Findings):
    run_id: str  # of the first search
    conclusions: list[str]
    report: str | None  # the file that was written


def analyze(
    run_id: str | Sequence[str], *, gain: float = DEFAULT_GAIN_PP, report: str | Path | None = None
) -> AnalyzeResult:
    """Analyse one or more searches, finished or not, each given by its run id or that of any run under it.

    `gain` is the true gain, in points, whose detection is asked about. `report` names an HTML file to write.
    """
    run_ids = [run_id] if isinstance(run_id, str) else list(run_id)
    if not run_ids:
        raise InputError("No search is named. Give the run id that `evolve` printed.")
    if not (math.isfinite(gain) and 0.01 <= gain <= 100):
        raise InputError(f"--gain is {gain}. Give points, from 0.01 to 100.")
    if report is not None:
        report = destination("--report", report, ".html", ".htm")
    tracker = Tracker(create=False)
    search_ids = dict.fromkeys(tracker.search_of(tracker.run(one)).info.run_id for one in run_ids)
    searches = list(map(SearchReader(tracker).search, search_ids))
    found = findings(searches, gain)
    if report is not None:
        from analysis.report.page import page  # matplotlib takes a second to import

        report.write_text(page(searches, found), encoding="utf-8")
    return AnalyzeResult(
        **vars(found),
        run_id=searches[0].run_id,
        conclusions=conclusions(found),
        report=None if report is None else str(report),
    )
