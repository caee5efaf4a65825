"""Tables as Hugging Face and the video benchmarks write them, times, and rows that `predict` cannot use."""

import json
from datetime import time, timedelta

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import toolkit
from harness.errors import InputError
from tests.support.tables import MOMENT, ROW, good, make_folder, read, read_file, read_rows
from toolkit.data.literals import as_list
from toolkit.data.matching import matches
from toolkit.data.table import read_unlabelled
from toolkit.data.times import end_s

COLOURS = ["red", "green", "blue"]
QUICK = settings(derandomize=True, max_examples=100, deadline=None)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return make_folder(tmp_path_factory)


def numbered(pattern, first=0):
    return {pattern.format(number): colour for number, colour in enumerate(COLOURS, first)}


FORMS = {
    "Video-MME": {
        "video_id": "001",
        "videoID": "a",
        "options": ["A. red", "B. green", "C. blue"],
        "answer": "A",
    },
    "MVBench": {"video": "a.mp4", "candidates": COLOURS, "answer": "red", "start": 0, "accurate_start": 1},
    "NExT-QA": {"video": "a", "answer": 0, "qid": 6, "type": "CW", **numbered("a{}")},
    "EgoSchema": {"q_uid": "a", "answer": 0, **numbered("option {}")},
    "EgoSchema of lmms-eval": {"video_idx": "a", "option": ["A. red", "B. green", "C. blue"], "answer": "0"},
    "LongVideoBench": {
        "video_id": "b",
        "video_path": "a.mp4",
        "correct_choice": 0,
        "starting_timestamp_for_subtitles": 7,
        **numbered("option{}"),
        "option3": "N/A",
    },
    "MLVU": {"video_name": "a.mp4", "duration": 480, "candidates": COLOURS, "answer": "A"},
    "TempCompass": {"video_id": "a", "question": "Which?\nA. red\nB. green\nC. blue", "answer": "A. red"},
    "TempCompass captions": {
        "video_id": "a",
        "question": "Which?\nOption 1: red\nOption 2: green\nOption 3: blue",
        "answer": "Option 1: red",
    },
    "structs": {
        "video": {"bytes": None, "path": "a.mp4"},
        "options": {"B": "green", "A": "red", "C": "blue", "D": None},
        "answer": "A",
    },
    "labels and texts": {"video": "a", "choices": {"text": COLOURS, "label": [*"ABC"]}, "answerKey": "A"},
    "bare numbers": {"video": "a", "label": 0, **numbered("{}")},
    "from 1": {"video": "a", "correct_answer": "red", **numbered("Choice {}", 1)},
    "an index": {"video": "a", "alternatives": COLOURS, "answer_idx": 0},
}


@pytest.mark.parametrize("suffix", [".json", ".csv", ".parquet"])
@pytest.mark.parametrize("form", FORMS)
def test_published_forms_as_hugging_face_saves_them(folder, form, suffix):
    table, path = pyarrow.Table.from_pylist([{"question": "Which?"} | FORMS[form]] * 2), folder / f"q{suffix}"
    if suffix == ".parquet":
        pyarrow.parquet.write_table(table, path)
    elif suffix == ".csv":
        # Its own to_csv goes through pandas, and so prints lists as numpy does.
        pd.DataFrame({name: table[name].to_numpy() for name in table.column_names}).to_csv(path, index=False)
    else:
        path.write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist()))
    questions = good(read_file(path, folder))
    found = [(one.path.name, one.text, list(one.options), one.answer, one.start_s) for one in questions]
    assert found == [("a.mp4", "Which?", COLOURS, "A", None)] * 2


def test_init_knows_the_same_names(tmp_path):
    (tmp_path / "clips").mkdir()
    (tmp_path / "clips/a.mp4").touch()
    (tmp_path / "val.json").write_text(json.dumps([{"question": "Which?"} | FORMS["EgoSchema"]]))
    result = toolkit.init(tmp_path)
    assert (result.table, result.videos, result.notes) == ("val.json", "clips", [])


@pytest.mark.parametrize("content", [ROW, {"version": 2, "data": [ROW]}])
def test_a_json_object_that_is_a_row_or_holds_the_rows(folder, content):
    assert [one.answer for one in good(read(folder, json.dumps(content), "q.json"))] == ["B"]


def test_parquet_s_class_labels_and_times(folder):
    row = {
        "video": "a",
        "question": "Open?",
        "answer": 1,
        "start": time(0, 1),
        "end": timedelta(seconds=90.5),
    }
    features = {"info": {"features": {"answer": {"names": ["no", "yes"], "_type": "ClassLabel"}}}}
    table = pyarrow.Table.from_pylist([row], metadata={"huggingface": json.dumps(features)})
    pyarrow.parquet.write_table(table, path := folder / "q.parquet")
    (one,) = good(read_file(path, folder))
    assert (one.accepted, one.start_s, one.end_s) == (("yes",), 60, 90.5)


def test_a_list_of_answers_is_reported_only_beside_a_position(folder):
    row = {"options": None, "answers": COLOURS}
    assert "'answers' looks like options" in read_rows(folder, row | {"answer": 1})[1][0]
    assert good(read_rows(folder, row | {"answer": "red"}))[0].accepted == ("red",)


def test_a_name_that_fits_two_files_is_reported(tmp_path):
    for name in ("a.mp4", "a.mkv"):
        (tmp_path / name).touch()
    assert "can be a.mp4 or a.mkv" in read_rows(tmp_path, {"video": "a"})[1][0]


