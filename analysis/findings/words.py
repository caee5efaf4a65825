"""The findings in plain sentences, the conclusion first."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from analysis.findings.figures import Figures
from analysis.findings.gain import Comparison, Standing
from analysis.findings.groups import Findings
from analysis.findings.search import SearchFindings
from analysis.records import COST_UNIT, Dropped
from analysis.stats.intervals import Interval
from analysis.stats.verdicts import PairedGain

CONTROLS = {"no_frames": "with no frames", "other_video": "with another video's frames"}

_SHARES = {0.1: "little", 0.25: "about a quarter", 1 / 3: "about a third", 0.5: "about half"}
_SHARES |= {2 / 3: "about two thirds", 0.75: "about three quarters", 0.9: "nearly all", 1: "all"}
_SIGNIFICANT = 0.05
_MANY_UNREADABLE = 0.05


def conclusions(found: Findings) -> list[str]:
    if len(found.searches) == 1:
        return [*headline(found.searches[0]), *warnings(found.searches[0]), *_evidence(found)]
    flagged = [f"{search.name}: {warning}" for search in found.searches for warning in _doubts(search)]
    apart = ["The searches differ in their questions or their split, so only like groups are compared."]
    mixed = len({group.data for group in found.groups}) > 1
    return [*_groups(found), *flagged, *(apart if mixed else _evidence(found))]


def headline(search: SearchFindings) -> Iterator[str]:
    champion, gain = search.champion, search.over_best_seed
    if champion is None or gain is None:
        state = "is still running" if search.state == "running" else "was interrupted"
        yield f"The search {state}, so no gain has been checked on held-out."
        if champion and champion == search.best_seed:
            yield f"After {count(search.candidates, 'candidate')}, the seed {champion.name} still leads."
        elif champion and search.best_seed:
            lead = champion.validation - search.best_seed.validation
            yield (
                f"After {count(search.candidates, 'candidate')}, {champion.name} leads with "
                f"{champion.validation:.1f}% on validation, {lead:+.1f} over the best seed. That flatters it."
            )
        if (floor := search.figures.majority_validation) is not None:
            yield f"The best constant answer scores {floor:.1f}% on validation."
        return
    yield from outcome(champion, gain, search.matched or [], search.frame_cap)
    if search.beats_majority:  # or else a warning says both
        yield (
            f"The champion scores {champion.held_out:.1f}% on held-out, clearly above the "
            f"{search.figures.majority:.1f}% of the best constant answer."
        )
    unseen = search.unseen_videos
    if gain.against != champion and unseen and unseen.questions < search.held_out_questions:
        yield f"On unseen {search.unit}s alone, it is {unseen.gain.gain_pp:+.1f}, {_interval(unseen.gain)}."


def outcome(
    champion: Standing, over_seed: Comparison | None, matched: Sequence[Comparison], frame_cap: float | None
) -> Iterator[str]:
    """What a finished search found. `matched` is over the simple seeds at the champion's frames."""
    if over_seed is None or over_seed.against.run_id == champion.run_id:
        yield (
            f"Nothing beat the seed {champion.name} in the final choice, so it stays champion, "
            f"with {champion.held_out:.1f}% on held-out."
        )
    else:
        gain, before = over_seed.held_out, over_seed.validation.gain_pp
        if is_clear(gain) and gain.gain_pp > 0 and before > 1e-9:
            carried = f"Of the gain on validation, {_share(gain.gain_pp / before)} carried over."
        else:
            carried = f"On validation it was {before:+z.1f}."
        yield f"{gain_clause(gain, 'the best seed')} {carried}"
        yield f"The champion is {champion.name}, and the best seed {over_seed.against.name}."
        toughest = min(matched, key=lambda one: one.held_out.gain_pp, default=over_seed)
        if toughest.against != over_seed.against:
            net = gain_clause(toughest.held_out, toughest.against.name)
            yield f"At the champion's {champion.cost:.1f} {COST_UNIT}, it is {net}"
    if frame_cap and champion.mean_frames <= frame_cap:
        yield f"The champion was chosen under a cap of {frame_cap:g} mean frames, the best seed not."
    elif frame_cap:
        yield f"No harness kept to {frame_cap:g} mean frames, so the champion is the best of the cheapest."


def warnings(search: SearchFindings) -> Iterator[str]:
    """Reasons to doubt the held-out gain, and what limited the search."""
    yield from _doubts(search)
    reuse = search.held_out_reuse
    named = [count(reuse.searches, "earlier search", "earlier searches")] if reuse.searches else []
    named += [count(reuse.evaluations, "evaluation")] if reuse.evaluations else []
    if named:
        yield (
            f"This held-out set was already used by {' and '.join(named)}. "
            "If you chose among them by it, the gain is flattered too."
        )


