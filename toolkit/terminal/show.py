"""Printing a command's result."""

from collections.abc import Callable, Iterator
from typing import Any

from rich.console import Console, RenderableType

from toolkit.terminal import analyses, daily, summaries
from toolkit.terminal.text import plain

# By name, so that showing one command's result imports no other command.
_VIEWS: dict[str, Callable[[Any], Iterator[RenderableType]]] = {
    "EvolveResult": summaries.search,
    "EvaluateResult": summaries.evaluation,
    "AnalyzeResult": analyses.analysis,
    "CompareResult": analyses.comparison,
    "RunsResult": daily.runs,
    "ExportResult": daily.export,
    "Prediction": daily.prediction,
    "PredictResult": daily.predictions,
    "CheckResult": daily.check,
    "InitResult": daily.init,
    "ShowResult": daily.replay,
    "UiResult": daily.ui,
    "CacheResult": daily.cache,
}


def show(result: object) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    for part in _VIEWS[type(result).__name__](result):
        if isinstance(part, str):
            console.print(plain(part), soft_wrap=part.startswith("  "))  # a command stays on one line
        else:
            console.print(part)