@QUICK
@given(st.lists(st.text("a ,'\"\\\n[]é1:", max_size=30), min_size=1, max_size=5))
def test_texts_as_numpy_prints_them(texts):
    assert as_list(str(np.array(texts, object))) == as_list(str([*map(np.str_, texts)])) == texts


@pytest.mark.parametrize(
    ("written", "seconds"),
    [
        *[(one, 90) for one in ("1:30", "01:30", "00:01:30", "0 days 00:01:30", "90 s", "１：３０")],
        *[(one, 90.5) for one in ("00:01:30,500", "1:30.5", "90,5")],
        *[(one, 1300.25) for one in ("1,300.25", "1.300,25", "1\xa0300,25", "1'300.25", "21:40.25")],
        ("90:00", 5400),
        ("1.300", 1.3),
    ],
)
def test_a_time_is_the_same_in_every_column(folder, written, seconds):
    assert good(read_rows(folder, {"end": written}))[0].end_s == seconds
    (one,) = good(read_rows(folder, MOMENT | {"start": written, "spans": [written, 9999]}))
    assert (one.start_s, one.spans) == (seconds, ((seconds, 9999),))


@pytest.mark.parametrize(
    "written", ["1:5", "1:60:00", "00:01:30:12", "1:30 PM", "25:30:00", "1,30.5", "-1:30"]
)
def test_what_is_no_time_is_reported(folder, written):
    for column in ("start", "end"):
        (problem,) = read_rows(folder, {column: written})[1]
        assert column in problem and written in problem


@QUICK
@given(st.integers(1, 50_000_000))
def test_a_time_in_any_spelling(ms):
    subtitle = f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02},{ms % 1000:03}"
    for written in (subtitle, str(timedelta(milliseconds=ms)), f"{ms / 1000:,.3f}"):
        assert end_s({"end": written}) == ms / 1000


@pytest.mark.parametrize(
    "spans",
    [
        "[1:30,1:45]",
        "[[00:01:30,000, 00:01:45,000]]",
        "1:30-1:45",
        "00:01:30,000 --> 00:01:45,000",
        "[ 90. 105.]",
        "[array([ 90., 105.])]",
        {"start": 90, "end": "1:45"},
        {"start": [90], "end": [105]},
        [{"start": 90, "end": 105}],
    ],
)
def test_spans_in_other_spellings(folder, spans):
    assert good(read_rows(folder, MOMENT | {"spans": spans}))[0].spans == ((90, 105),)


@pytest.mark.parametrize(
    "names",
    [("start", "end"), ("start_time", "end_time"), ("Start (s)", "End (s)"), ("clipStart", "clipEnd")],
)
def test_start_and_end_under_their_names(folder, names):
    clips = [(20, 25), (0, 25), (None, 25)]
    questions = good(read_rows(folder, *(dict(zip(names, clip, strict=True)) for clip in clips)))
    assert [(one.start_s, one.end_s) for one in questions] == [(20, 25), (None, 25), (None, 25)]
    stem = good(read_rows(folder, {"end": 25}))[0].id
    assert [one.id for one in questions] == [stem, f"{stem}-2", f"{stem}-3"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"start": 5, "end": 5}, "is not before end"),
        ({"start": 5, "duration": 2}, "'duration' looks like 'end'"),
        ({"start_time": 1, "end_time": 2, "end": None}, "'start_time' looks like 'start'"),
        (MOMENT | {"start": 20}, "hidden by start, 20"),
    ],
)
def test_a_doubtful_start_is_reported(folder, change, cause):
    (problem,) = read_rows(folder, change)[1]
    assert cause in problem


@pytest.mark.parametrize(
    ("answer", "question", "right", "wrong"),
    [
        ("00:01:30", "When?", ["1:30", "At 01:30.", "0:01:30"], ["1:30:00", "1:03", "30"]),
        ("00:01:30,500", "When?", ["1:30.5"], ["1:30"]),
        ("0.5", "What share is red?", ["0.50"], ["0.5%", "0.5 percent"]),
        ("0.5", "What percentage is red?", ["0.5%"], ["50%"]),
    ],
)
def test_clock_times_and_shares_as_open_answers(answer, question, right, wrong):
    assert [one for one in right + wrong if matches(one, answer, question)] == right


def unlabelled(folder, *lines):
    (folder / "new.jsonl").write_text(
        "\n".join(one if one == "{" else json.dumps(ROW | one) for one in lines)
    )
    return read_unlabelled(folder / "new.jsonl", folder, is_open=False)


def test_a_bad_row_without_gold_costs_only_itself(folder):
    lines = [{"video": "gone.mp4", "id": "7"}, {}, "{", {"end": "x", "start": "y"}, MOMENT, {"answer": 9}]
    questions, bad = unlabelled(folder, *lines)
    assert [one.place[-1] for one in questions] == ["2", "6"]
    assert [row.position for row in bad] == [0, 2, 3, 4]
    assert (bad[0].id, bad[0].video, bad[0].question) == ("7", "gone.mp4", "How many?")
    for row, cause in zip(bad, ["is not in", "not valid JSON", "start is 'y'", "is grounding"], strict=True):
        assert row.error.startswith(f"new.jsonl, line {row.position + 1}: ") and cause in row.error


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ([{}, {"end_frame": 3}], "looks like 'end'"),
        ([{"video": "x.mp4"}, {"video": "y.mp4"}], "none of its 2 videos"),
        ([{"question": None}], "no question"),
    ],
)
def test_a_problem_of_the_whole_table_stops_it(folder, lines, cause):
    with pytest.raises(InputError, match=cause):
        unlabelled(folder, *lines)
