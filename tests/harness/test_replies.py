"""The replies here and in replies.jsonl were written and labelled by a language model.

Only the Gemini replies are real model output.
"""

import json
from string import ascii_uppercase

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.answers.letters import read_choice

COLOURS = ["Red", "Blue", "Green", "Yellow"]
COUNTS = ["2", "3", "12", "20"]
DRINKS = ["Tea", "Tea with milk", "Coffee", "Coffee with milk"]
THINGS = ["A kettle", "A lantern", "A broom", "An umbrella"]
ANIMALS = ["cat", "dog", "fox", "owl", "hen", "cow", "pig", "ram", "bee", "ant"]
ACTIONS = ["He does not move.", "He sits down.", "Unable to answer", "None of the above"]
LETTERS = ["C", "A", "D", "X"]
ECHO = "A. Red\nB. Blue\nC. Green\nD. Yellow"


def test_shared_replies(shared_data):
    lines = (shared_data / "replies.jsonl").read_text(encoding="utf-8").splitlines()
    cases = [json.loads(line) for line in lines]
    assert cases
    assert [case for case in cases if read_choice(case["reply"], case["options"]) != case["expected"]] == []


def test_gemini_replies_give_the_single_letter_figures(shared_data):
    def load(path):
        return json.loads(path.read_text(encoding="utf-8"))

    ovo = shared_data / "ovo"
    options = {row["id"]: row.get("options") for row in load(ovo / "ovo_bench_new.json")}
    results = [load(path) for path in (ovo / "results" / "Gemini").glob("*.json")]
    rows = [row for result in results for mode in ("backward", "realtime") for row in result.get(mode, [])]
    read = [(read_choice(row["response"] or "", options[row["id"]]), row["ground_truth"]) for row in rows]
    expected = load(ovo / "expected.json")["single_letter_rule"]
    assert sum(choice == gold for choice, gold in read) == expected["backward_and_realtime"]["correct"]
    assert sum(choice is None for choice, _ in read) == expected["replies_without_one_option"]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (" Answer: B", "B"),
        ("A. red", "A"),
        ("The circle is red.", "A"),
        ("Answer: B. The word is", "B"),
        ("Most likely C.", "C"),
        ("Probably B, though D is possible.", "B"),
        ("I'm leaning towards C.", "C"),
        ("The shirt is green (C).", "C"),
        ("A because the light is on top.", "A"),
        ("A blue car drives past.", "B"),
        ("He wears a T-shirt, e.g. a blue one.", "B"),
        ("### Answer\n\n**C. Green**", "C"),
        (r"$\boxed{\text{C}}$", "C"),
        ('{"answer": "C", "reason": "B is close, but the hue is off"}', "C"),
        ("Maybe A, hmm.</think>B", "B"),
        ("La respuesta correcta es B.", "B"),
        ("Ответ: D", "D"),
        ("정답은 C입니다.", "C"),
        ("选项A不正确，选项B正确。", "B"),
    ],
)
def test_wordings_of_an_answer(reply, expected):
    assert read_choice(reply, COLOURS) == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("A is incorrect. B is correct.", "B"),
        ("C rather than A.", "C"),
        ("Rather than A, I would pick C.", "C"),
        ("The car is not red but blue.", "B"),
        ("It isn't red, blue or green. It's yellow.", "D"),
        ("The answer is B, A is a distractor.", "B"),
        ("A. No wait, C.", "C"),
        ("The answer is C. Sorry, I meant B.", "B"),
        ("Answer: B\n\nWait, that's wrong. It should be D.", "D"),
        ("Answer: B. If it were darker, the answer would be C.", "B"),
        ("Is it A? No. Is it C? Yes, C.", "C"),
        ("B\nUser: What colour is the sky?\nAssistant: C", "B"),
        (f"{ECHO}\n\nC", "C"),
        (f"{ECHO}\nThe circle is red.", "A"),
        ("A) Red - incorrect\nB) Blue - correct\nC) Green - incorrect", "B"),
    ],
)
def test_the_final_commitment_counts(reply, expected):
    assert read_choice(reply, COLOURS) == expected


@pytest.mark.parametrize(
    "reply",
    [
        ECHO,
        "B is incorrect.",
        "I don't think the answer is B.",
        "Neither A nor B.",
        "Both A and B are correct.",
        "It could be A or C.",
        "Answer: F",
        "The circle is red and the square is blue.",
        "I cannot tell whether it is red.",
        "A car drives past gate B.",
        "The answer is A. Actually, none of the options is right.",
        "The answer is B. No, B is wrong.",
        "In the first frame a",
        "Looking at option A, the",
        "Option A suggests red, while option B suggests",
    ],
)
def test_no_commitment(reply):
    assert read_choice(reply, COLOURS) is None


@pytest.mark.parametrize(
    ("reply", "options", "expected"),
    [
        ("He jumps three times.", COUNTS, "B"),
        ("In frame 2 there are 3 birds.", COUNTS, "B"),
        ("At 00:12 there are 20 cars.", COUNTS, "D"),
        ("2 on the left and 10 on the right, so 12.", COUNTS, "C"),
        ("About 2.5", COUNTS, None),
        ("120", COUNTS, None),
        ("It is coffee, not coffee with milk.", DRINKS, "C"),
        ("D. Coffee with", DRINKS, "D"),
        ("A teapot is on the table.", DRINKS, None),
        ("Yes, there is no doubt about it.", ["Yes", "No"], "A"),
        ("There is no way to tell.", ["Yes", "No"], None),
        ("Answer: A lantern", THINGS, "B"),
        ("The kettle is not visible. She holds the broom.", THINGS, "C"),
        ("The answer is a small wooden", THINGS, None),
        ("I think the answer is I", ANIMALS, "I"),
        ("I is correct.", ANIMALS, "I"),
        ("I see a dog.", ANIMALS, "B"),
        ("Answer: I believe J", ANIMALS, "J"),
        ("I'm unable to see the video, so I", ANIMALS, None),
        ("He does not move.", ACTIONS, "A"),
        ("I am unable to answer.", ACTIONS, "C"),
        ("None of the above.", ACTIONS, "D"),
        ("A. C", LETTERS, "A"),
        ("X", LETTERS, "D"),
    ],
)
def test_awkward_options(reply, options, expected):
    assert read_choice(reply, options) == expected


def test_more_options_than_letters():
    with pytest.raises(ValueError, match="27 options"):
        read_choice("A", [str(n) for n in range(27)])


any_options = st.lists(st.text(max_size=8) | st.sampled_from(ascii_uppercase), min_size=1, max_size=26)
fragments = st.sampled_from([*"ABIZaiİıⓁ(.,\n ", "not ", "answer is ", " or ", "<think>", "</think>"])


@given(any_options)
def test_a_bare_letter_is_itself_whatever_the_options_say(options):
    for letter in ascii_uppercase[: len(options)]:
        assert read_choice(letter, options) == letter


@given(st.text() | st.lists(fragments).map("".join), any_options)
def test_any_reply_gives_a_letter_in_range_or_none(reply, options):
    assert read_choice(reply, options) in [None, *ascii_uppercase[: len(options)]]


@given(st.lists(fragments).map("".join), st.sampled_from("ABCDEFGHIJ"))
def test_thinking_never_changes_the_answer(thought, letter):
    assert read_choice(f"<think>{thought}</think>Answer: {letter}", ANIMALS) == letter
