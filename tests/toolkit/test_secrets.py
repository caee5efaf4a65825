"""No key or password is tracked or shown."""

from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from harness.credentials import without_secrets
from harness.errors import InputError
from tests.support.programs import free_port
from toolkit.cli import main
from toolkit.config.loading import load_config
from toolkit.config.settings import Config
from toolkit.tracking.store import Tracker

KEY = "Zq7Zq7Zq7Zq7Zq7Zq7Zq7Zq7"
URLS = [
    ("search.race_storage", "postgresql://me:{}@host/db", "postgresql://me@host/db"),
    ("executor.base_url", "http://me:{}@host/v1", "http://host/v1"),
    ("executor.base_url", "http://a/v1,http://sk-{}@host/v1", "http://a/v1,http://host/v1"),
    ("proposer.base_url", "https://{}@host/v1", "https://host/v1"),
    ("cluster.address", "tcp://me:{}@host:1", "tcp://me@host:1"),
]


def stored(name, value):
    section, key = name.split(".")
    return getattr(getattr(Config.from_record({section: {key: value}}), section), key)


@given(st.sampled_from(URLS), st.text("12/#?@:[]%&=", max_size=3), st.text("12/#?@:[],", max_size=3))
def test_a_url_with_a_secret_is_refused_and_an_old_record_loses_it(url, before, after):
    name, form, bare = url
    value = form.format(f"{before}Zq7{after}Zq7")
    with pytest.raises(InputError, match=name) as refusal:
        load_config("default", {name: value})
    assert "Zq7" not in str(refusal.value)
    assert stored(name, value) == bare


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("executor.base_url", f"http://host/v1#{KEY}"),
        ("search.race_storage", f"host=db password={KEY}"),
        ("executor.api_key_env", f"hf_{KEY}"),
        ("proposer.env", [f"gsk_{KEY}"]),
        ("proposer.command", ["agent", "--api-key", KEY]),
        ("proposer.command", ["env", f"ANTHROPIC_API_KEY={KEY}", "agent"]),
        ("proposer.command", ["sh", "-c", f"agent --auth-token {KEY}"]),
        ("proposer.command", ["agent", "-k", f"sk-ant-{KEY}"]),
        ("proposer.command", ["agent", "-H", f"Authorization: Bearer {KEY}"]),
        ("proposer.command", ["agent", "--settings", f'{{"apiKey": "{KEY}"}}']),
        ("proposer.command", ["agent", f"--proxy=http://me:{KEY}@host"]),
    ],
)
def test_a_key_in_any_setting_is_refused_and_an_old_record_loses_it(name, value):
    with pytest.raises(InputError, match=name) as refusal:
        load_config("default", {name: value})
    assert KEY not in f"{refusal.value} {stored(name, value)}"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("search.race_storage", "postgresql://me@host:5432/db"),
        ("search.race_storage", "postgresql://me@server@host/db"),
        ("search.race_storage", "sqlite:////data/me@lab/run:2#a.db"),
        ("executor.base_url", "http://[::1]:8000/v1,http://b:1/v1"),
        ("executor.api_key_env", "AZURE_OPENAI_GPT4O_PRODUCTION_KEY_2"),
        ("proposer.command", ["agent", "--max-tokens", "100000000", "Keep the secret answers out."]),
        ("proposer.command", ["sh", "-c", 'agent --api-key "$MY_KEY" --token-file /run/token']),
    ],
)
def test_what_holds_no_secret_stays(name, value):
    section, key = name.split(".")
    assert (
        getattr(getattr(load_config("default", {name: value}), section), key) == stored(name, value) == value
    )


def test_a_key_that_a_failure_repeats_is_not_tracked(project, monkeypatch):
    monkeypatch.setenv("EXECUTOR_API_KEY", KEY)
    monkeypatch.setenv("PGPASSWORD", "postgres")
    run_id = (tracker := Tracker(create=True)).start(
        "one", {"vh.kind": "candidate", "vh.failure": f"no: {KEY}"}
    )
    tracker.log_table(run_id, "traces.json", [{"error": f"postgres says {KEY}"}])
    assert tracker.table(run_id, "traces.json") == [{"error": "postgres says ***"}]
    assert not any(KEY.encode() in file.read_bytes() for file in Path().rglob("*") if file.is_file())


@pytest.mark.parametrize("uri", ["http://me:Zq7@{}", "http://me:1/Zq7@{}", "nosuch://me:Zq7/x@{}/db"])
def test_the_tracking_store_s_password_is_in_no_message(uri, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri.format(f"127.0.0.1:{free_port()}"))
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    done = CliRunner().invoke(main, ["runs", "--json"], catch_exceptions=False)
    assert done.exit_code and "Error: " in done.output and "Zq7" not in done.output


def test_a_message_keeps_all_but_its_secrets():
    text = "http://127.0.0.1:8000/v1 and postgresql://me@db/x refuse task-0123456789abcdef0123 of me@lab.org"
    assert without_secrets(text) == text
    assert without_secrets("at postgresql://me:a@b/c@db/x.") == "at postgresql://me:***@db/x."
