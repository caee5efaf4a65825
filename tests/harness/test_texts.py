import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.answers.texts import MAX_CHARS, read_text


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (" The red\ncar. ", "The red car"),
        ("<think>Answer: blue</think>**Red**", "Red"),
        ("I count them, so the answer is: 3.", "3"),
        ("<answer>3.5</answer> is my guess", "3.5"),
        (r"That makes \boxed{\text{12}}.", "12"),
        ("Paris\nQuestion: And then?\nAnswer: Tokyo", "Paris"),
        (r"\boxed{\frac{1}{2}}", "1/2"),
        (r"$\boxed{1{,}000 \textbf{ kites}}$", "1,000 kites"),
        (r"\boxed{50\%}", "50%"),
        ("<answer>x < 3</answer>", "x < 3"),
        ("It is <|begin_of_box|>red<|end_of_box|>.", "red"),
        (r"<answer>\boxed{4}</answer>", "4"),
        ("red<|im_end|>", "red"),
        ('```json\n{"answer": "red", "reason": "the answer is in frame 3"}\n```', "red"),
        ('{"answer":3.5}', "3.5"),
        ("I count them.\n\n### Final Answer\n\n**3**", "3"),
        ("Assistant: red", "red"),
        ("The answer to the question is red.", "red"),
        ("Answer: 3\n\n**Explanation:** I count three kites.", "3"),
        ("Red\nReason: the answer is based on frame 3.", "Red"),
        ("I look.\nReasoning: it glows.\nAnswer: red", "red"),
        ("Red\n\nThe car passes at 3 s.", "Red. The car passes at 3 s"),
        ("Answer:\n- red\n- blue", "- red - blue"),
        ("A man enters. He sits down.", "A man enters. He sits down"),
        ("答案：红色。", "红色"),
        *[
            (kept, kept)
            for kept in ("C#", "$5", "-3", ".5", "3*4", "2**3", "a_b", "no answer", "red or blue")
        ],
        *[(nothing, None) for nothing in ("", " . ", "<think>Well", "Answer:")],
    ],
)
def test_replies(reply, expected):
    assert read_text(reply) == expected


PARTS = ["Red", "3", ".", " ", "\n", "Answer:", " Question:", " Reason: ", "<think>", "</think>", "x" * 900]


@given(st.lists(st.sampled_from([*PARTS, "<answer>", "</answer>", r"\boxed{3}"])))
def test_an_answer_is_short_and_reads_as_itself(parts):
    answer = read_text("".join(parts))
    assert answer is None or (read_text(answer) == answer and len(answer) <= MAX_CHARS)
