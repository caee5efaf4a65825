"""Copies of a video stay on one side, units, and what existing tables keep."""

import json
import os
import shutil
from itertools import permutations
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.cache import Store
from harness.errors import InputError
from harness.video.clip import VideoLibrary
from tests.support.tables import good, read, read_rows
from toolkit.data.copies import keep_together
from toolkit.data.dataset import load_dataset, video_problems
from toolkit.data.formats import read_data
from toolkit.data.questions import Question
from toolkit.data.settings import DataSettings

COPIES = ["0.y4m", "copy.y4m", "soft.y4m", "hard.y4m", "../videos/0.y4m"]
VAL, OUT = "validation", "held-out"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("copies") / "videos").mkdir()
    for number in range(5):  # of 4 s, written out, since an encoder's bytes change with its version
        frame = b"FRAME\n" + bytes([100 + number]) * 384
        (folder / f"{number}.y4m").write_bytes(b"YUV4MPEG2 W16 H16 F1:1 Ip A1:1 C420\n" + frame * 4)
    shutil.copy(folder / "0.y4m", folder / "copy.y4m")
    (folder / "soft.y4m").symlink_to("0.y4m")
    os.link(folder / "0.y4m", folder / "hard.y4m")
    (folder / "broken.y4m").write_text("no video")
    return folder


@pytest.fixture(scope="module")
def load():
    library = VideoLibrary(Store())
    return lambda rows: load_dataset(*rows, library, ())


def test_a_table_keeps_the_ids_sides_and_fingerprint_that_its_runs_were_tracked_with(folder, load):
    table = """video,question,options,answer,category,group,end,choices,video_id,question_id,label
0.y4m,Why?,"['x', 'y']",B,,,,"[1, 2]",7,q1,0
0.y4m,Why?,"['x', 'y']",y,,,,,,,
./1.y4m,How many?,"[3, 1, 2.50]",1,count,,"2,5",,,,
2.y4m,What?,,"['sofa', 2.50]",,G,,,,,
3.y4m,What?,,3,,g,3,,,,
3.y4m,Who?,"[""A. me"", ""B. you""]",A,,other,,,,,
4.y4m,"Which?
A. red
B. blue",,red,,,,,,,
"""
    dataset = load(read(folder, table))
    assert [(one.id, one.split) for one in dataset.questions] == [
        ("c630e122f48d", VAL),
        ("c630e122f48d-2", VAL),
        ("4a88bff9ec42", OUT),
        ("370a3d45a110", VAL),
        ("cc27d51f8d6c", VAL),
        ("1fcd37c33642", OUT),
        ("6f0635f4ecc3", VAL),
    ]
    assert dataset.fingerprint == "cc0b0361dc159d20da407a05212761af63e2cadaae391ec12f7bd1901f278699"


def test_start_is_in_the_fingerprint_and_before_the_video_s_end(folder, load):
    def fingerprint(start):
        return load(read_rows(folder, {"video": "0.y4m", "start": start})).fingerprint

    assert fingerprint(None) == fingerprint(0) != fingerprint(1)
    rows = [{"video": "0.y4m", "start": 3}, {"video": "0.y4m", "start": 4}, {"video": "broken.y4m"}]
    _, late, broken = questions = good(read_rows(folder, *rows))
    problems = video_problems(questions, VideoLibrary(Store()))
    assert list(problems) == [late.id, broken.id]
    assert "ends at 4 s" in problems[late.id] and "is broken" in problems[broken.id]
    with pytest.raises(InputError, match="line 2: start is 4 s"):
        load((questions, []))


@pytest.mark.parametrize("seed", range(4))
def test_copies_join_the_side_that_most_of_them_drew(folder, load, seed):
    rows = read_rows(folder, *({"video": name} for name in [*COPIES, "1.y4m"]), split_seed=seed)
    drawn = [one.split for one in rows[0]]
    questions = load(rows).questions
    assert [one.split for one in questions] == [max(drawn[:5], key=drawn[:5].count)] * 5 + drawn[5:]
    assert [one.video for one in questions] == [*COPIES, "1.y4m"]
    assert [one.unit for one in questions] == [min(COPIES)] * 5 + ["1.y4m"]


