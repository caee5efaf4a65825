"""What `evolve` and `evaluate` print, the conclusion first."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple
from typing import TYPE_CHECKING

from rich.console import RenderableType

from analysis.findings.tables import gain_text
from analysis.findings.words import dropped_text, reading
from toolkit.spending import Spent
from toolkit.terminal.text import table

if TYPE_CHECKING:
    from toolkit.commands.evaluate import EvaluateResult
    from toolkit.ending import EvolveResult
    from toolkit.scoring import CategoryScore

_FEW_QUESTIONS = 200
_MANY_UNREADABLE = 0.05
_MAX_CATEGORIES = 40  # beyond that, only the JSON lists them


def search(result: "EvolveResult") -> Iterator[RenderableType]:
    champion = result.champion
    roles = {champion.run_id: " (champion)", result.best_seed.run_id: " (best seed)"}
    yield ""
    yield from _conclusions(result)
    yield from result.warnings
    yield table(
        ["Harness", "Frames", "Validation", "Held-out"],
        [
            [
                one.name + roles.get(one.run_id, ""),
                f"{one.mean_frames:.1f}",
                f"{one.validation:.1f}%",
                f"{one.held_out:.1f}%",
            ]
            for one in [champion, *(comparison.against for comparison in result.comparisons)]
        ],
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
    yield f"\n{result.candidates} candidates in {result.seconds / 60:.1f} minutes. Next:"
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
    champion, seed = result.champion, result.best_seed
    if (cap := result.frame_cap) and champion.mean_frames <= cap:
        yield f"The choice was among the harnesses of at most {cap:g} mean frames."
    elif cap:
        yield f"No harness kept to {cap:g} mean frames, so the choice was among the cheapest."
    if champion.run_id == seed.run_id:
        yield f"Nothing beat the seed {seed.name} in the final choice, so it stays champion."
        return
    over_seed = result.comparisons[0]
    yield f"{champion.name} is the champion: {reading(over_seed.held_out, f'the best seed, {seed.name},')}"
    toughest = max(
        (one for one in result.comparisons if one.matched),
        key=lambda one: one.against.held_out,
        default=over_seed,
    )
    if toughest is not over_seed:
        yield f"At the same frames it is {reading(toughest.held_out, toughest.against.name)}"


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
    yield from _unreadable(champion.unreadable_share)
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
    yield from _categories(result.categories, "Score")
    if result.dropped:
        yield dropped_text(result.dropped)
    yield from _unreadable(result.unreadable_share)
    yield f"Tracked as run {result.run_id}."


def _categories(facets: "dict[str, dict[str, CategoryScore]]", heading: str) -> Iterator[RenderableType]:
    for facet, values in facets.items():
        if 1 < len(values) <= _MAX_CATEGORIES:
            rows = [[value, str(one.questions), f"{one.score:.1f}%"] for value, one in values.items()]
            yield table([facet.replace("_", " ").capitalize(), "Questions", heading], rows)


def _unreadable(share: float) -> Iterator[str]:
    if share > _MANY_UNREADABLE:
        yield (
            f"{share:.0%} of the answers could not be read and count as wrong. "
            "If the model reasons before it answers, raise harness.answer_tokens."
        )
