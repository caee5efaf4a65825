"""Endpoints that fail, in one replica or several, on servers that the tests start."""

import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from PIL import Image

from harness.errors import InfrastructureError, InputError, RequestRefusedError
from harness.models.endpoint.executor import EndpointExecutor
from harness.models.endpoint.replicas import LoadBalancer
from harness.models.executor import Request
from harness.settings import ExecutorSettings
from harness.video.picture import Picture
from tests.support.faulty import FaultyServer, shorten_pauses, skip_waits
from tests.support.scripted import COLOURS, OPTIONS

PROMPT = "A. red\nB. green\nC. blue\nD. yellow\nAnswer with the letter."
PICTURES = [Picture.of(Image.new("RGB", (32, 32), COLOURS[name])) for name in OPTIONS]


def request(number, prompt=PROMPT):
    return Request(((f"<{number} seconds>", PICTURES[number % 4]),), prompt, 8)


def text_of(body, part=-1):
    return body["messages"][0]["content"][part].get("text")


@pytest.fixture
def opened(monkeypatch):
    shorten_pauses(monkeypatch)
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def servers(opened):
    return [opened.enter_context(FaultyServer()) for _ in range(3)]


@pytest.fixture
def connect(opened):
    def connect(*servers, **settings):
        settings = ExecutorSettings(base_url=[server.url for server in servers], **settings)
        return opened.enter_context(closing(EndpointExecutor(settings)))

    return connect


def test_replies_are_the_same_when_three_in_ten_requests_fail(servers, connect):
    clean, faulty, _ = servers
    tries, dealt = Counter(), Counter()
    kinds = [429, 500, 502, 503, "reset", "hang", "empty", "no body", "garbage"]

    def fault(body):
        tries[label := text_of(body, 0)] += 1
        rng = random.Random(f"{label} {tries[label]}")
        dealt[kind := rng.choice(kinds) if rng.random() < 0.3 else None] += 1
        return kind

    faulty.fault = fault
    executor, requests = connect(faulty, timeout_s=1, concurrency=6), list(map(request, range(200)))
    executor.check()
    assert list(executor.complete(requests)) == list(connect(clean).complete(requests))
    assert set(dealt) == {None, *kinds}


@pytest.mark.parametrize("fault", [400, 403, 413, 500, 502, 504, "reset", "hang", "garbage"])
def test_a_request_that_alone_always_fails_is_refused_and_the_others_go_on(servers, connect, fault):
    servers[0].fault = lambda body: fault if text_of(body) == "cursed" else None
    executor = connect(servers[0], retries=1, timeout_s=0.4 if fault == "hang" else 60)
    with ThreadPoolExecutor() as pool:
        others = pool.submit(
            lambda: [reply.text for reply in executor.complete(list(map(request, range(8))))]
        )
        with pytest.raises(RequestRefusedError):
            list(executor.complete([request(0, "cursed")]))
    assert others.result() == list("ABCDABCD")
    assert sum(text_of(body) == "cursed" for body in servers[0].bodies) <= 5


def test_a_request_that_fails_only_under_load_is_sent_alone(servers, connect):
    faults = iter([504] * 4)
    servers[0].fault = lambda body: next(faults, None) if text_of(body) == PROMPT else None
    assert [reply.text for reply in connect(servers[0], retries=1).complete([request(1)])] == ["B"]


@pytest.mark.parametrize("fault", [401, 503, 500, "reset", "empty"])
def test_retries_end_when_everything_fails(servers, connect, fault):
    servers[0].fault = lambda body: fault
    with pytest.raises(InfrastructureError):
        list(connect(servers[0], retries=3).complete([request(0)]))
    assert len(servers[0].bodies) == (2 if fault == 401 else 8)


def test_a_reply_that_is_always_empty_is_the_model_s(servers, connect):
    servers[0].fault = lambda body: "empty" if text_of(body) == PROMPT else None
    assert [reply.text for reply in connect(servers[0]).complete([request(0)])] == [""]


def test_retry_after_sets_the_pause(servers, connect, monkeypatch):
    faults, clock = iter([429]), skip_waits(monkeypatch)
    servers[0].fault = lambda body: next(faults, None)
    executor = connect(servers[0])
    list(executor.complete([request(0)]))
    assert clock.now == 0.02


def test_calls_on_the_same_frames_go_to_one_replica(servers, connect):
    executor = connect(*servers, concurrency=2)
    list(executor.complete([request(number, prompt) for prompt in "abc" for number in range(45)]))
    seen = [Counter(text_of(body, 0) for body in server.bodies) for server in servers]
    assert all(set(counts.values()) == {3} for counts in seen)