def test_a_written_split_draws_copies_and_their_groups_after_it(folder, load):
    rows = [
        {"video": "0.y4m", "split": OUT},
        {"video": "copy.y4m", "group": "g"},
        {"video": "1.y4m", "group": "g"},
    ]
    questions = load(read_rows(folder, *rows, {"video": "2.y4m"}, validation=1)).questions
    assert [(one.split, one.unit) for one in questions] == [(OUT, "g")] * 3 + [(VAL, "2.y4m")]


def test_copies_written_on_both_sides_are_reported_but_one_name_is_not(folder, load):
    first = {"video": "0.y4m", "split": VAL}
    assert len(load(read_rows(folder, first, first | {"split": OUT})).side(OUT)) == 1
    with pytest.raises(InputError, match=r"'0\.y4m' and 'copy\.y4m' are the same video"):
        load(read_rows(folder, first, {"video": "copy.y4m", "split": OUT}))


@pytest.mark.parametrize(
    ("rows", "units"),
    [
        ([("0", "b", None), ("1", "B", None), ("0", "", 2), ("2", "", None)], ["B", "B", "B", "2.y4m"]),
        ([("0", "a", 1), ("0", "b", 2), ("0", "", 3)], ["a", "b", "0.y4m"]),
        ([("0", "a", None), ("0", "b", None)], ["a", "a"]),
    ],
    ids=["a group and its videos", "groups with clips of their own", "groups that see the same"],
)
def test_units(folder, load, rows, units):
    table = [{"video": f"{name}.y4m", "group": group, "start": start} for name, group, start in rows]
    assert [one.unit for one in load(read_rows(folder, *table)).questions] == units


def test_a_benchmark_that_is_split_by_video_keeps_copies_together(folder, load):
    rows = [
        {"qry_text": "When?", "src_video_path": name, "answering_time_interval": [1, 2]}
        for name in COPIES[:4]
    ]
    (folder / "t2v.json").write_text(json.dumps(rows))
    read = read_data(DataSettings(format="momentseeker", path=folder, videos=folder), folder)
    assert {one.split for one in read[0]} == {VAL, OUT}
    assert {one.split for one in load(read).questions} == {OUT}


def test_a_benchmark_that_is_split_by_question_keeps_its_sizes(folder, load):
    row = {"question": "Why?", "candidates": ["x", "y"], "correct_choice": 0}
    (folder / "lvb_val.json").write_text(json.dumps([row | {"id": n, "video_path": n} for n in COPIES[:3]]))
    dataset = load(read_data(DataSettings(format="longvideobench", path=folder, videos=folder), folder))
    assert (len(dataset.side(VAL)), {one.unit for one in dataset.questions}) == (1, {"0.y4m"})


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(
        st.tuples(st.sampled_from(["a1", "a2", "b1", "b2", "c1"]), st.sampled_from(["", "g", "h"])),
        max_size=4,
    ),
    st.sets(st.sampled_from(["a1", "a2", "b1", "b2", "c1", "g", "h"])),
)
def test_no_copy_or_group_is_on_both_sides_in_any_order(rows, validating):
    questions = [
        Question(str(n), "", video, Path(video), "?", (), "", side, group=group, split_by="video")
        for n, (video, group) in enumerate(rows)
        for side in [VAL if (group or video) in validating else OUT]
    ]
    digests = {one.path: one.video[0] for one in questions}
    (result,) = {frozenset(keep_together(order, digests)[0]) for order in permutations(questions)}
    for one, other in permutations(result, 2):
        is_copy = one.video != other.video and one.video[0] == other.video[0]
        if is_copy or (one.group and one.group == other.group):
            assert (one.split, one.unit) == (other.split, other.unit)
