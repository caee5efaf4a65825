"""The report's contents, in order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import pairwise

import jinja2
import pygments
from markupsafe import Markup
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import DiffLexer, PythonLexer

from analysis.findings import tables, words
from analysis.findings.groups import Findings
from analysis.findings.search import SearchFindings
from analysis.findings.tables import Table
from analysis.money import dollars_text
from analysis.records import COST_UNIT, HarnessRecord, SearchRecord
from analysis.report import course, effects
from analysis.report.style import Plot
from analysis.stats.lineage import diff

_FORMATTER = HtmlFormatter(style="friendly", nobackground=True, cssclass="code")


@dataclass(frozen=True)
class Step:
    """A link in the champion's line."""

    harness: HarnessRecord
    verdict: str
    code: Markup  # a seed's source, or the diff from the parent


@dataclass(frozen=True)
class Section:
    title: str
    subtitle: str
    sentences: Sequence[str]
    parts: Sequence[Plot | Table]
    missing: dict[str, list[str]]
    code: Markup | None = None
    steps: Sequence[Step] = ()


def page(searches: Sequence[SearchRecord], found: Findings) -> str:
    pairs = list(zip(searches, found.searches, strict=True))
    if len(pairs) == 1:
        sections = [_search_section(*pairs[0], words.conclusions(found))]
    else:
        sections = [_overview(searches, found)]
        sections += [_search_section(a, b, [*words.headline(b), *words.warnings(b)]) for a, b in pairs]
    template = files(__package__).joinpath("page.html.j2").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.tests["plot"] = lambda part: isinstance(part, Plot)
    html = environment.from_string(template).render(
        sections=sections, cost_unit=COST_UNIT, code_style=Markup(_FORMATTER.get_style_defs())
    )
    return html.encode(errors="replace").decode()


def _overview(searches: Sequence[SearchRecord], found: Findings) -> Section:
    parts: list[Plot | Table] = [*tables.group_tables(found), tables.stages_table(found)]
    with_beta = {
        group.name: ([search for search in searches if search.run_id in group.run_ids], group.figures)
        for group in found.groups
        if group.figures.beta is not None
    }
    if with_beta:
        parts.insert(2, effects.transfer(with_beta))
    if any(search.over_best_seed for search in found.searches):
        parts.insert(0, effects.champions(found))
    missing = tables.reasons(*tables.group_reasons(found))
    subtitle = "Grouped by method and feedback level"
    return Section(f"{len(searches)} searches", subtitle, words.conclusions(found), parts, missing)


def _search_section(search: SearchRecord, found: SearchFindings, sentences: Sequence[str]) -> Section:
    paid = "" if search.dollars is None else f"{dollars_text(search.dollars)} paid · "
    subtitle = (
        f"{words.count(found.candidates, 'candidate')} · {len(search.validation.texts):,} validation and "
        f"{found.held_out_questions:,} held-out questions · {paid}run {search.run_id}"
    )
    missing = tables.reasons(found.figures.missing, found.missing)
    if not search.contenders:
        return Section(search.name, subtitle, sentences, [], missing)
    line = search.ancestry(search.leader)
    steps = [Step(line[0], "", _code(line[0].source, PythonLexer()))] * (len(line) > 1)
    for parent, child in pairwise(line):
        verdict = f"{search.verdicts[child].gain_pp:+z.1f} against {search.reference_of(child).name}"
        edit = diff(parent.source, child.source, parent.name, child.name)
        steps.append(Step(child, verdict, _code(edit, DiffLexer())))
    code = _code(line[-1].source, PythonLexer())
    return Section(search.name, subtitle, sentences, list(_parts(search, found)), missing, code, steps)


def _parts(search: SearchRecord, found: SearchFindings) -> Iterator[Plot | Table]:
    yield from tables.champion_tables(found)
    if found.figures.beta is not None:
        yield effects.transfer({"": ([search], found.figures)})
    yield tables.figures_table({"Value": found.figures})
    yield course.progress(search)
    yield tables.stages_table(found.figures)
    yield course.lineage(search)
    yield course.front(search)
    yield from tables.warm_up_table(found)
    if found.race:
        yield effects.race(found.race)
    yield from tables.race_table(found)
    if found.lattice:
        yield effects.lattice(found.lattice)
    yield from tables.lattice_table(found)
    yield tables.further_table(found)


def _code(text: str, lexer: Lexer) -> Markup:
    """Pygments escapes what it is given."""
    return Markup(pygments.highlight(text, lexer, _FORMATTER))
