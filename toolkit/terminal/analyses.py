"""What `analyze` and `compare` print."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich.console import RenderableType
from rich.syntax import Syntax
from rich.text import Text

from analysis.findings import tables
from analysis.findings.words import count, gain_clause
from harness.answers.spans import span_text
from toolkit.terminal.text import plain, table

if TYPE_CHECKING:
    from toolkit.commands.analyze import AnalyzeResult
    from toolkit.commands.compare import CompareResult

_MAX_FLIPPED = 20  # beyond that, only the JSON lists them


def analysis(result: "AnalyzeResult") -> Iterator[RenderableType]:
    yield Text(plain(result.conclusions[0]), style="bold")
    yield from result.conclusions[1:]
    if len(result.searches) == 1:
        (search,) = result.searches
        shown = [
            *tables.champion_tables(search),
            tables.figures_table({"": result}),
            tables.stages_table(result),
        ]
        shown += [*tables.race_table(search), *tables.lattice_table(search)]
        missing = tables.reasons(result.missing, search.missing)
    else:
        shown = [*tables.group_tables(result), tables.stages_table(result)]
        missing = tables.reasons(*tables.group_reasons(result))
    for one in shown:
        if one.rows:
            yield Text.assemble((f"\n{one.title}. ", "bold"), (plain(one.note), "dim"))
            yield table(one.headings, one.rows, edges=False)
    yield ""
    for reason, names in missing.items():
        yield Text(plain(f"Missing: {', '.join(names)}; {reason}."), style="dim")
    yield (
        f"\nThe report is in {result.report}."
        if result.report
        else "\nAdd --report FILE.html for the plots and all tables."
    )


def comparison(result: "CompareResult") -> Iterator[RenderableType]:
    a, b, first = result.a.name, result.b.name, result.splits[0]
    yield Text(plain(f"{b} is {gain_clause(first.gain, a, first.split)}"), style="bold")
    if first.split == "validation":
        yield "Validation flatters a harness that was chosen on it."
    yield f"A is {a}, at {first.a_frames:.1f} frames. B is {b}, at {first.b_frames:.1f}."
    if result.a.model != result.b.model:
        yield plain(f"They ran on different models: A on {result.a.model}, and B on {result.b.model}.")
    yield table(
        ["Split", "Questions", "A", "B", "Majority", "Gain", "Fixed", "Broken", "McNemar p"],
        [
            [
                one.split,
                f"{one.questions:,}",
                tables.number(one.a_score),
                tables.number(one.b_score),
                tables.number(one.majority),
                tables.gain_text(one.gain),
                str(one.flips.fixed),
                str(one.flips.broken),
                f"{one.flips.clustered_p:.2g}",
            ]
            for one in result.splits
        ],
    )
    if first.flipped:
        rows = [
            [
                one.id,
                one.question or one.video,
                _answer(one.a),
                _answer(one.b),
                "fixed" if one.fixed else "broken",
            ]
            for one in first.flipped[:_MAX_FLIPPED]
        ]
        yield table([f"Flipped on {first.split}", "Question", "A", "B", ""], rows, left=2)
    if (more := len(first.flipped) - _MAX_FLIPPED) > 0:
        yield f"--json lists {count(more, 'more flipped question')}.\n"
    yield (
        Syntax(plain(result.diff), "diff", theme="ansi_dark", word_wrap=True)
        if result.diff
        else "Their code is the same."
    )


def _answer(prediction: str | list[float] | None) -> str:
    return span_text((prediction[0], prediction[1])) if isinstance(prediction, list) else prediction or "none"
