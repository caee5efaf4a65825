"""What the smaller commands print."""

import shlex
from collections.abc import Iterator
from string import ascii_uppercase
from typing import TYPE_CHECKING

from rich.console import RenderableType

from analysis.findings.words import count
from analysis.money import dollars_text
from harness.answers.spans import Span, span_text
from toolkit.terminal.text import duration, table

if TYPE_CHECKING:
    from toolkit.commands.cache import CacheResult
    from toolkit.commands.check import CheckResult
    from toolkit.commands.export import ExportResult
    from toolkit.commands.init import InitResult
    from toolkit.commands.predict import PredictResult
    from toolkit.commands.runs import ListedSearch, RunsResult
    from toolkit.commands.show import ShowResult
    from toolkit.commands.ui import UiResult
    from toolkit.evaluation.predicting import Prediction
    from toolkit.search.estimate.prices import Cost


def runs(result: "RunsResult") -> Iterator[RenderableType]:
    rows = [
        [
            f"{one.run_id[:8]}\n{state}",
            f"{one.name}\n{one.champion or ''}".rstrip(),
            _percent(one.validation),
            _percent(one.held_out),
            _gain(one),
        ]
        for one in result.runs
        for state in ["resumable" if one.resumable else one.state]
    ]
    yield (
        table(
            ["Run\nState", "Search\nChampion", "Validation", "Held-out", "Over best seed\n95% interval"],
            rows,
            left=2,
        )
        if rows
        else "No searches yet."
    )


def export(result: "ExportResult") -> Iterator[RenderableType]:
    scores = f"validation {_percent(result.validation)}, held-out {_percent(result.held_out)}"
    yield f"Wrote {result.name} ({scores}) to {result.path}. Next:"
    yield f"  vh-toolkit ask {shlex.quote(result.path)} VIDEO QUESTION --option TEXT --option TEXT"


def prediction(result: "Prediction") -> Iterator[str]:
    answer = f"{result.prediction}. {result.option}" if result.option else _answer(result.prediction)
    yield f"failed: {result.error}" if result.error else answer


def predictions(result: "PredictResult") -> Iterator[RenderableType]:
    if not result.output:
        rows = [[one.id, one.video, one.question, *prediction(one)] for one in result.predictions]
        yield table(["Id", "Video", "Question", "Answer"], rows, left=4)
    written = f" They are in {result.output}." if result.output else ""
    yield f"{result.questions - result.unanswered} of {result.questions} questions have an answer.{written}"
    if errors := [one.error for one in result.predictions if one.error]:
        yield f"{count(len(errors), 'row has', 'rows have')} an error. The first: {errors[0]}"
    yield from result.warnings


def check(result: "CheckResult") -> Iterator[RenderableType]:
    sandbox = "confines harness code" if result.confined else "runs, but this system cannot confine it"
    yield f"The data, the videos, the models and the proposer are in order. The sandbox {sandbox}."
    if result.unreadable_share:
        yield f"{result.unreadable_share:.0%} of the answers were unreadable: see harness.answer_tokens."
    sides = [
        ("validation", result.validation, result.detectable_gain, result.grouped_gain),
        ("held-out", result.held_out, result.detectable_gain_held_out, result.grouped_gain_held_out),
    ]
    yield table(
        ["Split", "Questions", "Videos", "Groups", "Smallest gain detected"],
        [
            [name, f"{size.questions:,}", f"{size.videos:,}", f"{size.groups:,}", f"{gain} points"]
            for name, size, least, most in sides
            for gain in [_between(f"{least:.1f}", f"{most:.1f}")]
        ],
    )
    yield f"The floor is {result.majority:.1f}%, which the majority answer, {result.majority_answer}, scores."
    yield from result.warnings
    if (repeats := result.repeats).changed:
        yield (
            f"The model changed its answer on {repeats.changed} of {repeats.calls} repeated calls "
            f"({result.changed_share:.1%}). That is the noise floor: equal harnesses can end "
            f"{result.noise_floor:.1f} points apart on validation (one standard error)."
        )
    else:
        yield f"The model changed its answer on none of {repeats.calls} repeated calls: no noise floor shows."
    hours = _between(*(duration(3600 * hours) for hours in result.hours))
    yield f"A search takes roughly {_bill(result)}, in {hours}."
    rows = [[name, *_cells(part)] for name, part in result.parts.items() if part.hours]
    yield table(["Part", "Paid calls", "Tokens", "Dollars", "Time"], rows)
    yield from (f"- {reason}" for reason in result.basis)
    yield f"This check's trial took about {_bill(result.spent)}."


