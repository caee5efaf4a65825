"""A table's formats, columns, rows and splits."""

import csv
import json
import re
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import InputError
from tests.support.tables import CSV, MOMENT, ROW, good, make_folder, placeless, read, read_file, read_rows
from toolkit.data.questions import Question
from toolkit.data.records import MAX_MB


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return make_folder(tmp_path_factory)


def test_every_column_is_read(folder):
    content = (
        "id,video,question,options,answer,category,group,split,end,notes\n"
        "007,a.mp4,Why?,\"['None', 'NA', '007']\",NA,cause,01,Held Out,3,x\n"
    )
    options = ("None", "NA", "007")
    assert good(read(folder, content)) == [
        Question(
            "007",
            "q.csv, line 2",
            "a.mp4",
            folder / "a.mp4",
            "Why?",
            options,
            "B",
            "held-out",
            "cause",
            "01",
            3,
        )
    ]


@pytest.mark.parametrize(
    "content",
    [
        CSV.replace(",", ";").replace("12.5", "12,5"),
        CSV.replace(",", "\t"),
        CSV.replace(",", ", "),
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        'My 12" video, question list\n\n' + CSV.replace("\n", "\n,,,\n\n"),
        CSV + CSV.splitlines()[0],
        " Video ,QUESTION,Option A,option_b,C,Answer,End \n./a.mp4,How many?,A. one,B. two,,two,12.5,,\n",
    ],
)
def test_csv_as_users_save_it(folder, content):
    assert placeless(read(folder, content)) == placeless(read(folder, CSV))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"answer": 1}, "count from 0 or from 1"),
        ({"answer": "C"}, "names no option"),
        ({"answer": "A. two"}, "names no option"),
        ({"answer": None}, "no answer"),
        ({"options": ["B", "A"]}, "ambiguous"),
        ({"options": ["x", "x"], "answer": "x"}, "ambiguous"),
        ({"options": None, "answer": []}, "no answer and no spans"),
        *[({"options": None, "answer": one}, "missing value") for one in ("NaN", "n/a", "#DIV/0!", "inf")],
        *[({"options": None, "answer": one}, "may be negative") for one in ("(4)", "4-")],
        *[({"options": None, "answer": one}, "is no list") for one in ("[sofa, couch]", "[“sofa”]")],
        ({"spans": [[1, 2]]}, "Keep one kind"),
        ({"options": "one, two"}, "not a list"),
        ({"options": "['one']"}, "has 1 option"),
        ({"options": None, "A": "x", "B": "y", "D": "z"}, "option C is empty"),
        ({"A": "x"}, "both"),
        ({"Answer": "A"}, "given twice"),
        ({"question": {"en": "Why?"}}, "neither text nor a number"),
        ({"video": "gone.mp4"}, "'gone.mp4' is not in"),
        ({"video": "x" * 5000}, "is not in"),
        ({"split": "train"}, "unknown split"),
        ({"end": "1,234"}, "decimals or thousands"),
        *[({"end": end}, "seconds above 0") for end in (0, -1, "1:75", "nan", float("inf"), True)],
    ],
)
def test_a_bad_row_is_reported_and_the_rest_kept(folder, change, cause):
    (question,), (problem,) = read_rows(folder, change, {})
    assert question.place == "q.jsonl, line 2"
    assert problem.startswith("q.jsonl, line 1: ")
    assert cause in problem


def test_all_problems_come_at_once_with_their_lines(folder):
    content = (
        "Title\nid,video,question,A,B,answer\n"
        '1,a.mp4,"Two\nlines",x,y,A\n'
        "1,gone.mp4,Why?,x,y,Z\n"
        "2,a.mp4,Why, then?,x,y,A\n"
        '3,a.mp4,"Stop" means?,x,y,A\n'
        "4,a.mp4,Why?,x,y,A\n"
        '5,a.mp4,"Why?,x,y,A\n6,a.mp4,Why?,x,y,A\n'
    )
    questions, problems = read(folder, content)
    assert [(question.id, question.text) for question in questions] == [("1", "Two\nlines"), ("4", "Why?")]
    assert [int(re.match(r"q.csv, line (\d+): ", problem)[1]) for problem in problems] == [5, 5, 5, 6, 7, 9]
    assert "also at q.csv, line 3" in problems[0]


