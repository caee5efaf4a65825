"""What every Executor does. To test your own, add it to the parameters of `settings`."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from harness.models import Reply
from harness.settings import ROLES
from tests.support.backends import EXAMPLES, SCRIPTED, opened
from tests.support.random_qwen import REQUESTS, byte_tokenizer, save_model
from tests.support.scripted import ChatServer


@pytest.fixture(
    scope="module",
    params=[*ROLES["executor"].backends, SCRIPTED, f"{EXAMPLES}/my_executor:Brightness"],
    ids=lambda name: name.rpartition(":")[2],
)
def settings(request, tmp_path_factory):
    section = {"backend": request.param, "revision": "1"}
    if request.param == "transformers":
        folder = save_model(tmp_path_factory.mktemp("qwen"), byte_tokenizer())
        section |= {"model": str(folder), "device": "cpu", "dtype": "float32"}
    with ChatServer() as server:
        yield section | {"base_url": server.url}


@pytest.fixture(scope="module")
def executor(settings, tmp_path_factory):
    with opened("executor", settings, tmp_path_factory.mktemp("cache")) as cached:
        yield cached.executor


def texts(executor, requests):
    return [reply.text for reply in executor.complete(requests)]


def test_each_request_gets_a_reply(executor):
    replies = list(executor.complete(REQUESTS))
    assert [(type(reply), type(reply.text)) for reply in replies] == [(Reply, str)] * len(REQUESTS)
    assert list(executor.complete([])) == []


def test_the_letters_have_probabilities(executor):
    request = replace(REQUESTS[0], prompt="Which?\nA. red\nB. green\nAnswer with the letter.")
    (reply,) = executor.complete([request])
    assert all(
        len(letter) == 1 and letter.isupper() and share >= 0 for letter, share in reply.letters.items()
    )
    assert sum(reply.letters.values()) <= 1 + 1e-6


def test_a_reply_depends_on_neither_its_batch_nor_other_threads(executor):
    with ThreadPoolExecutor(len(REQUESTS)) as pool:
        alone = [text for (text,) in pool.map(lambda request: texts(executor, [request]), REQUESTS)]
    assert texts(executor, REQUESTS[::-1]) == alone[::-1]


def test_the_same_settings_give_the_same_identity(executor, settings, tmp_path):
    with opened("executor", settings, tmp_path) as again:
        assert again.identity == executor.identity
    assert isinstance(executor.identity, str)
