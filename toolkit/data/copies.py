"""Rows that belong together: those of one video, of its copies under other names, and of one group."""

import logging
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from toolkit.data.questions import Question, Split
from toolkit.data.splits import digest
from toolkit.data.tokens import fold

__all__ = ["keep_together"]

logger = logging.getLogger(__name__)


def keep_together(
    questions: Sequence[Question], digests: Mapping[Path, str]
) -> tuple[list[Question], list[str]]:
    """The questions with their units and with copies on one side, and a problem where `split` forbids that.

    `digests` are those of the videos' bytes.
    """
    names: defaultdict[str, set[str]] = defaultdict(set)
    for one in questions:
        names[digests[one.path]].add(one.video)
    copied = {path: content for path, content in digests.items() if len(names[content]) > 1}
    if not copied and not any(one.group for one in questions):
        return [replace(one, unit=one.video) for one in questions], []

    sides: dict[str, Split] = {}
    problems = []
    movable = [one for one in questions if one.split_by != "question"]
    for rows in _joined(movable, ([_owner(one), copied.get(one.path)] for one in movable)):
        if len({one.split for one in rows}) == 1 or not any(one.path in copied for one in rows):
            continue
        written = {one.split: one for one in reversed(rows) if one.split_by == "column"}
        if len(written) > 1:
            copy = next(copied[one.path] for one in (*written.values(), *rows) if one.path in copied)
            problems.append(_conflict(written["validation"], written["held-out"], sorted(names[copy])))
        else:
            sides |= dict.fromkeys((one.id for one in rows), next(iter(written), None) or _larger_side(rows))
    if n_moved := sum(sides.get(one.id, one.split) != one.split for one in questions):
        logger.info("%d question(s) changed sides, to stay with a copy of their video.", n_moved)
    units = _units(questions, copied)
    return [
        replace(one, split=sides.get(one.id, one.split), unit=units[one.id]) for one in questions
    ], problems


def _units(questions: Sequence[Question], copied: Mapping[Path, str]) -> dict[str, str]:
    """By a question's id. Groups that share a video stay apart if each has clips of its own in it."""
    groups: defaultdict[str, set[str]] = defaultdict(set)
    for one in questions:
        if one.group:
            groups[one.video].add(fold(one.group))
    links = (
        [
            _owner(one),
            copied.get(one.path),
            ("video", one.video)
            if len(groups[one.video]) < 2
            else ("clip", one.video, one.start_s, one.end_s),
        ]
        for one in questions
    )
    units: dict[str, str] = {}
    for rows in _joined(questions, links):
        name = min({one.group for one in rows if one.group} or {one.video for one in rows})
        units |= dict.fromkeys((one.id for one in rows), name)
    return units


def _owner(question: Question) -> Hashable:
    """What its side was drawn for."""
    return ("group", fold(question.group)) if question.group else ("video", question.video)


def _joined(questions: Sequence[Question], links: Iterable[Sequence[Hashable]]) -> list[list[Question]]:
    """The sets of questions that are connected through their links. None links nothing."""
    from scipy.cluster.hierarchy import DisjointSet  # slow to import, and most tables need none

    sets, firsts = DisjointSet(), []
    for first, *others in links:
        firsts.append(first)
        for link in filter(None, (first, *others)):
            sets.add(link)
            sets.merge(first, link)
    joined = defaultdict(list)
    for question, first in zip(questions, firsts, strict=True):
        joined[sets[first]].append(question)
    return list(joined.values())


def _larger_side(rows: Sequence[Question]) -> Split:
    """A tie goes by a hash of the names, so that it favours no side and the order of rows has no say."""
    sizes = Counter(one.split for one in rows)
    return max(rows, key=lambda one: (sizes[one.split], digest(_owner(one)), one.split)).split


def _conflict(one: Question, other: Question, copies: Sequence[str]) -> str:
    return (
        f"{one.place}: `split` puts this row in {one.split} and {other.place} in {other.split}, but they "
        f"belong together, since {copies[0]!r} and {copies[1]!r} are the same video. "
        "Give these rows the same split, or remove the copy."
    )
