"""The candidates that stand for a search: its random sample, and weights that undo early stopping."""

from collections.abc import Sequence

import numpy as np

from analysis.records import HarnessRecord, SearchRecord
from analysis.stats.intervals import Array, MissingError, Sample
from analysis.stats.verdicts import answered, changes

_BROKEN_PP = 10  # candidates this far below the best seed say nothing of the differences among the rest


def with_audit(searches: Sequence[SearchRecord]) -> list[SearchRecord]:
    if audited := [search for search in searches if search.audited]:
        return audited
    if any(search.state == "running" for search in searches):
        raise MissingError("it needs the audit's held-out scores, which come when the search ends")
    raise MissingError("it needs held-out scores of a random sample of candidates, and there was no audit")


def is_unbroken(search: SearchRecord, harness: HarnessRecord) -> bool:
    return harness.score >= search.best_seed.score - _BROKEN_PP - 1e-9


def transfer_sample(searches: Sequence[SearchRecord]) -> tuple[list[Array], list[Sample]]:
    """For each search, the sample's validation scores and its held-out answers, in percent."""
    validation, held_out = [], []
    for search in with_audit(searches):
        if len(harnesses := [one for one in search.audit_sample if is_unbroken(search, one)]) > 1:
            validation.append(np.array([one.score for one in harnesses]))
            held_out.append(_sample(search, np.array([100 * one.held_out for one in harnesses])))
    return validation, held_out


def verdict_sample(searches: Sequence[SearchRecord]) -> tuple[list[Array], list[Sample]]:
    """For each search, the sample's differences from their references, in points, on each split.

    Clones are left out.
    """
    validation, held_out = [], []
    for search in with_audit(searches):
        pairs = [(one, search.reference_of(one)) for one in search.audit_sample]
        if pairs := [(a, b) for a, b in pairs if differences(b.validation, a.validation).any()]:
            validation.append(np.array([100 * differences(b.validation, a.validation) for a, b in pairs]))
            table = np.array([100 * differences(b.held_out, a.held_out) for a, b in pairs])
            held_out.append(_sample(search, table))
    if not validation:
        raise MissingError("no audited candidate's answers differ from its reference's")
    return validation, held_out


def population(search: SearchRecord) -> dict[HarnessRecord, float]:
    """The candidates with all their validation answers, and how many each stands for.

    Those that were stopped are the worse ones, so the few that the audit completed stand for them all.
    """
    weights = {one: 1.0 for one in search.evolved if one.status == "scored"}
    if n_stopped := len(search.evolved) - len(weights):
        completed = [one for one in with_audit([search])[0].audit_sample if one.status == "stopped"]
        weights |= {one: n_stopped / len(completed) for one in completed}
    return weights


def differences(reference: Array, scores: Array) -> Array:
    """+1 for a fixed answer, −1 for a broken one, and NaN where one of the two was not asked."""
    return np.where(answered(reference, scores), changes(reference, scores), np.nan)


def _sample(search: SearchRecord, table: Array) -> Sample:
    # Every row is cut to the audit's questions, though the front has answered more.
    part = answered(*(one.held_out for one in search.audit_sample), *table)
    videos = search.held_out.units[part].tolist()
    return Sample(table[:, part], videos, len(search.audited) / len(search.evolved))
