"""What `evolve` and `evaluate` print, the conclusion first."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple
from typing import TYPE_CHECKING

from rich.console import RenderableType

from analysis.findings.tables import COST_HEADING, gain_text
from analysis.findings.words import dropped_text, outcome
from toolkit.search.spending import Spent
from toolkit.terminal.text import duration, table

if TYPE_CHECKING:
    from toolkit.data.results import CategoryScore
    from toolkit.evaluation.tracked import EvaluateResult
    from toolkit.search.result import EvolveResult

_FEW_QUESTIONS = 200
_MAX_CATEGORIES = 40  # beyond that, only the JSON lists them


def search(result: "EvolveResult") -> Iterator[RenderableType]:
    champion = result.champion
    roles = {champion.run_id: " (champion)", result.best_seed.run_id: " (best seed)"}
    yield ""
    yield from _conclusions(result)
    yield from result.warnings
    scores = [
        (one.name + roles.get(one.run_id, ""), one.cost, one.validation, one.held_out)
        for one in [champion, *(comparison.against for comparison in result.comparisons)]
    ]
    if result.majority is not None and result.majority_validation is not None:
        scores.append(("majority (best constant answer)", 0, result.majority_validation, result.majority))
    yield table(
        ["Harness", COST_HEADING, "Validation", "Held-out"],
        [[name, f"{cost:.1f}", f"{before:.1f}%", f"{after:.1f}%"] for name, cost, before, after in scores],
    )
    if result.comparisons:
        yield table(
            ["Champion's gain over", "Validation (95% interval)", "Held-out (95% interval)"],
            [
                [one.against.name, gain_text(one.validation), gain_text(one.held_out)]
                for one in result.comparisons
            ],
        )
    yield from _categories(champion.categories, "Champion, held-out")
    yield from _spending(result.spent)
    yield from _cautions(result)
    yield f"\n{result.candidates} candidates in {duration(result.seconds)}. Next:"
    yield f"  vh-toolkit analyze --run-id {result.run_id} --report report.html"
    yield f"  vh-toolkit export --run-id {result.run_id} -o champion.py"
    yield "  vh-toolkit ui"


def _spending(phases: Sequence[Spent]) -> Iterator[RenderableType]:
    total = Spent("all", *map(sum, zip(*(astuple(phase)[1:] for phase in phases), strict=True)))
    yield table(
        ["Spent on", "Seconds", "Evaluating", "Proposing", "Calls", "Cached", "Tokens read"],
        [
            [
                one.phase,
                *(f"{amount:,.0f}" for amount in (one.seconds, one.evaluating_s, one.proposing_s, one.calls)),
                f"{1 - one.paid_calls / one.calls:.0%}" if one.calls else "",
                f"{one.prompt_tokens - one.reused_tokens:,.0f}" if total.prompt_tokens else "",
            ]
            for one in (*phases, total)
        ],
    )
    if total.prompt_tokens:
        yield (
            f"The executor wrote {total.output_tokens:,.0f} tokens, and found "
            f"{total.reused_tokens / total.prompt_tokens:.0%} of its prompts' tokens in its prefix cache."
        )
    if total.proposer_input_tokens:
        read, written = total.proposer_input_tokens, total.proposer_output_tokens
        yield f"The proposer read {read:,.0f} tokens and wrote {written:,.0f}."


def _conclusions(result: "EvolveResult") -> Iterator[str]:
    seed_id = result.best_seed.run_id
    over_seed = next((one for one in result.comparisons if one.against.run_id == seed_id), None)
    matched = [one for one in result.comparisons if one.matched]
    return outcome(result.champion, over_seed, matched, result.frame_cap)


def _cautions(result: "EvolveResult") -> Iterator[str]:
    champion, held_out = result.champion, result.held_out
    yield "The champion was chosen on validation, so its figures there flatter it."
    if champion.forecast:
        low, high = champion.forecast
        yield (
            f"From validation alone its held-out score was estimated at {champion.estimate:.1f}%, "
            f"and forecast at {low:.0f} to {high:.0f}% (90% interval)."
        )
    if held_out.questions < _FEW_QUESTIONS:
        yield (
            f"{result.validation.questions} + {held_out.questions} questions can show very little: "
            f"one held-out answer is worth {100 / held_out.questions:.1f} points. Telling a gain of a few "
            "points from luck takes many hundreds of questions."
        )
    for one in [champion, *(comparison.against for comparison in result.comparisons)]:
        if one.held_out_failures:
            yield f"{one.name} failed on {one.held_out_failures} held-out questions, which count as wrong."


def evaluation(result: "EvaluateResult") -> Iterator[RenderableType]:
    interval = (
        f" (95% interval {result.interval[0]:.1f} to {result.interval[1]:.1f})" if result.interval else ""
    )
    split = "" if result.split == "all" else f" {result.split}"
    yield (
        f"{result.harness}: {result.score:.1f}%{interval} on {result.questions}{split} questions, "
        f"at {result.mean_frames:.1f} frames each."
    )
    below = " The harness does no better." if result.score <= result.majority + 1e-9 else ""
    yield f"The majority answer, {result.majority_answer}, scores {result.majority:.1f}%.{below}"
    yield from _categories(result.categories, "Score")
    if result.dropped:
        yield dropped_text(result.dropped)
    yield from result.warnings
    yield f"Tracked as run {result.run_id}."


def _categories(facets: "dict[str, dict[str, CategoryScore]]", heading: str) -> Iterator[RenderableType]:
    for facet, values in facets.items():
        if 1 < len(values) <= _MAX_CATEGORIES:
            rows = [[value, str(one.questions), f"{one.score:.1f}%"] for value, one in values.items()]
            yield table([facet.replace("_", " ").capitalize(), "Questions", heading], rows)