def test_broken_json_lines_and_repeated_keys(folder):
    line = json.dumps(ROW)
    questions, problems = read(folder, f'{line[:-1]}\n[]\n{line[:-1]}, "answer": "A"}}\n\n{line}', "q.jsonl")
    assert [question.place for question in questions] == ["q.jsonl, line 5"]
    for problem, cause in zip(problems, ["not valid JSON", "not a JSON object", "twice"], strict=True):
        assert cause in problem


@pytest.mark.parametrize(
    ("header", "column"),
    [
        *[(header, "end") for header in ("end_ms", "end frame", "End (min)", "questionEnd", "realtime")],
        *[(header, "start") for header in ("start_frame", "strat", "Begin")],
        *[("spilt", "split"), ("data_split", "split"), ("Group ID", "group"), ("gruop", "group")],
    ],
)
def test_a_lookalike_column_is_reported_once(folder, header, column):
    questions, (problem,) = read_rows(folder, {header: 5}, {header: 6})
    assert questions == []
    assert f"{header!r} looks like {column!r}" in problem
    assert good(read_rows(folder, {header: 5, column: None}))


def test_a_repeated_column_is_reported_once(folder):
    content = CSV.replace("end", "Answer") + CSV.splitlines()[1]
    assert read(folder, content) == ([], ["q.csv, line 1: 'Answer' is given twice. Keep one of them."])


def test_a_list_in_a_jsonl_file(folder):
    assert placeless(read(folder, json.dumps([ROW], indent=1), "q.jsonl")) == placeless(read_rows(folder, {}))


def test_other_columns_are_ignored(folder):
    assert good(read_rows(folder, dict.fromkeys(["gender", "legend", "ground_truth", "x", "choices"], 1)))


def test_one_video_has_one_name(folder):
    names = ["映像\\caf\u00e9.mp4", "./映像//cafe\u0301.mp4", str(folder / "映像/caf\u00e9.mp4")]
    for question in good(read_rows(folder, *({"video": name} for name in names))):
        assert (question.video, question.path.is_file()) == ("映像/caf\u00e9.mp4", True)


def test_derived_ids_survive_new_rows(folder):
    (alone,) = good(read_rows(folder, {}))
    other, first, repeat = good(read_rows(folder, {"question": "Other?"}, {}, {}))
    assert (first.id, repeat.id) == (alone.id, f"{alone.id}-2")
    assert other.id != alone.id


def test_the_split_follows_the_share_and_the_seed_and_no_other_row(folder):
    def sides(groups, **settings):
        questions = good(read_rows(folder, *({"group": group} for group in groups), **settings))
        return {question.group: question.split for question in questions}

    drawn = sides(range(1000), validation=0.3)
    assert 250 < list(drawn.values()).count("validation") < 350
    assert sides(range(999, 0, -7), validation=0.3).items() <= drawn.items()
    assert sides(range(1000), validation=0.3, split_seed=1) != drawn


@pytest.mark.parametrize("change", [{"question": "Other?"}, {"group": "G", "video": "b.mp4"}])
def test_a_group_or_video_is_drawn_as_one(folder, change):
    base = {"group": "g"} if "group" in change else {}
    for seed in range(20):
        first, second = good(read_rows(folder, base, change, split_seed=seed))
        assert first.split == second.split


