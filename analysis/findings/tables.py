"""The findings as tables of text, which the terminal and the report both show."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from analysis.findings.figures import Figures
from analysis.findings.gain import Standing
from analysis.findings.groups import Findings
from analysis.findings.search import SearchFindings
from analysis.findings.words import CONTROLS, span
from analysis.money import dollars_text
from analysis.records import COST_UNIT
from analysis.stats.intervals import Interval
from analysis.stats.verdicts import PairedGain

MISSING = "missing"
UNKNOWN = "unknown"
COST_HEADING = COST_UNIT.capitalize()

_YES_OR_NO = {True: "yes", False: "no", None: MISSING}


@dataclass(frozen=True)
class Table:
    title: str
    headings: Sequence[str]  # the first column names the rows
    rows: Sequence[Sequence[str]]
    note: str = ""


def number(value: float | None, form: str = ".1f", interval: Interval | None = None) -> str:
    if value is None:
        return MISSING
    text = format(float(value), form.replace(".", "z.", 1))
    return f"{text} ({span(interval, 2 if '.2' in form else 1)})" if interval else text


def gain_text(gain: PairedGain | None) -> str:
    return number(gain.gain_pp, "+.1f", gain.interval) if gain else MISSING


def reasons(*missing: Mapping[str, str]) -> dict[str, list[str]]:
    """The names of what is missing, under each reason."""
    names: dict[str, list[str]] = defaultdict(list)
    for name, reason in {name: reason for some in missing for name, reason in some.items()}.items():
        names[reason].append(name.replace("_", " ").replace("beta", "β").replace("held out", "held-out"))
    return names


def group_reasons(found: Findings) -> Iterator[dict[str, str]]:
    for group in found.groups:
        yield {
            f"{name} of {group.name}": why for name, why in (group.figures.missing | group.missing).items()
        }
    for one in found.contrasts:
        yield {f"{name} of {one.first} over {one.second}": why for name, why in one.missing.items()}


def cost_columns(harnesses: Sequence[Standing]) -> dict[str, list[str]]:
    """What a question costs each, by heading. A measure that is known for none is left out."""
    tokens = [UNKNOWN if one.mean_tokens is None else f"{one.mean_tokens:,.0f}" for one in harnesses]
    dollars = [
        UNKNOWN if one.mean_dollars is None else dollars_text(1000 * one.mean_dollars) for one in harnesses
    ]
    columns = {
        COST_HEADING: [number(one.cost) for one in harnesses],
        "Tokens": tokens,
        "1,000 questions": dollars,
    }
    return {heading: cells for heading, cells in columns.items() if set(cells) != {UNKNOWN}}


def champion_tables(search: SearchFindings) -> Iterator[Table]:
    if not (search.champion and search.over_best_seed):
        return
    rivals = {one.against: one.held_out for one in (search.over_best_seed, *(search.matched or []))}
    rivals.pop(search.champion, None)
    rows, costs = [], cost_columns([search.champion, *rivals])
    for place, one in enumerate((search.champion, *rivals)):
        role = " (best seed)" if one == search.best_seed else " (champion)" if one == search.champion else ""
        cells = *(column[place] for column in costs.values()), number(one.validation), number(one.held_out)
        rows.append([one.name + role, *cells, gain_text(rivals[one]) if one in rivals else ""])
    floors = map(number, (search.figures.majority_validation, search.figures.majority))
    rows.append(["majority (best constant answer)", number(0), *[""] * (len(costs) - 1), *floors, ""])
    headings = ["Harness", *costs, "Validation", "Held-out", "Champion's gain"]
    note = f"The gain is on held-out, with a 95% interval clustered by {search.unit}."
    if len(costs) > 1:
        note += " Costs are those of a deployed harness, with no cache."
    yield Table("The champion", headings, rows, note)

    checks = {f"on unseen {search.unit}s": search.unseen_videos}
    checks |= {CONTROLS[name]: control for name, control in search.controls.items()}
    if rows := [
        [name, f"{one.questions:,}", number(one.champion), number(one.best_seed), gain_text(one.gain)]
        for name, one in checks.items()
        if one
    ]:
        headings = ["Scored", "Questions", "Champion", "Best seed", "Gain"]
        note = "A gain that survives without the video comes from a shortcut in the text."
        yield Table("Checks on held-out", headings, rows, note)


def _standing_cells(one: Standing | None) -> list[str]:
    return [number(one.cost), number(one.validation), number(one.held_out)] if one else [MISSING] * 3


def figures_table(columns: Mapping[str, Figures]) -> Table:
    """A column for each search or group."""
    cells = [_figure_cells(figures) for figures in columns.values()]
    rows = [[label, *(column[label] for column in cells)] for label in cells[0]]
    rows = [row for row in rows if set(row[1:]) != {MISSING}]
    note = "True gain, fit and noise are shares of the differences between candidates on validation."
    shares = [share for one in columns.values() for share in (one.beta, one.fit_share, one.noise_share)]
    if any(share is not None and not 0 <= share <= 1 for share in shares):
        note += " A share outside 0 to 1 means that there are too few questions to tell them apart."
    return Table("How much is real", ["Figure (95% interval)", *columns], rows, note)


def _figure_cells(f: Figures) -> dict[str, str]:
    bootstrap = f.beta if f.beta_bootstrap else None
    return {
        "True gain, β": number(f.beta, ".2f", f.beta_interval),
        "The same, resampling whole searches": number(bootstrap, ".2f", f.beta_bootstrap),
        "Fit to the validation questions": number(f.fit_share, ".2f"),
        "Noise": number(f.noise_share, ".2f"),
        "Gap: validation minus held-out": number(f.gap, "+.1f", f.gap_interval),
        "Leaked information, nats at least": number(f.leaked_information),
        "Champion inflation ω": number(f.inflation, "+.1f", f.inflation_interval),
        "Reliability of a verdict": number(f.reliability, ".2f", f.reliability_interval),
        "Changed answers that are fixes": number(f.fix_share, ".0%"),
        "Winners that got a child": number(f.winners_continued, ".0%"),
        "Losers that got a child": number(f.losers_continued, ".0%"),
        "Losers that did not lose on held-out": number(f.false_losers, ".0%"),
        f"Chance to lose a direction worth {f.gain:g}": number(f.lost_direction, ".0%"),
    }


def stages_table(figures: Figures) -> Table:
    def cell(value: float | None, form: str = ".1f") -> str:
        return "" if value is None else number(value, form)

    rows = [
        [
            stage.stage,
            str(stage.candidates),
            str(stage.stopped),
            cell(stage.best_score),
            cell(stage.clustered_noise),
            cell(stage.evaluations_per_combination),
            cell(stage.power, ".0%"),
            f"{stage.questions_needed:,}" if stage.questions_needed else "",
        ]
        for stage in figures.stages
    ]
    headings = ["Stage", "Tried", "Stopped", "Best", "Noise", "r", "Power", "Questions"]
    note = (
        "Noise is a verdict's, clustered. r is the evaluations per combination of mechanisms. "
        f"Power is at most the chance that r verdicts detect a gain of {figures.gain:g}; "
        "one verdict would need that many questions."
    )
    return Table("Stages", headings, rows, note)


def race_table(search: SearchFindings) -> Iterator[Table]:
    if search.race:
        rows = [
            [
                axis.name,
                str(len(axis.verdicts)),
                str(axis.effect.clusters),
                number(axis.effect.effect_pp, "+.1f"),
                "too few" if axis.effect.stderr_pp is None else number(axis.effect.stderr_pp),
                axis.outcome,
            ]
            for axis in search.race
        ]
        note = (
            "An effect is the mean verdict against H0. The gate admits one above 0.5 points and 1.64 "
            "standard errors, from a bootstrap over three or more clusters of candidates with one parent."
        )
        yield Table("The race", ["Axis", "Verdicts", "Clusters", "Effect", "Error", "Gate"], rows, note)


def lattice_table(search: SearchFindings) -> Iterator[Table]:
    if not (lattice := search.lattice):
        return
    rows = []
    for cell in lattice.contrasts:
        built, both = lattice.cells.get(cell), lattice.interactions.get(cell)
        if len(cell) == 1:
            name, effect = f"{cell}: {lattice.edits[cell]}", gain_text(lattice.main_effects[cell])
        else:
            interval = lattice.interaction_intervals[cell]
            name, effect = cell, number(both.effect_pp if both else None, "+.1f", interval)
        verdict = built.verdict.gain_pp if built and built.verdict else None
        rows.append([name, number(built.score if built else None), number(verdict, "+.1f"), effect])
    note = (
        "One edit has its main effect and several have their interaction, each with a 95% interval "
        f"clustered by {search.unit}. The gate picks {lattice.gate_pick}."
    )
    yield Table("The lattice", ["Cell", "Score", "Over H0", "Main effect or interaction"], rows, note)


def warm_up_table(search: SearchFindings) -> Iterator[Table]:
    if report := search.warm_up:
        rows = [
            [
                name,
                number(family.usage_share, ".0%"),
                number(family.importance_pp, "+.1f"),
                number(family.dose_response, "+.2f"),
                number(family.oracle_union_gain_pp),
                ", ".join(number(rung.gain_pp, "+.1f") for rung in family.ladder) or MISSING,
            ]
            for name, family in report.families.items()
        ]
        note = (
            f"Mean frames ran from {span(report.frames_range)}. "
            "Missing: no removal, use or pair of seeds gave evidence."
        )
        headings = [
            "Family",
            "Used by",
            "Removing it",
            "Dose response",
            "Oracle-union gain",
            "Ladder of seeds",
        ]
        yield Table("The warm-up", headings, rows, note)


def further_table(search: SearchFindings) -> Table:
    quotation, reuse = search.quotation, search.held_out_reuse
    quoted = quotation and (
        f"{quotation.in_validation} of {quotation.matched} matches in validation, "
        f"{quotation.ratio:.2f} × chance, p = {quotation.p:.2g}"
    )
    flips = search.over_best_seed and search.over_best_seed.held_out_flips
    flipped = flips and (
        f"{flips.fixed} and {flips.broken}, McNemar p by {search.unit} = {flips.clustered_p:.2g}"
    )
    values = {
        "Held-out answers fixed and broken against the best seed": flipped,
        "The champion's held-out score as forecast (90%)": search.forecast and span(search.forecast),
        "The same by the β of other searches": number(search.winner_forecast),
        "Chance that the champion's last step is a true gain": number(search.chance_true, ".0%"),
        "Frames stayed within 1.2 times the default": _YES_OR_NO[search.frame_lock_in],
        "Quotation test": quoted,
        "Earlier searches, and evaluations, on this held-out set": f"{reuse.searches}, {reuse.evaluations}",
    }
    rows = [[name, value or MISSING] for name, value in values.items()]
    return Table("Further figures", ["Figure", "Value"], rows)


def group_tables(found: Findings) -> Iterator[Table]:
    rows = [
        [
            search.name + ("" if search.state == "finished" else f" ({search.state})"),
            *_standing_cells(search.champion),
            number(search.figures.majority),
            gain_text(search.over_best_seed.held_out if search.over_best_seed else None),
        ]
        for search in found.searches
    ]
    headings = ["Search", COST_HEADING, "Validation", "Held-out", "Majority", "Over the best seed"]
    yield Table("The champions", headings, rows, "Majority is the best constant answer's score on held-out.")
    table = figures_table({group.name: group.figures for group in found.groups})
    judged = {search.run_id for search in found.searches if search.frame_lock_in is not None}
    ended = [(group.locked_in, len(judged.intersection(group.run_ids))) for group in found.groups]
    locked_in = [f"{locked} of {count}" if count else MISSING for locked, count in ended]
    more = [
        ["Searches locked in at the default frames", *locked_in],
        ["Divergence of seeds, median", *(number(group.median_divergence) for group in found.groups)],
    ]
    yield replace(table, rows=[*table.rows, *more])
    if rows := [
        [
            f"{one.first} over {one.second}",
            number(test.difference if test else None, "+.1f"),
            number(test.welch_t if test else None, ".2f"),
            f"{test.permutation_p:.2g}" if test else MISSING,
            f"{gain_text(matched.gain)} at {matched.frames:.1f}" if matched else MISSING,
        ]
        for one in found.contrasts
        for test, matched in [(one.held_out, one.matched_budget)]
    ]:
        note = (
            "p is from the one-sided permutation test. Matched, both groups keep to the cheaper's "
            f"{COST_UNIT}; that interval holds for these searches, and leaves out the luck of a search."
        )
        headings = ["On held-out", "Gain", "Welch's t", "p", f"At matched {COST_UNIT}"]
        yield Table("Group against group", headings, rows, note)
