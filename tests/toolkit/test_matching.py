import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolkit.data.matching import matches

PAGE = (Path(__file__).parents[2] / "docs" / "data.md").read_text(encoding="utf-8")


def test_the_table_in_the_manual():
    rows = re.findall(r"^\| (.*[?？]) \| `(.*?)` \| (.*) \| (.*) \|$", PAGE, re.MULTILINE)
    assert len(rows) == 9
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
        ("red, blue", "red and blue"),
        ("one thousand five hundred", "1,500"),
        ("2.5 million", "2500000"),
        ("minus five", "–5"),
        ("-$5", "-5 dollars"),
        ("+5", "5"),
        ("1½", "1 1/2"),
        ("50 per cent", "50"),
        ("5 kilometres", "5km"),
        ("5 °C", "5 degrees"),
        ("3:05 p.m.", "03:05"),
        ("second", "2nd"),
        ("none", "0"),
        ("A12", "A 12"),
        ("两只", "2只"),
        ("是的", "是"),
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
        ("–5", "5"),
        ("-$5", "$5"),
        ("$5", "5%"),
        ("1/2", "1-2"),
        ("1½", "11/2"),
        ("10²", "102"),
        ("B-", "B"),
        ("A 12", "12"),
        ("12C", "12"),
        ("iPhone 5s", "iPhone 5"),
        ("5°C", "5°F"),
        ("3:30 a.m.", "3:30 PM"),
        ("2 million", "2"),
        ("粉红色", "红色"),
    ],
)
def test_not_the_same(one, other):
    assert not matches(one, other, "What?") and not matches(other, one, "What?")


@pytest.mark.parametrize(
    ("question", "answer", "right", "wrong"),
    [
        ("How many dogs?", "1", "There is one dog.", "no one|1st|$1"),
        ("How many dogs?", "0", "None|There are no dogs", "no idea"),
        ("How many of the 5 cups fall?", "2", "2 of the 5 cups", "2-5|5, 2|2 to 5"),
        ("How many seconds after the 2 minutes?", "10", "10s|ten seconds", "10 minutes"),
        ("Is it open?", "yes", "Yes - wide open|Yes the lock is off", "yes/no|Yes and no|Yes. No.|Yesterday"),
        (
            "Is it open?",
            "No.",
            "No it isn't|No, that is not true.",
            "No-one knows|No way to tell|No, wait, yes",
        ),
        ("Is the light on or off?", "off", "The light is off", "on off|The light is on"),
        (
            "What colour is the car by the red van?",
            "blue",
            "The car is blue",
            "The car is red, the van is blue",
        ),
        ("What colour is the car by the red van?", "red", "The car is red", "The car by the red van is blue"),
        ("What is between the car and the van?", "toy van", "a toy van", "toy car"),
        ("What is the man doing?", "running", "He's running", "He isn't running"),
        ("Where is the cat?", "table", "The cat is on the table", "under the table"),
        ("Which letter is shown?", "A", "It is an A|The letter A is shown", "It is a B|It is a letter"),
        ("Which vitamin?", "vitamin A", "A", "a vitamin|vitamin C"),
        ("车是什么颜色的？", "红色", "红色的|车是红色的。", "不是红色|红色和蓝色"),
        ("车是红色还是蓝色？", "红色", "车是红色", "红色蓝色|车不是红色"),
        ("门开着吗？", "是", "是的，门开着。", "不是|是不是|是，不是"),
    ],
)
def test_sentences(question, answer, right, wrong):
    assert [one for one in f"{right}|{wrong}".split("|") if matches(one, answer, question)] == right.split(
        "|"
    )


WORDS = st.sampled_from(["red", "blue", "dog", "2", "three", "yes", "no", "not", "or", "it", "picture", "a"])


@given(st.lists(WORDS, min_size=1, max_size=5), st.lists(WORDS, max_size=4), st.sampled_from([" ", ", "]))
def test_a_reply_is_right_for_one_answer_at_most(reply, question, gap):
    answers = ("red", "blue", "dog", "2", "3")
    assert sum(matches(gap.join(reply), one, " ".join(question)) for one in answers) <= 1


PIECES = ["5", "0", "s", "%", "$", "-", "minus", "million", "or", "and", "is", "which", "no", ",", "的"]


@given(*[st.lists(st.sampled_from(PIECES), max_size=4).map(" ".join)] * 3)
def test_any_three_texts_get_a_mark(prediction, answer, question):
    assert matches(prediction, answer, question) in (True, False)


@given(st.text(), st.text())
def test_any_text_matches_itself(text, question):
    assert matches(text, text, question)
