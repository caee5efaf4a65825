import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolkit.data.matching import matches

PAGE = (Path(__file__).parents[2] / "docs" / "data.md").read_text(encoding="utf-8")


def test_the_table_in_the_manual():
    rows = re.findall(r"^\| (.*[?？]) \| `(.*?)` \| (.*) \| (.*) \|$", PAGE, re.MULTILINE)
    assert len(rows) == 7
    for question, answer, *columns in rows:
        right, wrong = (re.findall("`(.*?)`", column) for column in columns)
        assert [one for one in right + wrong if matches(one, answer, question)] == right


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("twenty-one", "21"),
        ("one hundred and five", "105"),
        ("a thousand", "1 000"),
        ("1,234,567.50", "1234567.5"),
        ("1.250,5", "1250.5"),
        ("1\xa0250,5", "1’250.5"),
        ("1.000.000", "a million"),
        ("0,125", "0.125"),
        ("3,5", "3.5"),
        (".5", "0.50"),
        ("1e-05", "0.00001"),
        ("−4", "-4"),
        ("3-5", "3 – 5"),
        ("٣", "3"),
        ("50 percent", "50%"),
        ("a T-shirt", "tshirt"),
        ("“don’t”", "Dont"),
        ("STRASSE", "Straße"),
        ("Красная машина!", "красная  машина"),
        ("cafe\u0301", "café"),
        ("लाल।", "लाल"),
        ("salt & pepper", "salt and pepper"),
    ],
)
def test_the_same(one, other):
    assert matches(one, other, "What?") and matches(other, one, "What?")


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("3.5", "35"),
        ("1 2", "12"),
        ("twenty", "twenty-one"),
        ("1.2.3", "1.2"),
        ("12345678901234567890123456789012", "12345678901234567890123456789013"),
        ("C", "C++"),
        ("C#", "C"),
        ("vitamin A", "vitamin"),
        ("A, B", "B"),
        ("A or B", "B"),
        ("$5", "€5"),
        ("कल", "काल"),
        ("👍", "👎"),
        ("?", "!"),
        ("no idea", "no"),
    ],
)
def test_not_the_same(one, other):
    assert not matches(one, other, "What?") and not matches(other, one, "What?")


WORDS = st.sampled_from(["red", "blue", "dog", "2", "three", "yes", "no", "not", "or", "it", "picture", "a"])


@given(st.lists(WORDS, min_size=1, max_size=5), st.lists(WORDS, max_size=4), st.sampled_from([" ", ", "]))
def test_a_reply_is_right_for_one_answer_at_most(reply, question, gap):
    answers = ("red", "blue", "dog", "2", "3")
    assert sum(matches(gap.join(reply), one, " ".join(question)) for one in answers) <= 1


@given(st.text(), st.text())
def test_any_text_matches_itself(text, question):
    assert matches(text, text, question)
