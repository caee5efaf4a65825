"""What `check` expects of a search, beside what a server that counts is then asked."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

import toolkit
from analysis.stats.verdicts import smallest_gain
from stages.proposers.workspace.briefs import SHIPPED
from tests.support.agents import ToolServer
from tests.support.metered import PRICE, MeteredServer, scripted_captions
from tests.support.scripted import harness
from toolkit.cli import main
from toolkit.config.loading import load_config
from toolkit.progress import Progress
from toolkit.search.preflight import open_search_context

# The seeds use it up, so that the dry searches are short.
SEEDS_ONLY = {"search.total_frames": 1}


@pytest.fixture
def server(project):
    with MeteredServer() as server, scripted_captions():
        server.settings = {"executor.base_url": server.url, "executor.price": PRICE.model_dump()}
        yield server


def test_the_estimate_is_near_the_bill_and_the_check_says_what_it_spent(server):
    with open_search_context(load_config("config.yaml", server.settings), (), Progress(), None):
        first_calls, first_tokens = server.calls, server.tokens  # which test the server
    server.reset()
    checked = toolkit.check("config.yaml", server.settings)
    trial = (server.calls - first_calls, server.tokens - first_tokens)
    assert trial[0] <= 75 and (checked.spent.calls, checked.spent.tokens) == pytest.approx(trial, rel=0.1)
    assert checked.calls == sum(part.calls for part in checked.parts.values())
    assert 0 < checked.hours[0] <= checked.hours[1]
    server.reset()
    toolkit.evolve("config.yaml", server.settings | {"cache.dir": "empty"})
    for estimate, bill in [(checked.calls, server.calls), (checked.tokens, server.tokens)]:
        assert 1 / 1.5 < estimate / bill < 1.5
    # These videos share most of their pictures, so the prefix cache saves more than is foreseen.
    assert 1 / 1.5 < checked.dollars / server.dollars < 2


def test_a_cap_bounds_it_and_a_seed_runs_only_in_the_sandbox(server, monkeypatch):
    Path("mine.py").write_text(harness("ctx.ask_vlm(ctx.question)", "return ctx.vlm_answer()"))
    monkeypatch.setattr("harness.runtime.dry_run.load", None)
    settings = server.settings | SEEDS_ONLY | {"search.seeds": "mine.py", "search.audit": 0}
    checked = toolkit.check("config.yaml", settings)
    assert "search.total_frames ends the search after about 0 of 15" in " ".join(checked.basis)
    # For each question the seed's note, the call that it shares with `uniform`, and that of `clip_topk`.
    assert checked.parts["executor"].calls == 3 * 24
    assert 0 < checked.parts["retriever"].calls < 12 * 24  # most frames are the same grey
    capped = toolkit.check("config.yaml", settings | {"search.dollars": checked.dollars / 2})
    assert 0.45 < capped.dollars / checked.dollars <= 0.5 and "search.dollars cuts" in " ".join(capped.basis)


def test_the_proposer_s_tokens_follow_its_briefs(server):
    Path("longer").mkdir()
    Path("longer/base.md.j2").write_text("word " * 8000 + (SHIPPED / "base.md.j2").read_text())
    with ToolServer() as proposer:
        settings = server.settings | {
            "proposer.backend": "llm",
            "proposer.model": "some-model",
            "proposer.base_url": proposer.url,
            "proposer.price": {"input": 2, "output": 2},
            "proposer.turns": 2,
            "search.proposer_tokens": 1,
            "search.seeds": "uniform",
        }
        short, long = (
            toolkit.check("config.yaml", settings | more) for more in ({}, {"proposer.templates": "longer"})
        )
    assert short.parts["proposer"].calls == long.parts["proposer"].calls == 2  # one brief uses up the cap
    assert long.parts["proposer"].tokens - short.parts["proposer"].tokens == pytest.approx(20_000, abs=10)
    assert short.parts["proposer"].dollars == pytest.approx(2e-6 * short.parts["proposer"].tokens, rel=1e-3)
    assert short.dollars == pytest.approx(sum(part.dollars or 0 for part in short.parts.values()))


def test_groups_widen_the_gain_and_a_server_that_counts_nothing_has_no_bill(project, chat_server):
    rows = [
        row | {"id": f"{row['id']}{n}", "question": f"{row['id']} {n}?"} for row in project for n in range(9)
    ]
    Path("questions.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    settings = [f"executor.base_url={chat_server.url}", "executor.price={input: 1, output: 1}"]
    options = [f"--set={one}" for one in (*settings, "search.total_frames=1")]
    with scripted_captions():
        printed = CliRunner().invoke(main, ["check", "--config", "config.yaml", *options]).stdout
    printed = " ".join(printed.split())
    assert f"validation 108 6 6 {smallest_gain(108, 0.11):.1f} to 100.0 points" in printed
    assert "tokens that the executor does not count" in printed and "$" not in printed
