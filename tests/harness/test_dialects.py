"""What the first check learns of each service, against a strict mock of it."""

from contextlib import ExitStack, closing
from functools import partial

import pytest
from PIL import Image

from harness.cache import content_key
from harness.errors import InputError, RequestRefusedError
from harness.models.endpoint.dialect import Dialect, PictureCap
from harness.models.endpoint.executor import EndpointExecutor
from harness.models.executor import Request
from harness.settings import ExecutorSettings
from harness.video.picture import Picture
from tests.support import dialects as mocks
from tests.support.dialects import KEY, pictures_in, refuse_if

PROMPT = "A. red\nB. blue\nAnswer with the letter."
TEMPLATE = {"chat_template_kwargs": {"enable_thinking": False}}
NONE, MINIMAL, LOW = ({"reasoning_effort": effort} for effort in ("none", "minimal", "low"))
reasoning = partial(Dialect, limit_name="max_completion_tokens", least_tokens=16)


def request(frames=1, size=(64, 64)):
    return Request((("<1.0 seconds>", Picture.of(Image.new("RGB", size, "blue"))),) * frames, PROMPT, 16)


@pytest.fixture
def checked(monkeypatch):
    monkeypatch.setenv("MOCK_KEY", KEY)
    with ExitStack() as stack:

        def checked(*servers, **settings):
            urls = [stack.enter_context(server).url for server in servers]
            own = ExecutorSettings(base_url=urls, model="m", revision="1", api_key_env="MOCK_KEY", **settings)
            executor = stack.enter_context(closing(EndpointExecutor(own, usual_frames=16)))
            executor.check()
            return executor

        yield checked


@pytest.mark.parametrize(
    ("service", "traits", "dialect"),
    [
        (mocks.Vllm, {}, Dialect()),
        (mocks.Vllm, {"max_logprobs": 8}, Dialect(alternatives=8)),
        (mocks.Vllm, {"thinks": True}, Dialect(thinking=TEMPLATE)),
        (mocks.Vllm, {"thinks": True, "has_switch": False}, Dialect(room=4096)),
        (mocks.Sglang, {"thinks": True}, Dialect(thinking=TEMPLATE)),
        (mocks.Sglang, {"thinks": True, "has_switch": False, "opening": ""}, Dialect(room=4096)),
        (mocks.LlamaCpp, {"thinks": True, "has_switch": False}, Dialect(room=4096)),
        (mocks.Ollama, {"thinks": True}, Dialect(thinking=NONE)),
        (mocks.OpenAi, {}, Dialect()),
        (mocks.OpenAi, {"efforts": ("none", "low")}, reasoning(thinking=NONE)),
        (
            mocks.OpenAi,
            {"efforts": ("minimal", "low")},
            reasoning(takes_temperature=False, alternatives=0, thinking=MINIMAL, room=4096),
        ),
        (mocks.Azure, {}, Dialect(alternatives=5)),
        (mocks.Azure, {"efforts": ("none", "low")}, reasoning(alternatives=5, thinking=NONE)),
        (mocks.Azure, {"path": "/openai/v1", "query": ""}, Dialect(alternatives=5)),
        (mocks.OpenRouter, {"thinks": True}, Dialect(thinking=NONE)),
        (mocks.OpenRouter, {"thinks": True, "is_mandatory": True}, Dialect(thinking=MINIMAL, room=4096)),
        (mocks.Gemini, {}, Dialect(alternatives=0, thinking=NONE)),
        (mocks.Gemini, {"is_mandatory": True}, Dialect(alternatives=0, thinking=LOW, room=4096)),
        (mocks.Anthropic, {}, Dialect()),
        (mocks.Anthropic, {"takes_temperature": False}, Dialect(takes_temperature=False)),
    ],
)
def test_a_model_an_address_and_a_key_are_enough(checked, service, traits, dialect):
    executor = checked(server := service(**traits))
    assert (executor.server_facts.dialect, executor.server_facts.cap) == (dialect, None)
    assert server.billed < 7000 and len(server.bodies) - len(server.refused) <= 10
    refused, billed = len(server.refused), server.billed
    (reply,) = executor.complete([request(4)])
    assert (reply.text, reply.cut_off, len(server.refused)) == ("B", False, refused)
    assert executor.gives_probabilities == (server.gives_logprobs and dialect.alternatives > 0)
    assert reply.letters.get("B") == (pytest.approx(0.85) if executor.gives_probabilities else None)
    assert reply.tokens["prompt_tokens"] + reply.tokens["output_tokens"] == server.billed - billed
    assert server.limit(server.bodies[-1]) <= 16 + executor.reply_room


def test_refusals_that_name_nothing_cost_only_what_is_refused(checked):
    server = mocks.Vllm(validate=lambda body: refuse_if("max_tokens" in body, "Bad request"))
    dialect = checked(server).server_facts.dialect
    assert (dialect.limit_name, dialect.alternatives) == ("max_completion_tokens", 20)
    assert (dialect.takes_temperature, dialect.least_tokens) == (True, 1)