def test_written_splits_that_would_leak_are_reported(folder):
    assert len(good(read_rows(folder, {"split": "val"}, {"split": "test"}))) == 2
    questions, problems = read_rows(folder, {"split": "val", "group": 1}, {"split": "test", "group": 1})
    assert (questions, len(problems)) == ([], 2)
    _, (problem,) = read_rows(folder, {}, {"split": "test"}, validation=1)
    assert "line 2 puts its video 'a.mp4' in held-out" in problem


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("q.csv", CSV.encode("utf-16"), "Save it as UTF-8"),
        ("q.json", '["é"]'.encode("cp1252"), "Save it as UTF-8"),
        ("q.csv", "clip,prompt\n", "no header"),
        ("q.csv", "video,question\n", "no questions"),
        ("q.json", "[{]", "line 1 column 3"),
        ("q.json", "{}", "not a list"),
        ("q.parquet", "text", "not readable as Parquet"),
        ("q.xls", "", "not a table"),
        ("q.xlsx", "", "not readable as an Excel workbook"),
    ],
)
def test_unreadable_files(folder, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read(folder, content, name)


def test_missing_and_oversized_files(tmp_path):
    path = tmp_path / "q.csv"
    with pytest.raises(InputError, match="No such file"):
        read_file(path, tmp_path)
    with path.open("wb") as file:
        file.truncate(MAX_MB * 2**20 + 1)
    with pytest.raises(InputError, match=f"limit of {MAX_MB} MB"):
        read_file(path, tmp_path)


def test_the_examples_in_the_manual(folder):
    page = (Path(__file__).parents[2] / "docs" / "data.md").read_text(encoding="utf-8")
    as_csv, as_jsonl, words, moments = re.findall(r"```(?:csv|jsonl)\n(.*?)```", page, re.DOTALL)
    assert [q.accepted for q in good(read(folder, words))] == [("3",), ("bench", "workbench")]
    assert [q.spans for q in good(read(folder, moments))] == [((61, 68.5),), ((3, 9), (40, 44.5))]
    first, second = placeless(read(folder, as_csv))
    assert (second.options, second.answer, second.end_s) == (("In the bucket", "On the bench"), "B", 84.4)
    assert placeless(read(folder, as_jsonl, "q.jsonl")) == [first]


def write(path, rows):
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
        return
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".json":
            json.dump(rows, file, indent=1)
        elif path.suffix == ".jsonl":
            file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
        else:
            writer = csv.DictWriter(file, rows[0], delimiter="," if path.suffix == ".csv" else "\t")
            writer.writeheader()
            writer.writerows(rows)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl", ".json", ".parquet"])
def test_spans_in_every_format(folder, suffix):
    write(path := folder / f"spans{suffix}", [ROW | MOMENT | {"spans": [[0, 2.5], [61, 68]]}])
    (question,) = good(read_file(path, folder))
    assert question.spans == ((0, 2.5), (61, 68))


# Without the letters A to D, no option can be taken for an answer or a label.
texts = st.text("xé映07 ,;\t\n\u2028\"'\\[]", min_size=1).map(str.strip).filter(bool)
rows = st.fixed_dictionaries(
    {
        "video": st.just("a.mp4"),
        "question": texts,
        "options": st.lists(texts, min_size=2, max_size=4),
        "answer": st.sampled_from("AB"),
        "id": texts,
        "end": st.none() | st.floats(0.001, 1e6),
    }
)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl", ".json", ".parquet"])
@given(table=st.lists(rows, min_size=1, max_size=3, unique_by=lambda row: row["id"]))
def test_round_trip(folder, suffix, table):
    write(path := folder / f"round{suffix}", table)
    questions = good(read_file(path, folder))
    assert [(q.video, q.text, list(q.options), q.answer, q.id, q.end_s) for q in questions] == [
        tuple(row[key] for key in ("video", "question", "options", "answer", "id", "end")) for row in table
    ]


def test_a_wrong_folder_of_videos_is_one_problem(folder):
    rows = [{"video": f"{number % 50}.mp4"} for number in range(200)]
    _, (videos, answer) = read_rows(folder, *rows, {"video": "0.mp4", "answer": "three"})
    assert "none of its 50 videos, such as '0.mp4'" in videos and "line 201" in answer
    assert len(read_rows(folder, *rows, {})[1]) == 200
