import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.texts import MAX_CHARS, read_text


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (" The red\ncar. ", "The red car"),
        ("<think>Answer: blue</think>**Red**", "Red"),
        ("I count them, so the answer is: 3.", "3"),
        ("<answer>3.5</answer> is my guess", "3.5"),
        (r"That makes \boxed{\text{12}}.", "12"),
        ("Paris\nQuestion: And then?\nAnswer: Tokyo", "Paris"),
        ("答案：红色。", "红色"),
        *[(kept, kept) for kept in ("C#", "$5", "-3", ".5", "3*4", "a_b", "no answer", "red or blue")],
        *[(nothing, None) for nothing in ("", " . ", "<think>Well", "Answer:")],
    ],
)
def test_replies(reply, expected):
    assert read_text(reply) == expected


@given(st.lists(st.sampled_from(["red", "3", ".", " ", "\n", "Answer:", "<think>", "</think>", "x" * 900])))
def test_an_answer_is_short_and_reads_as_itself(parts):
    answer = read_text("".join(parts))
    assert answer is None or (read_text(answer) == answer and len(answer) <= MAX_CHARS)
