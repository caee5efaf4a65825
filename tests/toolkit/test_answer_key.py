"""What a number means as the answer to a multiple-choice question."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.tables import good, make_folder, read, read_rows
from toolkit.config.loading import load_config
from toolkit.data.dataset import read_questions

WORDS, DIGITS = ["red", "green", "blue"], ["2", "0", "3", "1"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return make_folder(tmp_path_factory)


def rows(options, *answers, column="answer"):
    return [{"options": options, "answer": None, column: answer} for answer in answers]


def letters(result):
    return "".join(question.answer for question in good(result))


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (rows(WORDS, 1, 0, 2), "BAC"),
        (rows(WORDS, "1", 3.0), "AC"),
        (rows(WORDS, 0, 2) + rows(DIGITS, 1), "ACB"),
        (rows(["5", "7", "9"], 0, 1), "AB"),
        (rows(["1", "2", "3"], 1, 3), "AC"),  # as text or from 1, it is the same
        (rows(DIGITS, "1", "0"), "DB"),
        (rows(DIGITS, 1) + rows(WORDS, "blue"), "DC"),
        (rows(DIGITS, 1) + rows(["4", "7"], 7), "DB"),
        (rows(DIGITS, 1, 0, column="answer_idx"), "BA"),
        (rows(WORDS, "c", column="gt"), "C"),
        ([{"options": DIGITS, "answer": 0, "answer_idx": 1}], "B"),
        (
            [{"options": WORDS, "answer": answer, "answer_idx": n} for answer, n in [("red", 1), ("?", 2)]],
            "AB",
        ),
        (rows(["No", "Yes."], True, "FALSE"), "BA"),
        (rows([True, False], "no"), "B"),
        (rows(["1.50", "2.50"], 2.5), "B"),
    ],
)
def test_a_table_that_proves_its_meaning_loads(folder, table, expected):
    assert letters(read_rows(folder, *table)) == expected


@pytest.mark.parametrize(
    "table",
    [
        rows(DIGITS, 1),
        rows(DIGITS, 0, 1, 2, 3),
        rows(DIGITS, 1) + rows(WORDS, "B"),
        rows(DIGITS, 0, 1, 2) + rows(["4", "5"], 1),
        rows(WORDS, 1, 2),
        rows(WORDS, 0, 1, 3),
        rows(WORDS, 1, column="answer_idx"),
        rows(["Yes", "No"], 0, 1),
        rows(["3 times", "1 time", "2 times"], 1, 3),
    ],
)
def test_an_open_meaning_is_one_problem_that_names_the_setting(folder, table):
    (problem,) = read_rows(folder, *table)[1]
    assert problem.startswith("q.jsonl, line 1: ") and "data.answer_numbers" in problem


@pytest.mark.parametrize(("setting", "expected"), [("from_0", "BBA"), ("from_1", "AAA"), ("text", "DAA")])
def test_the_setting_decides(folder, setting, expected):
    read_rows(folder, *rows(DIGITS, 1), *rows(["Yes", "No"], "1"), *rows(WORDS, "A"))
    config = load_config("default", {"data.path": folder / "q.jsonl", "data.answer_numbers": setting})
    assert letters(read_questions(config)) == expected


def test_a_number_outside_the_setting_is_reported(folder):
    (problem,) = read_rows(folder, *rows(WORDS, 0), answer_numbers="from_1")[1]
    assert "names none of the 3 options, with data.answer_numbers at from_1" in problem


def test_an_index_that_contradicts_the_answer_is_reported(folder):
    table = [{"options": WORDS, "answer": "green", "answer_idx": number} for number in (1, 2, 1)]
    (problem,) = read_rows(folder, *table)[1]
    assert problem.startswith("q.jsonl, line 2: the answer 'green' and the index 2")


def test_in_csv_a_number_is_text_beside_lettered_columns_only(folder):
    assert letters(read(folder, "video,question,A,B,C,D,answer\na.mp4,Q,2,0,3,1,1")) == "D"
    for header, cells in [("options", '"[2, 0, 3, 1]"'), ("a0,a1,a2,a3", "2,0,3,1")]:
        (problem,) = read(folder, f"video,question,{header},answer\na.mp4,Q,{cells},1")[1]
        assert "data.answer_numbers" in problem


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.lists(
        st.tuples(st.permutations("01234").map(lambda o: o[:3]), st.integers(0, 2)), min_size=1, max_size=5
    ),
    st.sampled_from([0, 1, None]),
)
def test_a_table_with_one_meaning_is_never_misread(folder, table, first):
    written = [
        {"options": options, "answer": int(options[index]) if first is None else index + first}
        for options, index in table
    ]
    for question in read_rows(folder, *written)[0]:
        assert question.answer == "ABC"[table[int(question.place.split()[-1]) - 1][1]]
