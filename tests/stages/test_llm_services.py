"""The `llm` proposer against a strict mock of each service, given only a model, an address and a key."""

import json
from dataclasses import replace
from unittest.mock import MagicMock

import optuna
import pytest
from urllib3.util import parse_url

from harness.errors import InputError
from harness.models.endpoint.apis.choice import ApiChoice
from harness.video.picture import Picture
from stages.engine.loop import Search
from stages.proposers.factory import check_proposer, open_proposer
from stages.records import Proposal
from stages.search import run_search
from stages.settings import SearchSettings
from tests.support.agents import ANSWER, RETRIEVE, Diary, Researcher, brief_of, call, candidate
from tests.support.llm_proposer import CONSTRAINTS, HAND_IN, Judge, propose, settings_of
from tests.support.scripted import harness
from tests.support.tool_services import KEY, Anthropic, DeepSeek, Gemini, OpenAi, RefusalError, Vllm

every_service = pytest.mark.parametrize("service", [OpenAi, Anthropic, Gemini, DeepSeek, Vllm])
LIST = [call("list")]


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("PROPOSER_KEY", KEY)


class Journal(Diary):
    """Gives the recorded turns, and records the later ones."""

    def __init__(self, turns=()):
        super().__init__()
        self.turns, self._recorded = [], list(turns)

    def once(self, label, work):
        self.turns.append(self._recorded.pop(0) if self._recorded else json.loads(json.dumps(work())))
        return json.loads(json.dumps(self.turns[-1]))


class Purse(Diary):
    """Pays for so many tokens, read or written."""

    def __init__(self, most):
        super().__init__()
        self.most, self.bounds, self.is_set_aside = most, [], False

    def allowance(self, input_tokens):
        assert not self.is_set_aside
        self.is_set_aside = True
        self.bounds.append(input_tokens)
        return max(0, self.most - sum(self.tokens) - input_tokens)

    def spend(self, input_tokens, output_tokens, cached_tokens=0):
        assert input_tokens <= self.bounds[-1]
        self.is_set_aside = False
        super().spend(input_tokens, output_tokens, cached_tokens)


@every_service
def test_a_search_runs_and_its_bill_is_the_service_s(service):
    diary = Diary()
    with service(Researcher()) as server:
        check_proposer(settings_of(server), [], confined=True)
        server.bill.clear()
        with open_proposer(settings_of(server), CONSTRAINTS, diary) as proposer:
            search = Search(proposer, Judge(), MagicMock(), SearchSettings(candidates=15))
            seeds = [Proposal("top", harness(RETRIEVE, ANSWER))]
            run_search(search, seeds, optuna.storages.InMemoryStorage(), "search")
    assert {"warm", "probe", "race", "merge"} <= {one.stage for one in search.evolved if not one.failed}
    assert [content["objections"] for name, content in diary.transcripts if name != "llm"].count([]) >= 8
    assert len(server.refusals) == (
        2 if service is OpenAi else 0
    )  # of chat completions, once for each client
    bill = server.bill
    assert 0 <= diary.tokens[0] - (bill["read"] + bill["stored"] / 4) < len(server.bodies)
    assert (diary.tokens[1], diary.cached) == (bill["written"], bill["cached"])
    if service is Anthropic:
        assert bill["cached"] > 0.8 * bill["read"]


@every_service
def test_cut_off_replies_pictures_many_calls_and_a_full_context_are_taken(service):
    cut = {"message": {"tool_calls": LIST}, "finish_reason": "length"}
    frames = [call("frames", question_id="q001", seconds=[2.5])]
    long = [call("read", path="archive/base/questions.tsv")]
    seeing = replace(CONSTRAINTS, feedback="multimodal", viewer=lambda *_: [Picture(b"pixels")])
    turns, parent = (LIST, cut, frames, LIST * 30, *[long] * 4), candidate(scores=[1, 0] * 450)
    with service() as server:
        answers = propose(server, *turns, constraints=seeing, parent=parent, context_chars=40_000)
    assert "cut off" in answers[1][0]
    assert "cGl4ZWxz" in json.dumps(answers[2])
    assert "no longer shown" in json.dumps(server.bodies[-1])
    assert len(server.refusals) == (service is OpenAi)


@pytest.mark.parametrize(
    ("service", "mark"),
    [(OpenAi, 'encrypted_content": '), (Anthropic, "signature"), (Gemini, "signature"), (Vllm, "Let me see")],
)
def test_thinking_goes_back_also_after_a_resume(service, mark):
    api = {"api": "messages"} if service is Anthropic else {}
    with service() as server:
        propose(server, LIST, diary=(first := Journal()), **api)
        last, server.choose = server.bodies[-1], lambda _: {"message": {"content": "Done."}}
        server.bodies.clear()
        propose(server, diary=Journal(first.turns[:-1]), **api)
    assert server.bodies == [last]
    assert json.dumps(last).count(mark) == 2


@pytest.mark.parametrize("service", [OpenAi, Anthropic, DeepSeek, Vllm])
def test_turns_of_a_released_journal_replay(service):
    calls = [{"id": f"old_{at}", "type": "function", **one} for at, one in enumerate(HAND_IN)]
    turns = [
        [{"role": "assistant", "content": "Let me"}, True],
        [{"role": "assistant", "content": "", "tool_calls": calls}, False],
    ]
    with service() as server:
        server.choose, server.thinking = lambda _: {"message": {"content": "Done."}}, "enabled"
        propose(server, diary=Journal(turns), **{"api": "messages"} if service is Anthropic else {})
    (body,) = server.bodies
    assert "Wrote out/1.json." in json.dumps(body)


