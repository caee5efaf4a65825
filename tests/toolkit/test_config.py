from pathlib import Path

import pytest

from harness.errors import InputError
from harness.prices import Price
from toolkit.config.loading import load_config


def test_a_file_starts_from_default_and_its_paths_from_its_folder(tmp_path, monkeypatch):
    (tmp_path / "my études").mkdir()
    (tmp_path / "base.yaml").write_text("data: {videos: clips}\nsearch: {seed: 3, candidates: 20}\n")
    (tmp_path / "my études" / "a.yaml").write_text(
        "extends: ../base.yaml\ndata: {path: q.csv}\nsearch: {seed: 4}\n"
    )
    monkeypatch.chdir(tmp_path)
    config = load_config("my études/a.yaml", ["search.max_frames=null", "cache.dir=here"])
    assert (config.data.path, config.data.videos) == (tmp_path / "my études" / "q.csv", tmp_path / "clips")
    assert (config.search.seed, config.search.candidates, config.search.max_frames) == (4, 20, None)
    assert (config.executor.model, config.cache.dir) == ("Qwen/Qwen3-VL-8B-Instruct", tmp_path / "here")
    assert load_config(config) == config


def test_presets_mix_later_over_earlier(tmp_path):
    (tmp_path / "a.yaml").write_text("extends: [videomme, codex]\nsearch: {seeds: [aks, mine.py]}\n")
    for config in load_config(tmp_path / "a.yaml"), load_config(["videomme", "codex"]):
        assert (config.data.format, config.proposer.backend, config.search.max_frames) == (
            "videomme",
            "command",
            None,
        )
    assert load_config(tmp_path / "a.yaml").search.seeds == ("aks", str(tmp_path / "mine.py"))


def test_the_cache_is_under_the_home_folder():
    assert load_config("quickstart").cache.dir == Path.home() / ".cache" / "vh-toolkit"


def test_a_file_as_windows_saves_it_and_values_as_typed(tmp_path):
    text = "executor:\r\n  revision: 1.10\r\n  model: no\r\ndetector:\r\n  backend: none\r\nsearch:\r\n"
    (tmp_path / "a.yaml").write_bytes(text.encode("utf-8-sig"))
    executor = load_config(tmp_path / "a.yaml").executor
    assert (executor.revision, executor.model) == ("1.10", "no")


def test_every_problem_is_named_with_its_place_and_fix(tmp_path):
    (tmp_path / "a.yaml").write_text("serach: {seed: 1}\nexecutor: {modle: x}\ndata: {validation: 2}\n")
    with pytest.raises(InputError) as failure:
        load_config(tmp_path / "a.yaml", ["search.candidates=14", "seed=1"])
    problems = {problem.replace(f"{tmp_path}/", "") for problem in failure.value.problems}
    assert problems == {
        "a.yaml: serach is not a setting. Did you mean search?",
        "a.yaml: executor.modle is not a setting. Did you mean executor.model?",
        "a.yaml: data.validation is '2'. It should be less than 1.",
        "--set: search.candidates is '14'. It should be greater than or equal to 15.",
        "--set: seed is not a setting. Did you mean search.seed?",
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("search: {seed: 1}\nsearch: {candidates: 20}", "line 2: search is given twice"),
        ("search:\n\tseed: 1", "line 2"),
        ("- a list", "holds no settings"),
        ("search: 3", "search is a section"),
        ("extends: a.yaml", "leads back"),
        ("extends: quikstart", "neither a file nor a preset"),
        ("executor: {base_url: 'localhost:8000/v1'}", "http"),
        ("executor: {base_url: 'http://localhost:port/v1'}", "base_url"),
        ("executor: {base_url: 'http://me:hunter2@localhost/v1'}", "no password"),
        ("search: {race_storage: 'postgresql://me:hunter2@localhost/db'}", "no password"),
        ("executor: {api_key: hunter2}", "api_key is not a setting"),
        ("executor: {api_key_env: sk-hunter2}", "name of an environment variable"),
    ],
)
def test_a_bad_file_names_its_cause_and_no_secret(tmp_path, text, cause):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(InputError, match=cause) as failure:
        load_config(tmp_path / "a.yaml")
    assert "hunter2" not in str(failure.value)


def test_an_llm_proposer_s_key_is_not_the_executor_s():
    assert load_config("default").executor.api_key_env is None
    assert load_config("paper").executor.api_key_env == "EXECUTOR_API_KEY"
    assert load_config("paper", ["executor.api_key_env=MINE"]).executor.api_key_env == "MINE"


def test_given_axes_must_fit_the_budget():
    axes = [{"name": name, "covers": "something"} for name in "abcde"]
    with pytest.raises(InputError, match="room for 4"):
        load_config("quickstart", {"search.axes": "given", "search.given_axes": axes})


@pytest.mark.parametrize("form", ["{0},{1}", "[{0}, {1}]", '["{0}", "{1}"]', "{0},{1},{0}"])
def test_replicas_are_a_list_however_it_is_typed(tmp_path, form):
    urls = ["http://127.0.0.1:1/v1", "http://[::1]:2/v1"]
    (tmp_path / "config.yaml").write_text(f"executor: {{base_url: {urls}}}")
    assert load_config(tmp_path / "config.yaml").executor.replicas == urls
    assert load_config("default", [f"executor.base_url={form.format(*urls)}"]).executor.replicas == urls


