"""Searches grouped by data, method and feedback level, and the groups against each other."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean, median

import numpy as np

from analysis.findings import gain
from analysis.findings.figures import NO_CHAMPION, Figures, figures, mean_of_searches
from analysis.findings.missing import Reasons, need
from analysis.findings.search import SearchFindings, search_findings
from analysis.records import HarnessRecord, SearchRecord
from analysis.stats.groups import GroupTest, divergence, group_test
from analysis.stats.intervals import Estimate, MissingError, Sample
from analysis.stats.verdicts import PairedGain, answered, percent

DEFAULT_GAIN_PP = 1.0

# The paper expects the earlier to do better, and a one-sided test needs its side fixed beforehand.
_ORDER = ("srsi", "brsi", "blindfolded", "trace", "multimodal")


@dataclass(frozen=True)
class Group:
    name: str
    data: str  # the fingerprint
    run_ids: list[str]
    held_out: float | None  # the champions' mean
    over_best_seed: PairedGain | None  # on held-out; its interval is for these searches, not for further ones
    locked_in: int  # searches whose champion kept to the default frames
    divergence: dict[str, float] | None  # by family
    median_divergence: float | None
    figures: Figures
    missing: dict[str, str]


@dataclass(frozen=True)
class MatchedBudget:
    """Each search's validation best under the mean cost of the champions of the cheaper group."""

    frames: float  # that cost
    questions: int  # the held-out ones that all of those harnesses answered
    gain: PairedGain  # of the first group; its interval is for these searches, not for further ones


@dataclass(frozen=True)
class Contrast:
    first: str
    second: str
    held_out: GroupTest | None
    matched_budget: MatchedBudget | None
    missing: dict[str, str]


@dataclass(frozen=True)
class Findings(Figures):
    """Its own figures are pooled over all the searches."""

    searches: list[SearchFindings]
    groups: list[Group]
    contrasts: list[Contrast]


def findings(searches: Sequence[SearchRecord], gain_pp: float) -> Findings:
    groups: dict[str, list[SearchRecord]] = {}
    mixed = len({search.data for search in searches}) > 1
    for search in sorted(searches, key=lambda one: (_ORDER.index(one.method), _ORDER.index(one.feedback))):
        where = f" on data {search.data[:6]}" if mixed else ""
        groups.setdefault(f"{search.method} {search.feedback}{where}", []).append(search)
    found = {
        search: search_findings(search, [peer for peer in members if peer is not search], gain_pp)
        for members in groups.values()
        for search in members
    }

    def pooled(members: Sequence[SearchRecord]) -> Figures:
        return figures(members, gain_pp) if len(members) > 1 else found[members[0]].figures

    return Findings(
        **vars(pooled(searches)),
        searches=[found[search] for search in searches],
        groups=[
            _group(name, {s: found[s] for s in members}, pooled(members)) for name, members in groups.items()
        ],
        contrasts=[
            _contrast(*pair, *map(groups.__getitem__, pair))
            for pair in combinations(groups, 2)
            if groups[pair[0]][0].data == groups[pair[1]][0].data
        ],
    )


def _group(name: str, members: dict[SearchRecord, SearchFindings], pooled: Figures) -> Group:
    why = Reasons()
    over_seed = why.attempt("over_best_seed", lambda: _over_best_seed(list(members)))
    scores = _held_out_scores(list(members))
    evolved = [search.evolved for search in members if search.evolved]
    users = [Counter(family for one in harnesses for family in one.families) for harnesses in evolved]
    ratios = why.attempt("divergence", lambda: divergence(users, list(map(len, evolved))))
    return Group(
        name=name,
        data=next(iter(members)).data,
        run_ids=[search.run_id for search in members],
        held_out=why.attempt("held_out", lambda: fmean(need(scores or None, NO_CHAMPION))),
        over_best_seed=PairedGain(over_seed.value, over_seed.interval) if over_seed else None,
        locked_in=sum(bool(found.frame_lock_in) for found in members.values()),
        divergence=ratios,
        median_divergence=median(ratios.values()) if ratios else None,
        figures=pooled,
        missing=dict(why),
    )


def _over_best_seed(searches: Sequence[SearchRecord]) -> Estimate:
    samples = [
        Sample(100 * (best.held_out - search.best_seed.held_out)[None], search.held_out.units.tolist())
        for search in searches
        if (best := search.champion)
    ]
    return mean_of_searches(need(samples or None, NO_CHAMPION))


def _contrast(first: str, second: str, ours: list[SearchRecord], theirs: list[SearchRecord]) -> Contrast:
    why = Reasons()
    ours, theirs = ([search for search in group if search.champion] for group in (ours, theirs))
    test = why.attempt("held_out", lambda: group_test(_held_out_scores(ours), _held_out_scores(theirs)))
    matched = why.attempt("matched_budget", lambda: _matched_budget(ours, theirs))
    return Contrast(first, second, test, matched, dict(why))


def _matched_budget(*groups: list[SearchRecord]) -> MatchedBudget:
    if not all(groups):
        raise MissingError("it needs a finished search in each group")
    champions = [[gain.champion_of(search) for search in group] for group in groups]
    costs = [fmean(one.cost for one in harnesses) for harnesses in champions]
    picks: list[list[HarnessRecord]] = [
        harnesses if cost == min(costs) else [gain.best_under(search, min(costs)) for search in group]
        for group, harnesses, cost in zip(groups, champions, costs, strict=True)
    ]
    ours, theirs = (np.mean([one.held_out for one in harnesses], axis=0) for harnesses in picks)
    both = int(answered(ours, theirs).sum())
    return MatchedBudget(min(costs), both, groups[0][0].held_out.gain(theirs, ours))


def _held_out_scores(searches: Sequence[SearchRecord]) -> list[float]:
    return [percent(search.champion.held_out) for search in searches if search.champion]
