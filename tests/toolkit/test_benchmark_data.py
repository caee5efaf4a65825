"""The benchmarks' readers. Empty files play the videos."""

import json
import math
from collections import Counter
from dataclasses import replace
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

import toolkit
from harness.cache import Store
from harness.errors import InputError
from harness.video.clip import VideoLibrary
from tests.support.downloads import LVB, MME, MOMENT, PARQUET, download, touch, write
from tests.support.scripted import OPTIONS, ScriptedModels, colour_at, write_video
from toolkit.config.settings import Config
from toolkit.data.dataset import load_dataset, read_questions
from toolkit.data.questions import Question
from toolkit.data.splits import draw_validation


def read(benchmark, path, **settings):
    return read_questions(Config(data={"format": benchmark, "path": path, **settings}))


def good(benchmark, path, **settings):
    questions, problems = read(benchmark, path, **settings)
    assert problems == []
    return questions


def placeless(questions):
    return [replace(question, place="") for question in questions]


def sizes(questions):
    sides = Counter(question.split for question in questions)
    return sides["validation"], sides["held-out"]


def facet(questions, name):
    return Counter(dict(question.facets)[name] for question in questions)


def validation_texts(questions):
    return {question.text for question in questions if question.split == "validation"}


@pytest.fixture(scope="module")
def lvb(shared_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lvb")
    (folder / "lvb_val.json").symlink_to(shared_data / "longvideobench" / "lvb_val.json")
    rows = json.loads((folder / "lvb_val.json").read_bytes())
    touch(folder / "videos", *(row["video_path"] for row in rows))
    return folder, rows


@pytest.fixture(scope="module")
def ovo(shared_data):
    path = shared_data / "ovo" / "ovo_bench_new.json"
    return path, [row for row in json.loads(path.read_bytes()) if "options" in row]


def test_the_real_longvideobench(lvb):
    folder, rows = lvb
    questions = good("longvideobench", folder)
    assert sizes(questions) == (446, 891)
    assert len({question.path for question in questions}) == 753
    assert Counter(len(question.options) for question in questions) == {5: 983, 4: 353, 3: 1}
    assert facet(questions, "duration_group") == {"15": 189, "60": 172, "600": 412, "3600": 564}
    assert sum(question.category.startswith("T") for question in questions) == 522
    for question, row in zip(questions, rows, strict=True):
        assert (question.id, question.text) == (row["id"], row["question"].strip())
        assert question.options == tuple(map(str.strip, row["candidates"]))
        assert (question.answer, question.end_s) == ("ABCDE"[row["correct_choice"]], row["duration"])
        assert question.path == folder / "videos" / row["video_path"]


@pytest.mark.parametrize("file", ["{video}", "{id}.mp4"])
def test_the_real_ovobench(ovo, shared_data, tmp_path, file):
    path, rows = ovo
    touch(tmp_path, *map(file.format_map, rows))
    questions = good("ovobench", path.parent, videos=tmp_path)
    published = json.loads((shared_data / "ovo" / "expected.json").read_bytes())["annotations"]
    assert sizes(questions) == (489, 979)
    assert len({question.video for question in questions}) == 512
    assert Counter(question.category for question in questions).items() < published["rows_by_task"].items()
    assert facet(questions, "mode") == {"backward": 631, "realtime": 837}
    for question, row in zip(questions, rows, strict=True):
        assert (question.id, question.text) == (str(row["id"]), row["question"].strip())
        assert question.options == tuple(map(str.strip, row["options"]))
        assert (question.answer, question.end_s) == ("ABCDE"[row["gt"]], math.ceil(row["realtime"]))
        assert question.path == tmp_path / file.format_map(row)


def test_missing_videos_make_one_short_problem(ovo, tmp_path):
    path, rows = ovo
    (tmp_path / path.name).symlink_to(path)
    write_video(touch(tmp_path / "src_videos", rows[0]["video"]), ["grey"] * 2)
    with pytest.raises(InputError) as caught:
        load_dataset(*read("ovobench", tmp_path), VideoLibrary(Store()), ())
    (problem,) = caught.value.problems
    assert f"511 of its 512 videos cannot be found in {tmp_path}/src_videos or {tmp_path}/chunked" in problem
    assert "and 506 more" in problem


def test_the_wrong_benchmark_s_file_makes_a_few_problems(lvb):
    with pytest.raises(InputError, match="no row is a question of OVO-Bench") as caught:
        read("ovobench", lvb[0] / "lvb_val.json")
    assert len(str(caught.value)) < 2000


def test_videomme_from_its_folder_or_its_file(tmp_path):
    video = download(tmp_path, "videomme")
    expected = Question(
        "042-2",
        "test-00000-of-00001.parquet, row 1",
        "-B3-xyz_901.mp4",
        video,
        "Which colour\nflashes?",
        OPTIONS,
        "B",
        "held-out",
        "Counting Problem",
        facets=(("duration", "short"), ("domain", "Life Record")),
    )
    for path in (tmp_path, tmp_path / "videomme", tmp_path / PARQUET):
        assert good("videomme", path) == [expected]
    for suffix in (".MP4", ".mkv"):
        video = video.rename(video.with_suffix(suffix))
        assert good("videomme", tmp_path)[0].path.samefile(video)


@pytest.mark.parametrize("name", ["nested.json", "nested.parquet"])
def test_videomme_s_first_release(tmp_path, name):
    download(tmp_path, "videomme")
    question = {key: MME[key] for key in ("question_id", "task_type", "question", "answer")}
    video = {key: MME[key] for key in ("video_id", "duration", "domain", "url")}
    path = write(tmp_path, name, [video | {"questions": [question | {"choices": MME["options"]}]}])
    assert placeless(good("videomme", path)) == placeless(good("videomme", tmp_path))


def test_videomme_s_answer_is_a_letter_whatever_the_options_say(tmp_path):
    download(tmp_path, "videomme", {"options": ["A. B", "B. A.D. 79", "C.C. Jensen", "D. B"]})
    (question,) = good("videomme", tmp_path)
    assert (question.options, question.answer) == (("B", "A.D. 79", "C. Jensen", "B"), "B")


def test_the_longvideobench_table_of_lmms_eval(tmp_path):
    download(tmp_path, "longvideobench")
    expected = placeless(good("longvideobench", tmp_path))
    (tmp_path / "lvb_val.json").unlink()
    row = {key: value for key, value in LVB.items() if key != "candidates"}
    row |= {f"option{number}": option for number, option in enumerate([*OPTIONS, "N/A"])}
    write(tmp_path, "validation-00000-of-00001.parquet", [row])
    assert placeless(good("longvideobench", tmp_path)) == expected


def test_momentseeker(tmp_path, caplog):
    video = download(tmp_path, "momentseeker", {}, {"answering_time_interval": [[9, 7], [3, 3]]})
    first, second = good("momentseeker", tmp_path)
    assert (first.id, first.path, first.text, first.kind) == ("0", video, "When does it flash?", "grounding")
    assert (first.spans, first.category) == (((1, 2.5), (4, 5)), "Action Recognition")
    assert (second.id, second.spans) == ("1", ((7, 9), (3, 3)))
    assert [message.partition(":")[0] for message in caplog.messages] == ["MomentSeeker, query 1"]


@pytest.mark.parametrize(
    ("benchmark", "change", "cause"),
    [
        ("videomme", {"answer": "E"}, "from A to D"),
        ("videomme", {"videoID": None, "url": None}, "no videoID"),
        ("videomme", {"question_id": "042-2"}, "is also at"),
        ("longvideobench", {"correct_choice": None}, "no correct_choice"),
        ("longvideobench", {"correct_choice": -1}, "from 0 to 3"),
        ("longvideobench", {"candidates": ["one"]}, "has 1 option"),
        ("ovobench", {"gt": 4}, "from 0 to 3"),
        ("ovobench", {"realtime": None}, "the future would be shown"),
        ("ovobench", {"realtime": -2}, "seconds above 0"),
        ("ovobench", {"task": "XYZ"}, "unknown task"),
        ("momentseeker", {"qry_img_path": "a.jpg"}, "Use t2v.json"),
        ("momentseeker", {"answering_time_interval": []}, "no list of seconds"),
    ],
)
def test_a_bad_row_is_reported_and_the_rest_kept(tmp_path, benchmark, change, cause):
    download(tmp_path, benchmark, {}, {"id": "other", "question_id": "other"} | change)
    (_,), (problem,) = read(benchmark, tmp_path)
    assert " 2: " in problem
    assert cause in problem


def test_all_bad_rows_come_at_once(tmp_path):
    download(tmp_path, "ovobench", {}, {"id": 1, "gt": 7, "question": ""}, {"id": 2, "gt": 7})
    _, problems = read("ovobench", tmp_path)
    assert [problem.partition(": ")[0].count("item") for problem in problems] == [1, 2]


def test_what_is_no_download_says_so(tmp_path):
    older = write(tmp_path, "old.json", [{"qry_text": "When?", "candidate_video_list": [], "gt_indices": []}])
    for path, cause in [
        (None, "--set data.path"),
        (tmp_path, "holds no t2v.json"),
        (tmp_path / "gone", "No such file"),
        (older, "older layout"),
    ]:
        with pytest.raises(InputError, match=cause):
            read("momentseeker", path)


@pytest.mark.parametrize(
    ("benchmark", "n_rows", "expected"),
    [("videomme", 2700, (450, 2250)), ("videomme", 900, (150, 750)), ("momentseeker", 1000, (261, 739))],
)
def test_the_split_has_the_paper_s_sizes_in_any_order(tmp_path, benchmark, n_rows, expected):
    rows = [
        {
            "question_id": str(n),
            "question": str(n),
            "qry_text": str(n),
            "src_video_path": f"{math.isqrt(9 * n)}",
        }
        for n in range(n_rows)
    ]
    touch(tmp_path / "videos", *(row["src_video_path"] for row in rows))
    download(tmp_path, benchmark, *rows)
    questions, reseeded = good(benchmark, tmp_path), good(benchmark, tmp_path, split_seed=1)
    assert sizes(questions) == sizes(reseeded) == expected
    assert validation_texts(questions) != validation_texts(reseeded)
    if benchmark == "momentseeker":
        assert len({(q.video, q.split) for q in questions}) == len({q.video for q in questions})
    download(tmp_path, benchmark, *reversed(rows))
    assert validation_texts(good(benchmark, tmp_path)) == validation_texts(questions)


def test_the_draw_is_pinned():
    # The three letters for which the SHA-256 of `[0, "LETTER"]` is lowest.
    assert draw_validation("abcdefghij", 3, 0) == set("ghc")


@given(st.lists(st.integers(1, 9), min_size=1, max_size=6), st.integers(0, 30), st.integers(0, 9))
def test_whole_units_come_as_close_as_they_can(counts, wanted, seed):
    units = [str(unit) for unit, count in enumerate(counts) for _ in range(count)]
    drawn = sum(counts[int(unit)] for unit in draw_validation(units, wanted, seed))
    possible = {sum(some) for n in range(len(counts) + 1) for some in combinations(counts, n)}
    assert abs(drawn - wanted) == min(abs(total - wanted) for total in possible)


def test_spans_are_in_the_fingerprint_and_checked_against_the_video(tmp_path, caplog):
    write_video(download(tmp_path, "momentseeker"), ["grey"] * 12)
    library = VideoLibrary(Store())

    def fingerprint(*spans):
        write(tmp_path, "t2v.json", [MOMENT | {"answering_time_interval": [span]} for span in spans])
        return load_dataset(*read("momentseeker", tmp_path), library, ()).fingerprint

    assert fingerprint([1, 2]) == fingerprint([1, 2]) != fingerprint([1, 7])
    assert not caplog.records
    fingerprint([1, 2], [6, 7])
    assert "item 2: the span [6, 7] starts after its video's end, 6 s" in caplog.text
    with pytest.raises(InputError, match="in 2 of 2 questions"):
        fingerprint([1000, 2000], [6000, 7000])


@pytest.mark.usefixtures("project")
@pytest.mark.parametrize(
    ("benchmark", "moved_to", "seen"),
    [
        ("videomme", None, {"grey", "green", "red"}),
        ("longvideobench", None, {"grey", "green", "red"}),
        ("ovobench", None, {"grey", "green"}),
        ("ovobench", "chunked_videos/9001.mp4", {"grey", "green"}),
    ],
)
def test_the_model_gets_the_question_the_options_and_the_past(tmp_path, benchmark, moved_to, seen):
    folder = tmp_path / "download"
    # Green shows at 2.5 s, after OVO-Bench's query time and before its cut; red shows from the cut on.
    video = write_video(download(folder, benchmark), ["grey"] * 5 + ["green"] + ["red"] * 4)
    if moved_to:
        video.replace(touch(folder, moved_to))
    table = write(folder, "q.json", [{"video": moved_to or str(video)} | _as_table_row(benchmark)])

    def requests(**data):
        scripted = ScriptedModels()
        overrides = {"data": data, "harness.frames": 16, "cache.dir": tmp_path / data["format"]}
        result = toolkit.evaluate("uniform", "config.yaml", overrides, split="all", models=scripted.models)
        assert (result.questions, result.score) == (1, 100)
        assert set(map(colour_at, scripted.pictures)) == seen
        return scripted.requests

    (request,) = requests(format=benchmark, path=folder)
    assert "Which colour\nflashes?\nA. red\nB. green\nC. blue\nD. yellow\n" in request.prompt
    # A table's row has no metadata to leak.
    assert [request] == requests(format="table", path=table)


def _as_table_row(benchmark):
    end = 3 if benchmark == "ovobench" else None
    return {"question": "Which colour\nflashes?", "options": OPTIONS, "answer": "B", "end": end}
