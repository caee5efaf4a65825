"""What is learnt of a server bounds a search, and is shown, tracked and exported."""

from pathlib import Path

import pytest
import yaml

import toolkit
from harness.errors import InputError
from tests.support import dialects as mocks
from tests.support.dialects import KEY, pictures_in
from tests.support.programs import dask_cluster
from tests.support.scripted import harness
from tests.support.stops import is_check
from toolkit.config.exported import read_settings, split_header
from toolkit.config.loading import load_config
from toolkit.evaluation.context import open_context
from toolkit.progress import Progress
from toolkit.tracking.store import Tracker

SMALL = {"search.method": "brsi", "search.seeds": "uniform", "search.audit": 0, "search.candidates": 15}


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("MOCK_KEY", KEY)


def on(server):
    return {
        "executor.base_url": server.url,
        "executor.api_key_env": "MOCK_KEY",
        "retriever.backend": "tests.support.scripted:ScriptedBackend",
    }


class StopsOnce(Progress):
    def recorded(self, candidate):
        raise KeyboardInterrupt


def test_a_search_keeps_to_the_cap_through_a_resume_and_exports_what_was_learnt(project):
    with mocks.Azure(efforts=("none", "low"), max_pictures=6) as server:
        settings = SMALL | on(server) | {"executor.extra_body.seed": 1, "search.max_frames": 24}
        with pytest.raises(KeyboardInterrupt):
            toolkit.evolve("config.yaml", settings, progress=StopsOnce())
        result = toolkit.evolve(resume="latest")
    assert all(map(is_check, server.refused))
    assert {body["seed"] for body in server.bodies} == {1}
    said = " ".join(result.warnings)
    assert "at most 6 pictures" in said and "max_completion_tokens" in said and '"none"' in said
    run = Tracker(create=False).run(result.run_id)
    assert (run.data.params["harness.call_frames"], run.data.tags["vh.server.max_pictures"]) == ("6", "6")
    text = Path(toolkit.export(result.run_id).path).read_text()
    facts = yaml.safe_load(split_header(text)[0])["server"]
    assert (facts["thinking"], facts["extra_body"]) == ('{"reasoning_effort": "none"}', '{"seed": 1}')
    assert "executor.extra_body" not in read_settings("champion.py", text)
    with pytest.raises(InputError, match="may not set"):
        read_settings("champion.py", text.replace("executor.dtype", "executor.extra_body"))


def test_a_cap_that_a_harness_meets_fails_no_answer_and_its_frames_are_true(project):
    Path("wide.py").write_text(harness("return ctx.vlm_answer(ctx.uniform_indices(24))"))
    with mocks.Vllm(max_pictures=20) as server:
        result = toolkit.evaluate("wide.py", "config.yaml", on(server))
    assert (result.mean_frames, result.dropped) == (20, [])
    answered = [body for body in server.bodies if not (is_check(body) or body in server.refused)]
    assert [len(pictures_in(body)) for body in answered] == [20] * result.questions
    assert any("at most 20 pictures" in note for note in result.warnings)


def test_a_model_that_must_think_scores_as_one_that_does_not(project):
    results = []
    for thinks in (False, True):
        with mocks.Sglang(thinks=thinks, has_switch=False) as server:
            results.append(toolkit.evaluate("uniform", "config.yaml", on(server)))
    assert results[0].score == results[1].score > 0
    assert [any("4,096 more tokens" in note for note in one.warnings) for one in results] == [False, True]


def test_a_cluster_tells_what_its_workers_have_learnt(project, tmp_path_factory):
    with (
        dask_cluster(tmp_path_factory.mktemp("dask")) as cluster,
        mocks.Vllm(thinks=True, has_switch=False, max_pictures=6) as server,
    ):
        cluster.add_workers("only", MOCK_KEY=KEY)
        config = load_config("config.yaml", on(server) | {"cluster.address": cluster.address})
        with open_context(config, ("validation", "held-out"), (), Progress(), None) as context:
            assert (context.config.harness.call_frames, context.server.dialect.room) == (6, 4096)
            assert context.runtime.services.executor.executor.reply_room == 4096
            wide = harness("return ctx.vlm_answer(ctx.uniform_indices(24))")
            (results,) = context.scorer.score([(wide, context.dataset.questions[:2])])
    assert (results.failure, results.usage.frames) == (None, 6)