@pytest.mark.parametrize(
    "urls", [[], "http://127.0.0.1:1/v1,127.0.0.1:2", ["http://a/v1", "http://me:x@b/v1"]]
)
def test_each_replica_s_url_is_checked(urls):
    with pytest.raises(InputError, match=r"executor\.base_url"):
        load_config("default", {"executor.base_url": urls})


def test_a_proposer_s_key_goes_to_no_further_replica():
    same = {"proposer.base_url": "http://127.0.0.1:1/v1", "executor.base_url": "http://127.0.0.1:1/v1"}
    assert load_config("paper", same).executor.api_key_env is None
    more = {**same, "executor.base_url": "http://127.0.0.1:1/v1,http://127.0.0.1:2/v1"}
    assert load_config("paper", more).executor.api_key_env == "EXECUTOR_API_KEY"


@pytest.mark.parametrize("form", ["{},{}", "[{}, {}]", " ['{}', \"{}\"] ", "{}, {},"])
def test_every_list_may_be_typed_in_the_same_ways(form):
    lists = {
        "search.seeds": ["uniform", "aks"],
        "search.families": ["retrieve", "roles"],
        "proposer.ports": [443, 8000],
        "proposer.env": ["ONE", "TWO"],
        "proposer.readable": ["one", "two"],
        "executor.base_url": ["http://127.0.0.1:1/v1", "http://[::1]"],
    }
    typed = [f"{key}={form.format(*items)}" for key, items in lists.items()]
    assert load_config("default", typed) == load_config("default", lists)


def test_a_price_is_set_whole_or_key_by_key(tmp_path):
    (tmp_path / "a.yaml").write_text("executor: {price: {input: 9, output: 1.6}}\n")
    for source, overrides in [
        ("default", ["executor.price={input: 0.4, output: 1.6}"]),
        ("default", ["executor.price.input=0.4", "executor.price.output=1.6"]),
        (tmp_path / "a.yaml", ["executor.price.input=0.4"]),
        (load_config(tmp_path / "a.yaml"), {"executor.price.input": 0.4}),
    ]:
        assert load_config(source, overrides).executor.price == Price(input=0.4, output=1.6)
    assert load_config(tmp_path / "a.yaml", ["executor.price=null"]).executor.price is None


def test_a_wrong_price_is_named_by_its_key():
    with pytest.raises(InputError) as failure:
        load_config("default", ["proposer.price.input=-1", "proposer.price.outptu=1"])
    assert [problem.partition(". ")[0] for problem in failure.value.problems] == [
        "--set: proposer.price.input is '-1'",
        "--set: proposer.price.output is missing",
        "--set: proposer.price.outptu is not a setting",
    ]


def test_extra_body_has_the_types_of_json(tmp_path):
    body = (
        "{temperature: null, top_p: 0.5, seed: 7, user: '7', effort: none, a: {think: false, b: [1e-3, no]}}"
    )
    expected = {"temperature": None, "top_p": 0.5, "seed": 7, "user": "7", "effort": "none"}
    expected |= {"a": {"think": False, "b": [0.001, "no"]}}
    (tmp_path / "a.yaml").write_text(f"executor:\n  revision: 1.10\n  extra_body: {body}\n")
    for config in load_config(tmp_path / "a.yaml"), load_config("default", [f"executor.extra_body={body}"]):
        assert repr(load_config(config).executor.extra_body) == repr(expected)
    changed = load_config(
        tmp_path / "a.yaml", ["executor.extra_body.a.think=true", "executor.extra_body.seed=null"]
    )
    assert changed.executor.extra_body == expected | {"seed": None, "a": {"think": True, "b": [0.001, "no"]}}
    assert changed.executor.revision == "1.10"


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("={messages: []}", "decides a request's 'messages'"),
        (".messages=null", "decides a request's 'messages'"),
        (".max_tokens=many", "whole number"),
        ("={provider: {api_key: PLANTED}}", "no secret"),
        (".user=sk-PLANTED0123456789abcdef", "no secret"),
        ("=7", "valid dictionary"),
        ("={a: 1", "Mend the YAML"),
    ],
)
def test_a_wrong_extra_body_is_refused_and_not_shown(setting, cause):
    with pytest.raises(InputError, match=rf"executor\.extra_body.*{cause}") as failure:
        load_config("default", [f"executor.extra_body{setting}"])
    assert "PLANTED" not in str(failure.value)


def test_the_only_query_of_a_url_is_azure_s_version():
    url = "http://127.0.0.1:1/openai/deployments/mine?api-version=2025-04-01-preview"
    assert load_config("default", {"executor.base_url": url}).executor.base_url == url
    for wrong in (f"{url}&api-key=PLANTED", f"{url}PLANTED"):
        with pytest.raises(InputError, match="no password, key or query"):
            load_config("default", {"executor.base_url": wrong})
