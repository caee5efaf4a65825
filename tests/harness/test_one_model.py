"""A score comes from one model, and the executor knows what its server gives."""

from contextlib import ExitStack, closing

import pytest

from harness.cache import Store, content_key
from harness.errors import InfrastructureError, InputError
from harness.models.endpoint.executor import EndpointExecutor
from harness.models.executor import CachedExecutor, Reply, Request
from harness.settings import ExecutorSettings
from tests.support.scripted import ChatServer

REQUEST = Request((), "Which?", 8)


def serve(server, model, text="B", ending="stop", **fields):
    choice = {"message": {"content": text}, "finish_reason": ending}
    server.complete = lambda body: {"model": model, "choices": [choice], **fields}


@pytest.fixture
def checked():
    with ExitStack() as stack:

        def checked(*servers):
            settings = ExecutorSettings(base_url=[one.url for one in servers], model="gpt", revision="v1")
            executor = stack.enter_context(closing(EndpointExecutor(settings)))
            executor.check()
            return executor

        yield checked


def test_the_served_model_is_part_of_the_identity(chat_server, checked):
    identities = {}
    for model in (None, "gpt", "gpt-05", "gpt-08"):
        serve(chat_server, model)
        executor = checked(chat_server)
        assert executor.served_model == model
        identities[model] = executor.identity
    assert identities[None] == identities["gpt"] == content_key(chat_server.url, "gpt", "v1", True)
    assert len(set(identities.values())) == 3


def test_another_model_s_reply_ends_all_calls_and_a_new_fingerprint_none(chat_server, checked):
    serve(chat_server, "gpt-05", system_fingerprint="one")
    executor = checked(chat_server)
    serve(chat_server, "gpt-05", system_fingerprint="two")
    assert list(executor.complete([REQUEST])) == [Reply("B", {})]
    for model in ("gpt-08", "gpt-05"):
        serve(chat_server, model)
        with pytest.raises(InfrastructureError, match=r"'gpt-05'.*'gpt-08'"):
            list(executor.complete([REQUEST]))
    assert len(chat_server.bodies) == 3


def test_replicas_must_name_one_model_and_can_be_asked_apart(chat_server, checked):
    with ChatServer() as other:
        serve(chat_server, "large", "A")
        serve(other, "small", "B")
        with pytest.raises(InputError, match=rf"'large', {other.url} runs 'small'"):
            checked(chat_server, other)
        serve(other, "large", "B")
        executor = checked(chat_server, other)
        other.fault = lambda body: 400 if body["max_tokens"] == 9 else None
        requests = [REQUEST, Request((), "Which?", 9)]
        assert executor.ask_replica(chat_server.url, requests) == [Reply("A", {})] * 2
        assert executor.ask_replica(other.url, requests) == [Reply("B", {}), None]


@pytest.mark.parametrize("how", ["gives", "refuses", "ignores"])
def test_missing_probabilities_get_one_warning(chat_server, checked, caplog, how):
    chat_server.fault = lambda body: 400 if how == "refuses" and "logprobs" in body else None
    if how == "ignores":
        serve(chat_server, None)
    assert checked(chat_server).gives_probabilities == (how == "gives")
    assert [how in message for message in caplog.messages] == [True] * (how != "gives")


@pytest.mark.parametrize("ending", ["stop", "length"])
def test_a_stored_reply_says_whether_it_was_cut_off(chat_server, checked, ending):
    serve(chat_server, None, "Let me \ud83d", ending)
    replies = CachedExecutor(checked(chat_server), Store()).complete([REQUEST])
    assert replies == [Reply("Let me ?", {}, cut_off=ending == "length")]
