"""What `analyze` reads from a search's questions: their units and the floor, tracked or not."""

import json
from pathlib import Path

import pytest

import toolkit
from toolkit.tracking.reading import SearchReader
from toolkit.tracking.sides import side_of, with_units
from toolkit.tracking.store import QUESTIONS, Tracker


def row(video, group="", answer="A", options=("Yes", "No"), split="held-out", spans=()):
    texts = {"id": f"{video} {group}", "question": "Is it?", "video": video, "group": group}
    return {**texts, "split": split, "answer": answer, "options": list(options), "spans": list(spans)}


def test_rows_without_units_go_together_by_group_and_by_video():
    rows = [
        row("1", "Gym"),
        row("2", "gym"),
        row("3"),
        row("gym"),
        row("2", "street"),
        row("4", "street"),
        row("4"),
    ]
    units = [one["unit"] for one in with_units(rows)]
    assert [units.index(unit) for unit in units] == [0, 0, 2, 3, 0, 0, 0]
    tracked = [{**one, "unit": "copies"} for one in rows]
    assert with_units(tracked) == tracked


@pytest.mark.parametrize(
    ("golds", "own_scorer", "expected"),
    [
        ([{"answer": letter} for letter in "ABBB"], True, 75),
        ([{"answer": text, "options": ()} for text in ("cat | two", "2", "dog", "Two")], False, 75),
        ([{"answer": "cat", "options": ()}], True, None),
        ([{"answer": "", "options": (), "spans": [[0, end]]} for end in (4, 8)], False, 75),
    ],
    ids=["choice", "open", "open, with the user's scorer", "grounding"],
)
def test_a_floor_that_was_not_tracked_comes_from_the_questions(golds, own_scorer, expected):
    rows = with_units([row(str(number), **gold) for number, gold in enumerate(golds)])
    assert side_of(rows, None, own_scorer=own_scorer).majority == expected
    assert side_of(rows, 0.0, own_scorer=own_scorer).majority == 0


def test_analyze_reads_groups_floors_and_notes_from_the_store(project):
    tracker = Tracker(create=True)
    run_id = tracker.start("search", {"vh.kind": "search", "vh.format": "1", "vh.data": "data"})
    params = {"search.method": "srsi", "search.seed": 0, "harness.frames": 4, "data.scorer": None}
    tracker.log(run_id, params=params)
    rows = [row(str(n), f"g{n // 2}", "AAAB"[n]) for n in range(4)]
    rows += [row("v", answer="A", split="validation"), row("w", answer="B", split="validation")]
    tracker.log_table(run_id, QUESTIONS, rows)
    found = toolkit.analyze(run_id)
    assert (found.majority, found.majority_validation, found.searches[0].unit) == (75, 50, "group")
    assert "The best constant answer scores 50.0% on validation." in found.conclusions
    assert len(set(SearchReader(tracker).search(run_id).held_out.units)) == 2

    note = "The subtitles went <b>unused</b>."
    tracker.log(
        run_id, metrics={"majority": 80, "majority_validation": 60}, tags={"vh.notes": json.dumps([note])}
    )
    found = toolkit.analyze(run_id, report="report.html")
    assert (found.majority, found.majority_validation, note in found.conclusions) == (80, 60, True)
    assert "The subtitles went &lt;b&gt;unused&lt;/b&gt;." in Path("report.html").read_text()