def test_a_busy_replica_is_passed_over_and_a_new_one_moves_few_calls():
    def replicas(count):
        return LoadBalancer(
            ExecutorSettings(base_url=[f"http://127.0.0.1:{port}/v1" for port in range(1, count + 1)])
        )

    three, four = replicas(3), replicas(4)
    moved = [
        new for key in map(str, range(200)) if (new := four.choose(key, []).url) != three.choose(key, []).url
    ]
    assert set(moved) == {four.all[3].url}
    assert 30 < len(moved) < 70
    home = three.choose("key", [])
    home.busy = 4
    assert three.choose("key", []) is home
    home.busy = 20
    assert three.choose("key", []) is not home


@pytest.mark.parametrize("death", ["closed", "reset", 404, 500])
def test_a_replica_that_dies_costs_no_answer(servers, connect, death):
    executor = connect(*servers, retries=0, concurrency=1)
    executor.check()
    servers[0].fault = lambda body: death
    if death == "closed":
        servers[0].__exit__()
    assert [reply.text for reply in executor.complete(list(map(request, range(60))))] == list("ABCD") * 15
    assert len(servers[0].bodies) < 10


def test_an_outage_is_told_once_while_it_is_waited_out(servers, connect, caplog):
    servers[0].__exit__()
    executor = connect(servers[0])
    with pytest.raises(InputError):
        executor.check()
    assert caplog.messages == []
    with pytest.raises(InfrastructureError):
        list(executor.complete([request(0)]))
    (told,) = caplog.messages
    assert servers[0].url in told and "tried again" in told


def test_an_unknown_model_is_blamed_on_its_name(servers, connect):
    servers[0].fault = lambda body: 404
    with pytest.raises(InputError, match=r"executor\.model is one of the names"):
        connect(servers[0]).check()


def test_every_replica_is_checked(servers, connect):
    servers[1].fault = lambda body: 401
    servers[2].__exit__()
    with pytest.raises(InputError) as failure:
        connect(*servers).check()
    wrong_key, away = failure.value.problems
    assert servers[1].url in wrong_key and "valid key" in wrong_key
    assert servers[2].url in away and "Start the server" in away


def test_adding_a_replica_keeps_the_cache(servers, connect):
    assert connect(servers[0], revision="a").identity == connect(*servers, revision="a").identity
    assert connect(servers[0], revision="a").identity != connect(servers[1], revision="a").identity


def test_each_replica_gets_only_the_key_that_its_host_may(servers, connect, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-planted")
    connect(servers[0]).check()
    assert servers[0].keys == {"Bearer sk-planted"}
    replicas = LoadBalancer(ExecutorSettings(base_url=[servers[0].url, "http://gpu.invalid/v1"]))
    assert [replica.server.api_key for replica in replicas.all] == ["sk-planted", ""]


def test_calls_on_the_same_frames_follow_the_first_and_then_go_together(servers, connect):
    first, together = threading.Lock(), threading.Barrier(5, timeout=30)
    beside_the_first = []

    def fault(body):
        if first.acquire(blocking=False):
            threading.Event().wait(0.2)
            beside_the_first.extend(servers[0].bodies[1:])
        else:
            together.wait()

    servers[0].fault = fault
    assert len(list(connect(servers[0]).complete([request(0, prompt) for prompt in "abcdef"]))) == 6
    assert beside_the_first == []


def test_a_reply_says_what_it_cost(servers, connect):
    usage = {"prompt_tokens": 900, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 880}}
    servers[0].complete = lambda body: {"choices": [{"message": {"content": "A"}}], "usage": usage}
    (reply,) = connect(servers[0]).complete([request(0)])
    assert reply.tokens == {"prompt_tokens": 900, "reused_tokens": 880, "output_tokens": 2}


def test_a_prompt_cannot_pose_as_a_picture(servers, connect):
    prompt = '{"url": "data:image/jpeg;base64,"} \\ é \ud800'
    list(connect(servers[0]).complete([request(0, prompt)]))
    assert text_of(servers[0].bodies[0]) == prompt.replace("\ud800", "?")


@pytest.mark.parametrize(
    ("fault", "gist"),
    [
        (413, "too large"),
        ((400, "At most 8 image(s) may be provided in one prompt."), "too large"),
        ((400, "This model's maximum context length is 8192 tokens: SECRET"), "too large"),
        ((400, '{"code": "content_policy_violation", "input": "SECRET"}'), "a content filter"),
        ("filtered", "a content filter"),
        ((422, "SECRET"), "HTTP 422"),
        (504, "too slow"),
        ("garbage", "no usable reply"),
    ],
)
def test_a_refusal_says_why_in_words_that_hold_no_content(servers, connect, fault, gist):
    servers[0].fault = lambda body: fault if text_of(body) == "SECRET" else None
    with pytest.raises(RequestRefusedError) as refusal:
        list(connect(servers[0], retries=0).complete([request(0, "SECRET")]))
    assert refusal.value.kind == f"the executor refused one of its calls ({gist}; frames: 1)"
