"""Results in words and tables, the conclusion first."""

from collections.abc import Iterator

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from analysis.verdicts import PairedGain
from toolkit.commands.analyze import AnalyzeResult
from toolkit.commands.evaluate import EvaluateResult
from toolkit.commands.evolve import EvolveResult
from toolkit.held_out import Comparison
from toolkit.scoring import CategoryScore

_FEW_QUESTIONS = 200
_MANY_UNREADABLE = 0.05
_MAX_CATEGORIES = 40  # beyond that, only the JSON lists them


def show(result: EvolveResult | EvaluateResult | AnalyzeResult) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    match result:
        case EvolveResult():
            parts = _evolve(result)
        case EvaluateResult():
            parts = _evaluate(result)
        case AnalyzeResult():
            parts = _analyze(result)
    for part in parts:
        # A command must stay on one line to be copied.
        console.print(part, soft_wrap=isinstance(part, str) and part.startswith("  "))


def _evolve(result: EvolveResult) -> Iterator[RenderableType]:
    champion = result.champion
    yield ""
    yield from _conclusions(result)
    scores = _table("Harness", "Frames", "Validation", "Held-out")
    for one in [champion, *(comparison.against for comparison in result.comparisons)]:
        role = (
            " (best seed)"
            if one.run_id == result.best_seed.run_id
            else " (champion)"
            if one is champion
            else ""
        )
        scores.add_row(
            one.name + role, f"{one.mean_frames:.1f}", f"{one.validation:.1f}%", f"{one.held_out:.1f}%"
        )
    yield scores
    gains = _table("Champion's gain over", "Validation (95% interval)", "Held-out (95% interval)")
    for comparison in result.comparisons:
        gains.add_row(comparison.against.name, _gain(comparison.validation), _gain(comparison.held_out))
    yield gains
    yield from _categories(champion.categories, "Champion, held-out")
    yield from _cautions(result)
    yield f"\n{result.candidates} candidates in {result.seconds / 60:.1f} minutes. Next:"
    yield f"  vh-toolkit analyze --run-id {result.run_id}"
    yield f"  vh-toolkit evaluate {champion.run_id} --split all --predictions answers.jsonl"
    yield "  mlflow ui"


def _conclusions(result: EvolveResult) -> Iterator[str]:
    champion, seed = result.champion, result.best_seed
    if (cap := result.frame_cap) and champion.mean_frames <= cap:
        yield f"The choice was among the harnesses of at most {cap:g} mean frames."
    elif cap:
        yield f"No harness kept to {cap:g} mean frames, so the choice was among the cheapest."
    if champion.run_id == seed.run_id:
        yield f"Nothing beat the seed {seed.name} in the final choice, so it stays champion."
        return
    yield f"{champion.name} is the champion. Against the best seed, {_sentence(result.comparisons[0])}"
    matched = [one for one in result.comparisons if one.matched]
    if (
        matched
        and (toughest := max(matched, key=lambda one: one.against.held_out)) is not result.comparisons[0]
    ):
        yield f"At the same frames, against {_sentence(toughest)}"


def _sentence(comparison: Comparison) -> str:
    gain = comparison.held_out
    start = f"{comparison.against.name}, it scores {gain.gain_pp:+.1f} points on held-out"
    if gain.interval is None:
        return f"{start}; one video gives no interval, so that may be luck."
    low, high = gain.interval
    reading = "that may be luck" if low <= 0 <= high else "that is more than luck explains"
    return f"{start} (95% interval {low:+.1f} to {high:+.1f}): {reading}."


def _cautions(result: EvolveResult) -> Iterator[str]:
    champion, held_out = result.champion, result.held_out
    yield "The champion was chosen on validation, so its figures there flatter it."
    if champion.forecast:
        low, high = champion.forecast
        yield f"Its held-out score was forecast at {low:.0f} to {high:.0f}% (90% interval)."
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


def _evaluate(result: EvaluateResult) -> Iterator[RenderableType]:
    interval = (
        f" (95% interval {result.interval[0]:.1f} to {result.interval[1]:.1f})" if result.interval else ""
    )
    split = "" if result.split == "all" else f" {result.split}"
    yield (
        f"{result.harness}: {result.score:.1f}%{interval} on {result.questions}{split} questions, "
        f"at {result.mean_frames:.1f} frames each."
    )
    yield from _categories(result.categories, "Score")
    yield from _unreadable(result.unreadable_share)
    yield f"Tracked as run {result.run_id}."


def _categories(facets: dict[str, dict[str, CategoryScore]], heading: str) -> Iterator[Table]:
    for facet, values in facets.items():
        if 1 < len(values) <= _MAX_CATEGORIES:
            table = _table(facet.replace("_", " ").capitalize(), "Questions", heading)
            for value, result in values.items():
                table.add_row(Text(value), str(result.questions), f"{result.score:.1f}%")
            yield table


def _unreadable(share: float) -> Iterator[str]:
    if share > _MANY_UNREADABLE:
        yield (
            f"{share:.0%} of the answers could not be read and count as wrong. "
            "If the model reasons before it answers, raise harness.answer_tokens."
        )


def _analyze(result: AnalyzeResult) -> Iterator[RenderableType]:
    if result.verdict_noise is not None and result.power is not None:
        yield (
            f"On {result.questions} validation questions, a verdict carries {result.verdict_noise:.1f} "
            "points of noise, and a true gain of one point is detected at most "
            f"{result.power:.0%} of the time."
        )
    if result.beta is not None:
        yield (
            f"A point on validation was worth β = {result.beta:.2f} points on held-out. "
            f"That slope is rough: it rests on {result.beta_harnesses} harnesses, the seeds and the front."
        )
    stages = _table("Stage", "Candidates", "Best score", "Verdict noise", "Per combination", "Power")
    for stage in result.stages:
        figures = (stage.best_score, stage.verdict_noise, stage.evaluations_per_combination)
        stages.add_row(
            stage.stage, str(stage.candidates), *(_number(x, 1) for x in figures), _number(stage.power, 2)
        )
    yield stages
    if result.noise_share is not None:
        yield f"Noise share: {result.noise_share:.2f} of the variance of validation scores."
    if result.fit_share is not None:
        rough = (
            "" if 0 <= result.fit_share <= 1 else " It lies outside 0 to 1, so these estimates are too rough."
        )
        yield f"Fit share: {result.fit_share:.2f}, the rest after β and noise.{rough}"
    if result.gap is not None:
        yield f"Gap: the champion's validation score minus its held-out score is {result.gap:+.1f} points."
    for name, reason in result.missing.items():
        yield f"{name.replace('_', ' ').capitalize()}: missing; {reason}."


def _table(first: str, *others: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD)
    table.add_column(first, overflow="fold")
    for heading in others:
        table.add_column(heading, justify="right")
    return table


def _gain(gain: PairedGain) -> str:
    interval = f"{gain.interval[0]:+.1f} to {gain.interval[1]:+.1f}" if gain.interval else "one video"
    return f"{gain.gain_pp:+.1f} ({interval})"


def _number(value: float | None, digits: int) -> str:
    return "-" if value is None else f"{value:.{digits}f}"
