"""What `evolve` and `evaluate` print, the conclusion first."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rich.console import RenderableType

from analysis.findings.tables import cost_columns, gain_text
from analysis.findings.words import dropped_text, outcome
from analysis.money import dollars_text
from toolkit.search.spending import COUNTERS, Spent
from toolkit.terminal.text import duration, table

if TYPE_CHECKING:
    from toolkit.data.results import CategoryScore
    from toolkit.evaluation.tracked import EvaluateResult
    from toolkit.search.result import EvolveResult

_FEW_QUESTIONS = 200
_MAX_CATEGORIES = 40  # beyond that, only the JSON lists them


def search(result: "EvolveResult") -> Iterator[RenderableType]:
    champion = result.champion
    yield ""
    yield from _conclusions(result)
    yield from result.warnings
    yield _standings(result)
    if result.comparisons:
        yield table(
            ["Champion's gain over", "Validation (95% interval)", "Held-out (95% interval)"],
            [
                [one.against.name, gain_text(one.validation), gain_text(one.held_out)]
                for one in result.comparisons
            ],
        )
    yield from _categories(champion.categories, "Champion, held-out")
    yield from _spending(result.spent, result.dollars)
    yield from _cautions(result)
    paid = "" if result.dollars is None else f", for {dollars_text(result.dollars)}"
    yield f"\n{result.candidates} candidates in {duration(result.seconds)}{paid}. Next:"
    yield f"  vh-toolkit analyze --run-id {result.run_id} --report report.html"
    yield f"  vh-toolkit export --run-id {result.run_id} -o champion.py"
    yield "  vh-toolkit ui"


def _standings(result: "EvolveResult") -> RenderableType:
    roles = {result.champion.run_id: " (champion)", result.best_seed.run_id: " (best seed)"}
    harnesses = [result.champion, *(comparison.against for comparison in result.comparisons)]
    costs = cost_columns(harnesses)
    rows = [
        [one.name + roles.get(one.run_id, ""), *cells, f"{one.validation:.1f}%", f"{one.held_out:.1f}%"]
        for one, *cells in zip(harnesses, *costs.values(), strict=True)
    ]
    if result.majority is not None and result.majority_validation is not None:
        floors = f"{result.majority_validation:.1f}%", f"{result.majority:.1f}%"
        rows.append(["majority (best constant answer)", "0.0", *[""] * (len(costs) - 1), *floors])
    return table(["Harness", *costs, "Validation", "Held-out"], rows)


def _spending(phases: Sequence[Spent], dollars: float | None) -> Iterator[RenderableType]:
    sums = {name: sum(getattr(phase, name) for phase in phases) for name in COUNTERS}
    total, paid = Spent("all", **sums, dollars=dollars), [] if dollars is None else ["Paid"]
    yield table(
        ["Spent on", "Seconds", "Evaluating", "Proposing", "Calls", "Cached", "Tokens read", *paid],
        [
            [
                one.phase,
                *(f"{amount:,.0f}" for amount in (one.seconds, one.evaluating_s, one.proposing_s, one.calls)),
                f"{1 - one.paid_calls / one.calls:.0%}" if one.calls else "",
                f"{one.prompt_tokens - one.reused_tokens:,.0f}" if total.prompt_tokens else "",
                *("" if one.dollars is None else dollars_text(one.dollars) for _ in paid),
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
    yield from _question_cost(result)
    yield from _categories(result.categories, "Score")
    if result.dropped:
        yield dropped_text(result.dropped)
    yield from result.warnings
    yield f"Tracked as run {result.run_id}."


def _question_cost(result: "EvaluateResult") -> Iterator[str]:
    if result.mean_tokens is not None:
        each = result.mean_dollars
        deployed = "" if each is None else f", so 1,000 cost {dollars_text(1000 * each)} with no cache"
        yield f"A question takes {result.mean_tokens:,.0f} tokens{deployed}."
    if result.dollars is not None:
        yield f"This evaluation paid {dollars_text(result.dollars)}."


def _categories(facets: "dict[str, dict[str, CategoryScore]]", heading: str) -> Iterator[RenderableType]:
    for facet, values in facets.items():
        if 1 < len(values) <= _MAX_CATEGORIES:
            rows = [[value, str(one.questions), f"{one.score:.1f}%"] for value, one in values.items()]
            yield table([facet.replace("_", " ").capitalize(), "Questions", heading], rows)
