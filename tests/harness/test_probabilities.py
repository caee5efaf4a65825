"""From a server's tokens to what `ctx` gives a harness."""

import math
import re
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.cache import Store
from harness.models.endpoint import chat
from harness.models.executor import CachedExecutor, Reply, StubExecutor
from harness.runtime.dry_run import unconfined_context
from harness.runtime.services import Services
from harness.runtime.session import Session
from harness.settings import HarnessSettings
from tests.support.scripted import OPTIONS

LIKELY = {"A": 0.25, "B": 0.75, "C": 0, "D": 0}
SURE = {"A": 0, "B": 1, "C": 0, "D": 0}


def token(text, probability=1.0, **fields):
    return {"token": text, "logprob": math.log(probability), **fields}


def said(text, *alternatives, **fields):
    return token(text, top_logprobs=list(alternatives), **fields)


def reply_of(text, *tokens):
    choice = {"message": {"content": text}, "logprobs": {"content": list(tokens)}}
    return chat.read_completion({"choices": [choice]}).reply


def asked(reply, options=OPTIONS, kind="choice"):
    """A context whose every call gets this reply, and the reader of its answers."""
    clip = SimpleNamespace(n_frames=10, duration_s=60.0, uniform=lambda _: [], pictures=lambda *_: [])
    services = Services({"executor": CachedExecutor(StubExecutor(reply), Store())}, Store())
    session = Session(services, HarnessSettings(), None, clip, "Which?", options, kind)
    return unconfined_context(session), session.answers


def scores(reply, options=OPTIONS):
    return pytest.approx(asked(reply, options)[0].vlm_scores([]))


@pytest.mark.parametrize(("a", "b"), [(0.4998, 0.4998), (0.6, 0.3)])
def test_the_said_letter_is_the_answer_and_the_probabilities_stay_true(a, b):
    ctx, reader = asked(reply_of("B", said("B", token("A", a), token("B", b))))
    assert ctx.vlm_answer([]) == reader.chosen == "B"
    assert ctx.vlm_scores([]) == pytest.approx({"A": a / (a + b), "B": b / (a + b), "C": 0, "D": 0})
    assert reader.probabilities == ctx.vlm_scores([])


@pytest.mark.parametrize("spelling", ["{}", " {}", "Ġ{}", "▁{}", "({}", "Ġ({}", "{}.", "**{}", "{}**", "{})"])
def test_spellings_of_a_letter(spelling):
    a, b = map(spelling.format, "AB")
    assert scores(reply_of("B", said(b, token(b, 0.75), token(a, 0.25)), said("<|END|>"))) == LIKELY


@pytest.mark.parametrize(
    "alternatives",
    [
        [token("<0x42>", 0.75), token("bytes:\\x41", 0.25)],
        [token("token_id:33", 0.75, bytes=[66]), token("token_id:362", 0.25, bytes=[32, 65])],
        [token("B", 0.75), token("A", 0.25, bytes=None), token("C", logprob=None), token("D", logprob=-9999)],
        [token("B", 0.75), token("B", 0.75), token("A", 0.25)],
        [token("B", 0.4), token(" B", 0.2), token("A", 0.2), token("An", 0.1), token("C", logprob=-math.inf)],
        [token("A", 0.25), token("The", 1e-9)],
    ],
)
def test_odd_alternatives(alternatives):
    assert scores(reply_of("B", token("B", 0.75, top_logprobs=alternatives))) == LIKELY


@pytest.mark.parametrize(
    "tokens",
    [
        *[
            [said("B", token("B", 0.2), token("A", logprob=bad))]
            for bad in (math.nan, math.inf, 12, 10**400, "x")
        ],
        [said("B", token("B"), token("A"))],
        [said("B", token("B", 0.6))],
        [token("B", 0.6)],
        [said("C", token("B", 0.6), token("A", 0.4))],
        [None],
    ],
)
def test_unusable_probabilities_cost_no_answer(tokens):
    ctx, reader = asked(reply_of("B", *tokens))
    assert (ctx.vlm_scores([]), reader.probabilities) == (SURE, {})


@pytest.mark.parametrize(
    "marked",
    [
        "A man walks in, so the answer is |B",
        "A man walks in, so the answer is |A",
        "|B. A man walks in",
        "|A. A man walks in",
        "B~ased on the frames, |B",
        "Option B is plausible. Option C is not. The answer is |B.",
        "The answer is |B. Option D is wrong.",
        "<think>Perhaps B</think>|B",
        "答案是|B",
    ],
)
def test_probabilities_are_read_at_the_answer(marked):
    """`|` stands before the answer's letter, and `~` between two tokens of a word."""
    true, false = [token("A", 0.25), token("B", 0.75)], [token(letter, 0.25) for letter in "ABCD"]
    words = re.findall(r"\|.|[A-Za-z]+|[^~]", marked)
    tokens = [said(word.lstrip("|"), *(true if "|" in word else false)) for word in words]
    text = re.sub("[|~]", "", marked)
    assert scores(reply_of(text, *tokens)) == LIKELY
    assert scores(reply_of(text, said("B", *false), said("</think>"), *tokens)) == LIKELY


def test_the_article_s_probabilities_are_never_the_answer_s():
    reply = reply_of("A dog", said("A", token("A", 0.6), token("B", 0.4)), said(" dog"))
    assert scores(reply, ["a dog", "a cat"]) == {"A": 1, "B": 0}


_ANY = (
    st.none()
    | st.floats()
    | st.integers()
    | st.text("AB Ġ", max_size=2)
    | st.lists(st.integers(), max_size=2)
)
_TOKEN = st.fixed_dictionaries(
    {"token": st.sampled_from(["A", "B", "ĠB"]), "logprob": st.floats(-9, 0) | _ANY}
)


@given(st.lists(_TOKEN, max_size=4), _ANY)
def test_any_alternatives_give_the_answer_and_a_distribution(alternatives, codes):
    ctx, _ = asked(reply_of("B", said("B", *alternatives, bytes=codes)))
    shares = ctx.vlm_scores([]).values()
    assert (ctx.vlm_answer([]), sum(shares)) == ("B", pytest.approx(1))
    assert min(shares) >= 0


@pytest.mark.parametrize(
    ("kind", "text", "answer", "unreadable"),
    [
        ("open", "The man in the", "The man in the", True),
        ("open", "<answer>cat</answer> since it", "cat", False),
        ("choice", "B. The man in the", "B", False),
        ("choice", "", "", True),
        ("grounding", "From 2 to 3", "2-3", True),
        ("grounding", "[2, 30], where the", "2-30", False),
    ],
)
def test_an_answer_that_is_cut_off_is_given_and_counts_as_unreadable(kind, text, answer, unreadable):
    for cut_off in (True, False):
        ctx, reader = asked(Reply(text, {}, cut_off=cut_off), OPTIONS if kind == "choice" else [], kind)
        expected = (answer, cut_off, unreadable and (cut_off or not answer))
        assert (ctx.vlm_answer([]), reader.cut_off, reader.unreadable) == expected
        assert (ctx.read_choice(ctx.ask_vlm("Say")), reader.cut_off, reader.unreadable) == expected
