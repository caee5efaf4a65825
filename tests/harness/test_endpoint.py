import itertools
import threading

import pytest
from PIL import Image

from harness.errors import InfrastructureError, InputError, RequestRefusedError
from harness.models.endpoint.client import ChatClient
from harness.models.endpoint.executor import EndpointExecutor
from harness.models.executor import Request
from harness.settings import ExecutorSettings
from harness.video.picture import Picture
from tests.support.faulty import skip_waits

BLUE = Picture.of(Image.new("RGB", (32, 32), "blue"))
REQUEST = Request((("<1.5 seconds>", BLUE),), "A. red\nB. blue\nAnswer with the letter.", 8)


def at(second, prompt=REQUEST.prompt):
    return Request(((f"<{second} seconds>", BLUE),), prompt, 8)


@pytest.fixture
def executor(chat_server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-planted")
    executor = EndpointExecutor(ExecutorSettings(base_url=chat_server.url, retries=2))
    yield executor
    executor.close()


def test_frames_go_as_images_after_their_times(executor, chat_server):
    (reply,) = executor.complete([REQUEST])
    assert (reply.text, reply.letters["B"]) == ("B", pytest.approx(0.85))
    (body,) = chat_server.bodies
    assert [part.get("text") for part in body["messages"][0]["content"]] == [
        "<1.5 seconds>",
        None,
        REQUEST.prompt,
    ]
    assert (body["temperature"], body["max_tokens"]) == (0, 8)


def test_many_requests_are_in_flight(executor, chat_server):
    all_there = threading.Barrier(16, timeout=30)
    chat_server.fault = lambda body: all_there.wait() and None
    assert [reply.text for reply in executor.complete(list(map(at, range(16))))] == ["B"] * 16


def test_a_server_without_log_probabilities(executor, chat_server):
    chat_server.fault = lambda body: 400 if "logprobs" in body else None
    executor.check()
    assert [(reply.text, reply.letters) for reply in executor.complete([REQUEST])] == [("B", {})]


def test_passing_faults_are_retried(executor, chat_server):
    faults = itertools.chain([429, 500, 503, 502], itertools.repeat(None))
    chat_server.fault = lambda body: next(faults)
    assert [reply.text for reply in executor.complete([REQUEST])] == ["B"]


def test_a_request_that_alone_fails_is_the_harness_s_fault(executor, chat_server):
    chat_server.fault = lambda body: 400 if body["max_tokens"] == 8 else None
    with pytest.raises(RequestRefusedError):
        list(executor.complete([REQUEST]))


@pytest.mark.parametrize("status", [429, 503])
def test_an_overloaded_server_is_never_the_harness_s_fault(chat_server, monkeypatch, status):
    skip_waits(monkeypatch)
    executor = EndpointExecutor(ExecutorSettings(base_url=chat_server.url, retries=2))
    chat_server.fault = lambda body: status if body["max_tokens"] == 8 else None
    with pytest.raises(InfrastructureError):
        list(executor.complete([REQUEST]))


def test_a_wrong_key_fails_at_once_and_is_not_shown(executor, chat_server):
    chat_server.fault = lambda body: 401
    with pytest.raises(InputError, match="OPENAI_API_KEY") as failure:
        executor.check()
    assert "sk-planted" not in str(failure.value)
    assert len(chat_server.bodies) == 1


def test_replies_outlive_a_run_only_with_a_revision(chat_server):
    def identity(revision):
        return EndpointExecutor(ExecutorSettings(base_url=chat_server.url, revision=revision)).identity

    assert identity(None) != identity(None)
    assert identity("one") == identity("one") != identity("two")


@pytest.mark.parametrize(
    "choice",
    [
        {"message": {"content": None}, "finish_reason": "error"},
        {"message": {"content": "A"}, "finish_reason": "abort"},
        {"message": {"content": [{"text": "A"}]}},
        {"message": None},
    ],
)
def test_a_failed_completion_is_no_reply(executor, chat_server, choice):
    chat_server.complete = lambda body: {"choices": [choice]}
    with pytest.raises(InfrastructureError):
        list(executor.complete([REQUEST]))


def test_replies_without_probabilities_are_cached_apart(executor, chat_server):
    before = executor.identity
    chat_server.fault = lambda body: 400 if "logprobs" in body else None
    executor.check()
    assert executor.identity != before


def test_pictures_that_are_too_large_together_fail_the_check(chat_server):
    chat_server.fault = lambda body: 413 if len(body["messages"][0]["content"]) > 3 else None
    with pytest.raises(InputError, match="not 16"):
        EndpointExecutor(ExecutorSettings(base_url=chat_server.url), usual_frames=16).check()


def test_openai_s_key_goes_to_another_host_only_when_it_is_named(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-planted")

    def key(**settings):
        return ChatClient(ExecutorSettings(**settings), "executor", "images").api_key

    assert key(base_url="http://gpu.invalid/v1") != "sk-planted"
    assert key(base_url="http://gpu.invalid/v1", api_key_env="OPENAI_API_KEY") == key() == "sk-planted"

    monkeypatch.setenv("OPENAI_API_KEY", issued := "sk-plantedT3BlbkFJplanted")
    assert key() == ""
    assert key(base_url="https://api.openai.com/v1") == key(api_key_env="OPENAI_API_KEY") == issued
