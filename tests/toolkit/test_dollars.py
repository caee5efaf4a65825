"""Tokens and dollars, and searches under `search.dollars`, against servers that keep their own bill."""

import re
import signal
from pathlib import Path

import mlflow
import pytest

import toolkit
from harness.prices import Price
from tests.support.metering import PRICE, MeteringExecutor, MeteringProposer
from tests.support.scripted import ScriptedModels, scripted_clip
from tests.support.stops import RESUME, START, Command, StopAt, write_config

PRICES = {"executor.price": PRICE.model_dump(), "proposer.price": PRICE.model_dump()}
BUILTIN = {**PRICES, "proposer.backend": "builtin", "search.candidates": 60, "search.opening": 15}


@pytest.fixture
def servers(project):
    with MeteringExecutor() as executor, MeteringProposer() as proposer, scripted_clip():
        write_config(Path(), executor, proposer)
        yield executor, proposer


def billed(servers):
    return sum(server.dollars for server in servers)


def metrics_of(run_id):
    return mlflow.MlflowClient().get_run(run_id).data.metrics


def test_a_question_costs_the_same_when_a_cache_answers_it(servers):
    settings = {**PRICES, "executor.revision": "v1"}
    first, second = (toolkit.evaluate("uniform", "config.yaml", settings) for _ in range(2))
    assert first.mean_tokens == second.mean_tokens == metrics_of(second.run_id)["mean_tokens"] > 8 * 500
    assert second.mean_dollars == pytest.approx(PRICE.of(second.mean_tokens - 1, 1))
    assert 0.9 * 12 * first.mean_dollars < first.dollars <= 12 * first.mean_dollars + 1e-12
    assert second.dollars == 0
    unpriced = toolkit.evaluate("uniform", "config.yaml", {"executor.revision": "v1"})
    assert (unpriced.mean_tokens, unpriced.mean_dollars, unpriced.dollars) == (first.mean_tokens, None, None)


def test_tokens_that_nobody_counted_are_unknown(project):
    result = toolkit.evaluate("uniform", "config.yaml", PRICES, models=ScriptedModels().models)
    assert (result.mean_tokens, result.mean_dollars, result.dollars) == (None, None, None)
    assert not {"mean_tokens", "dollars"} & set(metrics_of(result.run_id))


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({}, r"(?s)needs executor\.price.*needs proposer\.price"),
        ({**PRICES, "proposer.backend": "command", "proposer.command": "true"}, "the `command` proposer"),
        ({**PRICES, "cluster.address": "tcp://127.0.0.1:9"}, "cannot cap a cluster"),
        ({**PRICES, "search.dollars": 0.001}, r"no call was made\. Raise it to 0\.\d+"),
    ],
)
def test_a_cap_that_cannot_be_kept_is_refused_before_any_call(servers, settings, problem):
    with pytest.raises(toolkit.InputError, match=problem):
        toolkit.evolve("config.yaml", {"search.dollars": 10, **settings})
    assert billed(servers) == 0


def test_a_cap_needs_a_model_that_counts_tokens(project):
    with pytest.raises(toolkit.InputError, match="do not say how many tokens"):
        toolkit.evolve("config.yaml", {**PRICES, "search.dollars": 10}, models=ScriptedModels().models)


def test_a_cap_too_low_for_the_seeds_names_one_that_will_do(servers):
    with pytest.raises(toolkit.InputError, match="cannot pay for the seeds") as refusal:
        toolkit.evolve("config.yaml", {**BUILTIN, "search.dollars": 0.3})
    assert not servers[0].asked
    amount = float(re.search(r"search\.dollars=([\d.]+)", refusal.value.__notes__[0])[1])
    result = toolkit.evolve(None, {"search.dollars": amount}, resume="latest")
    assert result.champion.held_out is not None
    assert billed(servers) <= amount


@pytest.mark.parametrize(
    ("cap", "settings"),
    [(1.5, {**BUILTIN, "search.seed": 1}), (1.8, {**PRICES, "search.method": "brsi"})],
    ids=["builtin", "llm"],
)
def test_the_cap_ends_a_search_that_still_has_its_champion(servers, cap, settings):
    result = toolkit.evolve("config.yaml", {**settings, "search.dollars": cap})
    assert 0.5 * cap < result.dollars < billed(servers) <= metrics_of(result.run_id)["dollars_used"] <= cap
    assert result.dollars == pytest.approx(billed(servers) - sum(one.for_checks for one in servers), rel=0.01)
    assert result.dollars == pytest.approx(sum(phase.dollars for phase in result.spent))
    assert result.candidates
    assert any("search.dollars ended the search" in warning for warning in result.warnings)
    (found,) = toolkit.analyze(result.run_id, report="report.html").searches
    assert metrics_of(result.run_id)["dollars"] == pytest.approx(result.dollars)
    assert found.champion.held_out == result.champion.held_out
    assert found.champion.mean_tokens == pytest.approx(result.champion.mean_tokens)
    assert "1,000 questions" in Path("report.html").read_text()
    assert mlflow.search_runs(search_all_experiments=True, filter_string="status = 'FAILED'").empty


class StopBeforeReport(StopAt):
    def doing(self, what):
        if "report" in what:
            raise KeyboardInterrupt


def test_a_refused_turn_is_replayed_and_paid_for_under_a_higher_cap(servers):
    servers[1].price = dear = Price(input=30, output=30)
    settings = {
        **PRICES,
        "proposer.price": dear.model_dump(),
        "search.seeds": ["uniform"],
        "search.dollars": 2.4,
    }
    with pytest.raises(KeyboardInterrupt):
        toolkit.evolve("config.yaml", settings, progress=(stop := StopBeforeReport(-1)))
    asked = [server.asked.copy() for server in servers]
    assert asked[1]
    first = toolkit.evolve(resume="latest")
    assert (first.run_id, first.candidates) == (stop.run_id, 0)
    assert [server.asked for server in servers] == asked
    assert billed(servers) <= 2.4

    second = toolkit.evolve(None, {"search.dollars": 5}, resume="latest")
    assert second.candidates
    assert billed(servers) <= metrics_of(second.run_id)["dollars_used"] <= 5
    assert {count for server in servers for count in server.asked.values()} == {1}


def test_the_cap_holds_across_a_kill(servers):
    executor, _ = servers
    settings = [f"--set={key}={value}" for key, value in {**BUILTIN, "search.dollars": 1.5}.items()]
    command = Command(Path.cwd(), *START, *settings)
    executor.before = lambda: executor.dollars > 0.5 and command.signal(signal.SIGKILL)
    assert command.wait() == -signal.SIGKILL, command.lines
    executor.before = lambda: None
    assert (resumed := Command(Path.cwd(), *RESUME)).wait() == 0, resumed.lines
    (search,) = toolkit.analyze("latest").searches
    assert search.champion.held_out is not None
    assert 0.9 < billed(servers) <= metrics_of(search.run_id)["dollars_used"] <= 1.5
