"""The findings in plain sentences, the conclusion first."""

from collections import Counter
from collections.abc import Iterator, Sequence

from analysis.findings.figures import Figures
from analysis.findings.groups import Findings
from analysis.findings.search import SearchFindings
from analysis.intervals import Interval
from analysis.records import Dropped
from analysis.verdicts import PairedGain

CONTROLS = {"no_frames": "with no frames", "other_video": "with another video's frames"}

_SHARES = {0.1: "little", 0.25: "about a quarter", 1 / 3: "about a third", 0.5: "about half"}
_SHARES |= {2 / 3: "about two thirds", 0.75: "about three quarters", 0.9: "nearly all", 1: "all"}
_SIGNIFICANT = 0.05


def conclusions(found: Findings) -> list[str]:
    if len(found.searches) == 1:
        return [*headline(found.searches[0]), *warnings(found.searches[0]), *_evidence(found)]
    flagged = [f"{search.name}: {warning}" for search in found.searches for warning in _artefacts(search)]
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
        return
    if gain.against == champion:
        yield f"No gain: the seed {champion.name} stayed champion, with {champion.held_out:.1f}% on held-out."
    elif (share := search.carried_over) is not None and share > 0 and is_clear(gain.held_out):
        start = (
            f"{gain.held_out.gain_pp:+.1f} points over the best seed on held-out, {_interval(gain.held_out)}"
        )
        yield f"{start}; {_share(share)} of the validation gain carried over."
    else:
        before = gain.validation.gain_pp
        yield f"{reading(gain.held_out, 'the best seed')} On validation it was {before:+z.1f}."
    if search.frame_cap:
        yield f"The champion was chosen under a cap of {search.frame_cap:g} mean frames, the best seed not."
    if gain.against == champion:
        return
    toughest = min(search.matched or [], key=lambda one: one.held_out.gain_pp, default=None)
    if toughest and toughest.against != gain.against:
        yield (
            f"At the champion's {champion.mean_frames:.1f} frames, it is {toughest.held_out.gain_pp:+.1f} "
            f"over {toughest.against.name}, {_interval(toughest.held_out)}."
        )
    unseen = search.unseen_videos
    if unseen and unseen.questions < search.held_out_questions:
        yield f"On unseen videos alone, it is {unseen.gain.gain_pp:+.1f}, {_interval(unseen.gain)}."


def warnings(search: SearchFindings) -> Iterator[str]:
    """Reasons to doubt the held-out gain."""
    yield from _artefacts(search)
    reuse = search.held_out_reuse
    uses = [
        count(reuse.searches, "earlier search", "earlier searches"),
        count(reuse.evaluations, "evaluation"),
    ]
    if named := [
        use for use, number in zip(uses, (reuse.searches, reuse.evaluations), strict=True) if number
    ]:
        yield (
            f"This held-out set was already used by {' and '.join(named)}. "
            "If you chose among them by it, the gain is flattered too."
        )


def reading(gain: PairedGain, rival: str, split: str = "held-out") -> str:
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


def is_clear(gain: PairedGain) -> bool:
    """Whether luck does not explain it."""
    return gain.interval is not None and not gain.interval[0] <= 0 <= gain.interval[1]


def count(number: int, singular: str, plural: str | None = None) -> str:
    return f"{number:,} {singular if number == 1 else plural or singular + 's'}"


def span(interval: Interval, digits: int = 1) -> str:
    return f"{interval[0]:z.{digits}f} to {interval[1]:z.{digits}f}"


def _artefacts(search: SearchFindings) -> Iterator[str]:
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
    if figures.verdict_noise and figures.detectable_gain and figures.questions_needed:
        yield (
            f"On {figures.questions:,} validation questions a verdict carries {figures.verdict_noise:.1f} "
            f"points of noise, so it detects a gain of {figures.detectable_gain:.1f} four times in five. "
            f"A gain of {figures.gain:g} would take {figures.questions_needed:,} questions."
        )


def _groups(found: Findings) -> Iterator[str]:
    for group in found.groups:
        searches = count(len(group.run_ids), "search", "searches")
        if (gain := group.over_best_seed) is None:
            yield f"{group.name}, {searches}: no champion has been scored on held-out."
        else:
            yield f"{group.name}, {searches}: {reading(gain, 'the best seed')}"
    for contrast in found.contrasts:
        if test := contrast.held_out:
            luck = "more than luck explains" if test.permutation_p <= _SIGNIFICANT + 1e-9 else "no clear lead"
            yield (
                f"{contrast.first} is {test.difference:+.1f} points over {contrast.second} on held-out: "
                f"{luck} (one-sided p = {test.permutation_p:.2g})."
            )


def _interval(gain: PairedGain) -> str:
    return (
        f"95% interval {span(gain.interval)}"
        if gain.interval
        else "with no interval, since there is one video"
    )


def _share(share: float) -> str:
    return _SHARES[min(_SHARES, key=lambda known: abs(known - share))]