def gain_clause(gain: PairedGain, rival: str, split: str = "held-out") -> str:
    """The end of a sentence: the gain, its interval, and whether luck explains it."""
    clear = "more than luck explains" if gain.gain_pp > 0 else "a real loss"
    luck = clear if is_clear(gain) else "that may be luck"
    return f"{gain.gain_pp:+z.1f} points over {rival} on {split}, {_interval(gain)}: {luck}."


def dropped_text(dropped: Sequence[Dropped]) -> str:
    sides = " and ".join(f"{n:,} {split}" for split, n in Counter(one.split for one in dropped).items())
    return (
        f"Dropped {count(len(dropped), 'question')} ({sides}) that no harness can be asked. "
        f"The first is {dropped[0].id!r}: {dropped[0].reason.rstrip('.')}."
    )


def unreadable(shares: Mapping[str, float]) -> Iterator[str]:
    """A sentence if it matters, from the shares of some harnesses by their names."""
    if max(shares.values(), default=0) > _MANY_UNREADABLE:
        each = " and ".join(f"{share:.0%} of the questions for {name}" for name, share in shares.items())
        yield (
            f"The model's reply was unreadable on {each}. "
            "If it reasons before it answers, raise harness.answer_tokens."
        )


def is_clear(gain: PairedGain) -> bool:
    """Whether luck does not explain it."""
    return gain.interval is not None and not gain.interval[0] <= 0 <= gain.interval[1]


def count(number: int, singular: str, plural: str | None = None) -> str:
    return f"{number:,} {singular if number == 1 else plural or singular + 's'}"


def span(interval: Interval, digits: int = 1) -> str:
    return f"{interval[0]:z.{digits}f} to {interval[1]:z.{digits}f}"


def _doubts(search: SearchFindings) -> Iterator[str]:
    score, floor = search.champion.held_out if search.champion else None, search.figures.majority
    if score is not None and floor is not None and not search.beats_majority:
        standing = "not clearly better" if score > floor + 1e-9 else "no better"
        yield (
            f"The champion, with {score:.1f}% on held-out, is {standing} than always giving the same answer, "
            f"which scores {floor:.1f}% without the video."
        )
    yield from search.notes
    finalists = filter(None, (search.best_seed, search.champion))
    yield from unreadable({one.name: one.unreadable_share for one in finalists})
    if search.dropped:
        yield dropped_text(search.dropped)
    for name, control in search.controls.items():
        if control and control.shortcut:
            yield (
                f"A shortcut in the text: {CONTROLS[name]}, the champion still beats the best seed by "
                f"{control.gain.gain_pp:.1f} points, {_interval(control.gain)}. The part of the gain that "
                f"needs the video is {control.needs_video.gain_pp:+.1f}, {_interval(control.needs_video)}."
            )
            break
    if (quotation := search.quotation) and quotation.p < _SIGNIFICANT:
        yield (
            f"The evolved code quotes validation questions {quotation.ratio:.1f} times as often as chance "
            f"would (p = {quotation.p:.2g}), which suggests that it was fitted to them."
        )


def _evidence(figures: Figures) -> Iterator[str]:
    if figures.beta is not None and figures.beta_interval:
        yield (
            f"Among the candidates, a point on validation was worth β = {figures.beta:z.2f} on held-out, "
            f"95% interval {span(figures.beta_interval, 2)}."
        )
    if figures.clustered_noise and figures.detectable_gain and figures.questions_needed:
        yield (
            f"On {figures.questions:,} validation questions a verdict carries {figures.clustered_noise:.1f} "
            f"points of noise, so it detects a gain of {figures.detectable_gain:.1f} four times in five. "
            f"A gain of {figures.gain:g} would take {figures.questions_needed:,} questions."
        )


def _groups(found: Findings) -> Iterator[str]:
    for group in found.groups:
        searches = count(len(group.run_ids), "search", "searches")
        if (gain := group.over_best_seed) is None:
            yield f"{group.name}, {searches}: no champion has been scored on held-out."
        else:
            yield f"{group.name}, {searches}: {gain_clause(gain, 'the best seed')}"
    for contrast in found.contrasts:
        if test := contrast.held_out:
            luck = "more than luck explains" if test.permutation_p <= _SIGNIFICANT + 1e-9 else "no clear lead"
            yield (
                f"{contrast.first} is {test.difference:+.1f} points over {contrast.second} on held-out: "
                f"{luck} (one-sided p = {test.permutation_p:.2g})."
            )


def _interval(gain: PairedGain) -> str:
    if gain.interval is None:
        return "with no interval, since there is one video or group"
    return f"95% interval {span(gain.interval)}"


def _share(share: float) -> str:
    return _SHARES[min(_SHARES, key=lambda known: abs(known - share))]