def test_a_plain_server_gets_plain_requests_and_others_are_cached_apart(checked):
    plain = checked(server := mocks.Vllm())
    list(plain.complete([request()]))
    assert list(server.bodies[-1].items())[:-1] == [
        *{"model": "m", "max_tokens": 16, "temperature": 0, "logprobs": True, "top_logprobs": 20}.items()
    ]
    assert (plain.identity, plain.reply_room) == (content_key(server.url, "m", "1", True), 0)
    identities = [plain.identity]
    for server.thinks, server.has_switch in [(True, True), (True, False), (True, False)]:
        plain.check()
        identities.append(plain.identity)
    assert len(set(identities)) == 3


def test_extra_body_has_the_last_word(checked):
    body = {"temperature": None, "logprobs": None, "max_tokens": 900, "chat_template_kwargs": {"style": 1}}
    executor = checked(server := mocks.Vllm(thinks=True), extra_body=body)
    list(executor.complete([request()]))
    sent = {name: value for name, value in server.bodies[-1].items() if name != "messages"}
    assert sent == {
        "model": "m",
        "max_tokens": 900,
        "chat_template_kwargs": {"enable_thinking": False, "style": 1},
    }
    assert (executor.reply_room, executor.gives_probabilities) == (899, False)


def test_a_model_that_the_user_lets_think_gets_room(checked):
    executor = checked(mocks.OpenAi(efforts=("none", "high")), extra_body={"reasoning_effort": "high"})
    assert [reply.text for reply in executor.complete([request()])] == ["B"]
    assert (executor.reply_room, executor.server_facts.dialect.thinking) == (4096, {})


def test_a_refused_extra_body_is_named(checked):
    with pytest.raises(InputError, match=r"Unknown parameter: 'top_k'.*executor\.extra_body"):
        checked(mocks.OpenAi(), extra_body={"top_k": 1})


def test_replicas_must_take_the_same_requests(checked):
    with pytest.raises(InputError, match=r"one replica takes.*enable_thinking"):
        checked(mocks.Vllm(), mocks.Vllm(thinks=True))


@pytest.mark.parametrize(
    ("service", "traits", "cap"),
    [
        (mocks.Vllm, {"max_pictures": 1}, PictureCap(1)),
        (mocks.Sglang, {"max_pictures": 5}, PictureCap(5)),
        (mocks.Azure, {}, PictureCap(50)),
        (mocks.Anthropic, {}, PictureCap(100)),
        (mocks.Ollama, {"picture_tokens": lambda _: 768}, PictureCap(5, is_silent=True)),
        (mocks.Ollama, {"picture_tokens": lambda _: 3000}, PictureCap(1, is_silent=True)),
        (mocks.Ollama, {"picture_tokens": lambda _: 200}, PictureCap(20, is_silent=True)),
        (mocks.LlamaCpp, {"picture_tokens": lambda _: 200}, None),
        (mocks.Gemini, {}, None),
    ],
)
def test_a_cap_on_pictures_is_found_for_little(checked, service, traits, cap):
    executor = checked(server := service(**traits))
    executor.look_for_cap(256)
    assert executor.server_facts.cap == cap
    assert server.billed < 25_000


def test_a_cap_that_is_met_later_is_learnt_once(checked):
    executor = checked(server := mocks.Vllm(max_pictures=20))
    for frames in (64, 21, 200):
        with pytest.raises(RequestRefusedError, match="at most 20 pictures"):
            list(executor.complete([request(frames)]))
    assert [len(pictures_in(body)) for body in server.refused] == [64, 64, 64, 21]


def test_pictures_that_are_dropped_only_at_their_real_size_are_noticed(checked):
    executor = checked(mocks.Ollama(context=1200))
    with pytest.raises(RequestRefusedError, match="dropped 3 of 4"):
        list(executor.complete([request(4, (1280, 720))]))
    assert executor.server_facts.cap is None
    assert [reply.text for reply in executor.complete([request(5, (640, 360))])] == ["B"]
    with pytest.raises(RequestRefusedError, match="dropped 11 of 16"):
        list(executor.complete([request(16, (640, 360))]))
    assert executor.server_facts.cap == PictureCap(5, is_silent=True)


def test_a_model_that_shrinks_many_pictures_drops_none(checked):
    executor = checked(server := mocks.Vllm())

    def shrink(pictures):
        return [Picture.of(one.image().reduce(4)) for one in pictures] if len(pictures) > 2 else pictures

    server.kept, sent = shrink, len(server.bodies)
    for _ in range(3):
        assert [reply.text for reply in executor.complete([request(16, (640, 360))])] == ["B"]
    assert (executor.server_facts.cap, len(server.bodies) - sent) == (None, 3 + 3)