@every_service
def test_a_cap_bounds_each_reply_and_stops_the_agent(service, caplog):
    purse = Purse(60_000)
    with (
        service(lambda brief: (LIST for _ in range(99))) as server,
        open_proposer(settings_of(server), CONSTRAINTS, purse) as proposer,
    ):
        assert proposer.propose(brief_of(candidate())) == []
    assert "search.dollars pays for no further turn" in caplog.text
    assert server.limits[-1] < 8000
    assert None not in server.limits
    assert 0 < sum(purse.tokens) <= purse.most
    assert not purse.is_set_aside


def test_under_a_cap_a_reply_without_counts_is_taken_at_its_worst():
    purse = Purse(10**6)
    with Vllm() as server:
        server.dress = lambda reply, message, usage: usage.clear()
        propose(server, diary=purse, max_tokens=3000)
    assert purse.tokens == [sum(purse.bounds), 2 * 3000]


def test_anthropic_s_cache_holds_the_start_of_all_briefs_and_outlasts_a_turn_of_many_calls():
    with Anthropic() as server:
        propose(server, LIST * 24, api="messages")
        assert server.bill["stored"] == pytest.approx(len(json.dumps(server.bodies[-1])) / 4, rel=0.05)
        server.bill.clear()
        server.model = lambda brief: (_ for _ in ())
        with open_proposer(
            settings_of(server, api="messages", send_backs=0), CONSTRAINTS, Diary()
        ) as proposer:
            proposer.propose(brief_of(candidate("other"), stage="brsi"))
    assert server.bill["cached"] > server.bill["stored"] > 0


@pytest.mark.parametrize(("takes", "sent"), [("enabled", "enabled"), (None, None)])
def test_an_older_model_of_anthropic_thinks_as_it_can(takes, sent):
    with Anthropic() as server:
        server.thinking = takes
        propose(server, LIST, api="messages")
    assert {body.get("thinking", {}).get("type") for body in server.bodies} == {sent}


def test_a_model_of_openai_that_does_not_reason_works():
    with OpenAi() as server:
        server.reasons = False
        assert len(propose(server, LIST)) == 1


@pytest.mark.parametrize(
    ("service", "api", "field"),
    [(OpenAi, "responses", "reasoning"), (Anthropic, "messages", "output_config")],
)
def test_the_effort_and_the_limit_are_passed_on(service, api, field):
    with service() as server:
        propose(server, api=api, reasoning_effort="high", max_tokens=9000)
    assert (server.bodies[0][field], server.limits[0], server.refusals) == ({"effort": "high"}, 9000, [])


@pytest.mark.parametrize(
    ("address", "url"),
    [
        ("https://api.openai.com/v1", "https://api.openai.com/v1/responses"),
        ("https://me.openai.azure.com/openai/v1", "https://me.openai.azure.com/openai/v1/responses"),
        ("https://api.anthropic.com", "https://api.anthropic.com/v1/messages"),
        ("https://gateway.invalid/anthropic/v1", "https://gateway.invalid/anthropic/v1/messages"),
        ("https://api.openai.com.invalid/v1", "https://api.openai.com.invalid/v1/chat/completions"),
    ],
)
def test_the_address_says_which_api_is_tried_first(address, url):
    assert ApiChoice(parse_url(f"{address}/chat/completions"), "auto").url.url == url


@pytest.mark.parametrize(
    ("missing", "paths"), [("chat_completions", {"messages": 3}), ("messages", {"chat/completions": 3})]
)
def test_a_gateway_is_spoken_to_in_the_api_that_it_has(missing, paths):
    with Anthropic() as server:
        setattr(server, f"{missing}_route", None)
        propose(server, LIST)
    assert server.paths == {f"/v1/{path}": count for path, count in paths.items()}


def test_an_api_that_is_set_is_kept():
    with OpenAi() as server, pytest.raises(InputError, match="/v1/responses"):
        check_proposer(settings_of(server, api="chat"), [], confined=True)


def test_an_unknown_model_is_named_though_other_apis_are_tried():
    def refuse(body):
        raise RefusalError("The model `m` does not exist.", 404)

    with Vllm() as server, pytest.raises(InputError, match=r"does not exist.*proposer\.model"):
        server.judge = refuse
        check_proposer(settings_of(server), [], confined=True)


@pytest.mark.parametrize(("service", "api"), [(OpenAi, "responses"), (Anthropic, "messages")])
def test_garbled_replies_are_tried_again(service, api, monkeypatch):
    monkeypatch.setattr("harness.models.endpoint.rate_limiter.FIRST_PAUSE_S", 0.001)
    junk = iter([{}, {"output": 3, "content": "text", "usage": []}, {"output": [1], "content": [None]}])
    with service() as server:
        route = getattr(server, f"{api}_route")
        setattr(
            server, f"{api}_route", lambda body: route(body) if (one := next(junk, None)) is None else one
        )
        assert len(propose(server, LIST, api=api, retries=3)) == 1
