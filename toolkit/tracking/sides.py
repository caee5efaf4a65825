"""A tracked search's questions for the statistics: what goes together, and the floor under scores."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from analysis.records import SplitRecord
from toolkit.data.majority import majority
from toolkit.data.questions import Question
from toolkit.data.tokens import fold
from toolkit.tracking.store import Row


def with_units(rows: Sequence[Row]) -> Sequence[Row]:
    """Where no `unit` was tracked, the rows that share a group or a video make one."""
    if all(row.get("unit") for row in rows):
        return rows
    links = [(f"video {row['video']}", f"group {fold(row['group'])}") for row in rows if row.get("group")]
    joined = DisjointSet([*(f"video {row['video']}" for row in rows), *(group for _, group in links)])
    for link in links:
        joined.merge(*link)
    return [{**row, "unit": joined[f"video {row['video']}"]} for row in rows]


def side_of(rows: Sequence[Row], logged_majority: float | None, *, own_scorer: bool) -> SplitRecord:
    """The rows of one split, with their units. `own_scorer` is whether the user's code marks open ones."""
    return SplitRecord(
        [row["question"] for row in rows],
        np.array([row["unit"] for row in rows]),
        _majority(rows, own_scorer) if logged_majority is None else logged_majority,
    )


def _majority(rows: Sequence[Row], own_scorer: bool) -> float | None:
    questions = list(map(_question, rows))
    if not questions or (own_scorer and any(question.is_open for question in questions)):
        return None
    return majority(questions).score


def _question(row: Row) -> Question:
    spans = tuple((start, end) for start, end in row.get("spans") or ())
    is_open = not (row["options"] or spans)
    return Question(
        id=row["id"],
        place="",
        video=row["video"],
        path=Path(),
        text=row["question"],
        options=tuple(row["options"]),
        answer=row["answer"],
        split=row["split"],
        spans=spans,
        is_open=is_open,
        accepted=tuple(row["answer"].split(" | ")) if is_open else (),
    )