def init(result: "InitResult") -> Iterator[RenderableType]:
    yield f"Wrote {result.path}, with data.path {result.table!r} and data.videos {result.videos!r}."
    yield from result.notes
    yield "Name your model's server in it, then:"
    yield f"  vh-toolkit check --config {shlex.quote(result.path)}"


def replay(result: "ShowResult") -> Iterator[RenderableType]:
    yield f"{result.id} ({result.split}), on {result.video}: {result.question}"
    yield from (f"{letter}. {text}" for letter, text in zip(ascii_uppercase, result.options, strict=False))
    for number, exchange in enumerate(result.exchanges, 1):
        yield f"\nCall {number}, with {len(exchange.shown)} pictures: {' '.join(exchange.shown)}"
        yield from (f"  > {line}" for line in exchange.prompt.splitlines())
        yield from (f"  < {line}" for line in exchange.reply.splitlines())
    gold = result.gold if isinstance(result.gold, str) else ", ".join(map(span_text, result.gold))
    answer = f"failed: {result.error}" if result.error else _answer(result.prediction)
    yield f"\nGold: {gold}. {result.harness}: {answer}, which scores {result.score:.2g}."
    yield from (f"The replay differs from the tracked answer: {one}." for one in result.differences)
    if result.fresh_calls:
        yield "Calls that no cache held were made afresh, so their replies may not be the first ones."
    yield f"The pictures are in {result.page}." if result.page else "For the pictures, add --page FILE.html."


def ui(result: "UiResult") -> Iterator[RenderableType]:
    yield f"MLflow is at {result.page} until you press Ctrl-C."


def cache(result: "CacheResult") -> Iterator[RenderableType]:
    yield f"The cache in {result.dir}{':' if result.stores else ' is empty.'}"
    if result.stores:
        rows = [
            [one.name, f"{one.entries:,}", f"{one.gb:.2f}", f"{one.bound_gb:g}", f"{one.pruned:,}"]
            for one in result.stores
        ]
        yield table(["Store", "Entries", "GB", "Bound, GB", "Pruned"], rows)


def _bill(cost: "Cost | CheckResult") -> str:
    tokens = "tokens that the executor does not count" if cost.tokens is None else f"{cost.tokens:,} tokens"
    return f"{cost.calls:,} calls and {tokens}" + (
        "" if cost.dollars is None else f" ({dollars_text(cost.dollars)})"
    )


def _between(low: str, high: str) -> str:
    return low if low == high else f"{low} to {high}"


def _cells(cost: "Cost") -> list[str]:
    tokens = "n/a" if cost.tokens is None else f"{cost.tokens:,}"
    dollars = "n/a" if cost.dollars is None else dollars_text(cost.dollars)
    return [f"{cost.calls:,}", tokens, dollars, duration(3600 * cost.hours)]


def _answer(prediction: str | Span | None) -> str:
    return span_text(prediction) if isinstance(prediction, tuple) else prediction or "no readable answer"


def _gain(search: "ListedSearch") -> str:
    if search.gain is None:
        return "is that seed" if search.champion else "n/a"
    interval = "\n{:z.1f} to {:z.1f}".format(*search.gain.interval) if search.gain.interval else ""
    return f"{search.gain.gain_pp:+z.1f}{interval}"


def _percent(score: float | None) -> str:
    return "n/a" if score is None else f"{score:.1f}%"
