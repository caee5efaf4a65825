"""A row's options, answers and spans, and the kind of question that they make."""

import pytest

from tests.support.tables import MOMENT, good, make_folder, read, read_rows
from toolkit.data.table import read_unlabelled

OPEN = {"options": None, "answer": "two"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return make_folder(tmp_path_factory)


@pytest.mark.parametrize(
    ("options", "answer", "expected"),
    [
        (["one", "two"], "b", "B"),
        (["one", "two"], "(B)", "B"),
        (["one", "two"], " TWO", "B"),
        (["A. one", "B. two"], "B. two", "B"),
        (["a cup", "a jug"], "a\u00a0jug", "B"),
        (["us", "US"], "US", "B"),
        ([3, 1, 2], "1", "B"),
        (["A", "B"], "B", "B"),
        (["B", "A"], "A. B", "A"),
        (["same", "same"], "B", "B"),
        (["B. Tyler", "A. Wade"], "A. Wade", "B"),
    ],
)
def test_answers(folder, options, answer, expected):
    assert good(read_rows(folder, {"options": options, "answer": answer}))[0].answer == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["(a) one", "(b) two", None, ""], ("one", "two")),
        (["A. Wade", "B. Tyler", "D. Carter"], ("A. Wade", "B. Tyler", "D. Carter")),
        (["A.D. 79", "B.C. 44"], ("A.D. 79", "B.C. 44")),
        (["A dog", "B movie"], ("A dog", "B movie")),
        ("[0, 1.50]", ("0", "1.50")),
    ],
)
def test_options(folder, options, expected):
    assert good(read_rows(folder, {"options": options}))[0].options == expected


@pytest.mark.parametrize(
    ("spans", "expected"),
    [
        ([0, 2.5], ((0, 2.5),)),
        ([[7, 9], [1, 2]], ((7, 9), (1, 2))),
        (" [[1, 2.5]]", ((1, 2.5),)),
        ("[(1, 2), (3, 4)]", ((1, 2), (3, 4))),
        (["1,5", "2,5"], ((1.5, 2.5),)),
    ],
)
def test_spans(folder, spans, expected):
    (question,) = good(read_rows(folder, MOMENT | {"spans": spans}))
    assert (question.spans, question.options, question.answer, question.kind) == (
        expected,
        (),
        "",
        "grounding",
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        *[({"spans": spans}, "no answer and no spans") for spans in ([], "[ ]", None)],
        *[({"spans": spans}, "no list of seconds") for spans in ("1 2", 3)],
        *[({"spans": spans}, "other than pairs") for spans in ("[1,5, 2,5]", [[1, 2], 3], [[]], [1])],
        *[({"spans": [start, 99]}, "not seconds") for start in (-1, "1:75", None, True, float("inf"))],
        *[({"spans": [[0, 1], [5, end]]}, "does not end after") for end in (5, 2)],
        ({"spans": [[1, [2]]]}, "neither text nor a number"),
        ({"spans": ["1,234", 2000]}, "decimals or thousands"),
        ({"end": 1}, "hidden by end"),
        ({"answer": "B"}, "Keep one kind"),
        ({"A": "one"}, "Keep one kind"),
    ],
)
def test_bad_spans_are_reported(folder, change, cause):
    _, (problem,) = read_rows(folder, MOMENT | change, MOMENT)
    assert problem.startswith("q.jsonl, line 1: ")
    assert cause in problem


def test_grounding_needs_a_table_of_its_own(folder):
    questions, (problem,) = read_rows(folder, MOMENT, {}, {"spans": []})
    assert [question.kind for question in questions] == ["choice", "choice"]
    assert problem.startswith("q.jsonl, line 1: this row is grounding, but q.jsonl, line 2 is multiple")


@pytest.mark.parametrize(
    ("answer", "accepted"),
    [
        (" a red car ", ("a red car",)),
        (0, ("0",)),
        (False, ("False",)),
        (["sofa", "couch", "", "sofa"], ("sofa", "couch")),
        ("['sofa', 2.50]", ("sofa", "2.5")),
        ("red, white", ("red, white",)),
        (["[unclear]"], ("[unclear]",)),
        (["B"], ("B",)),
    ],
)
def test_open_questions_stand_beside_multiple_choice(folder, answer, accepted):
    choice, question = good(read_rows(folder, {}, OPEN | {"answer": answer}))
    assert (choice.kind, question.kind, question.accepted) == ("choice", "open", accepted)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([OPEN | {"answer": answer} for answer in ("B", "(c)", "A. one")], "no options, as have 2 more"),
        ([{}, OPEN, OPEN, OPEN | {"answer": "B"}], "line 4: this row has a letter for its answer"),
        *[
            ([OPEN | {column: ["x"]}] * 2, f"{column!r} looks like options")
            for column in (
                "distractors",
                "mc_options",
                "option0",
                "Option 1",
                "a0",
                "Answer A",
                "answer_choices",
            )
        ],
    ],
)
def test_lost_options_make_no_open_question(folder, rows, cause):
    (problem,) = read_rows(folder, *rows)[1]
    assert cause in problem


@pytest.mark.parametrize("number", ["12.000", "1,250"])
def test_a_number_is_not_guessed_where_the_comma_may_mark_decimals(folder, number):
    content = f'video,question,answer\na.mp4,How far?,"{number}"'
    assert good(read(folder, content))[0].accepted == (number,)
    assert "decimals or thousands" in read(folder, content.replace(",", ";", 4))[1][0]


def test_a_letter_may_be_one_open_answer_among_others(folder):
    assert good(read_rows(folder, OPEN, OPEN, OPEN | {"answer": "B"}))[2].accepted == ("B",)


@pytest.mark.parametrize(
    ("rows", "is_open", "kinds"),
    [
        (",,,", False, ["grounding"]),
        (",,,", True, ["open"]),
        (",,,\n,,two,", False, ["open", "open"]),
        (',,,\n,,,"[1, 2]"', True, ["grounding", "grounding"]),
        ("x,y,7,\n,,,", True, ["choice", "open"]),
    ],
)
def test_what_an_unlabelled_row_asks_for(folder, rows, is_open, kinds):
    lines = ["video,question,A,B,answer,spans", *(f"a.mp4,Why?,{row}" for row in rows.split("\n"))]
    (folder / "new.csv").write_text("\n".join(lines))
    assert [one.kind for one in good(read_unlabelled(folder / "new.csv", folder, is_open=is_open))] == kinds
