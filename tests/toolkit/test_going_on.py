"""A search that goes on under a higher cap, or under another plan, pays for nothing twice."""

import shutil
from collections import Counter
from pathlib import Path

import mlflow
import pytest

import toolkit
from tests.support.scripted import scripted_clip
from tests.support.stops import ExecutorServer, ProposerServer, StopAt, write_config
from toolkit.tracking.journals import JOURNALS

BRSI = {"search.method": "brsi", "search.audit": 0}


@pytest.fixture
def servers(project):
    with scripted_clip(), ExecutorServer() as executor, ProposerServer() as proposer:
        write_config(Path(), executor, proposer)
        yield executor, proposer


def repeated(servers):
    return [sum(times > 1 for times in server.asked.values()) for server in servers]


def candidates(run_id):
    query = f"tags.`vh.search` = '{run_id}' and tags.`vh.kind` = 'candidate'"
    runs = mlflow.search_runs(search_all_experiments=True, filter_string=query, output_format="list")
    return {run.info.run_name: run.data.metrics.get("val_score") for run in runs}


def test_a_capped_search_goes_on_under_a_higher_cap_even_without_its_cache(servers):
    first = toolkit.evolve("config.yaml", BRSI | {"search.total_frames": 900})
    assert 0 < first.candidates < 15
    assert (
        f"search.total_frames ended the search after {first.candidates} of 15 candidates. To go on: "
        f"vh-toolkit evolve --resume {first.run_id} --set search.total_frames=MORE"
    ) in first.warnings
    with pytest.raises(toolkit.InputError, match=r"search\.total_frames was 900, and is now 800"):
        toolkit.evolve(None, {"search.total_frames": 800}, resume="latest")
    assert toolkit.evolve(resume="latest") == first
    shutil.rmtree("cache")

    higher = {"search.total_frames": None}
    with pytest.raises(KeyboardInterrupt):  # while it is still among the steps that it inherits
        toolkit.evolve(None, higher, resume=first.run_id, progress=StopAt(3))
    second = toolkit.evolve(None, higher, resume=first.run_id)
    assert (second.candidates, repeated(servers)) == (15, [0, 0])
    assert "Held-out has been seen before" in " ".join(second.warnings)
    assert first.run_id in " ".join(toolkit.analyze(second.run_id).conclusions)
    assert sum(phase.paid_calls for phase in second.spent) == servers[0].asked.total()
    assert len(candidates(first.run_id).items() & candidates(second.run_id).items()) >= 5
    assert [one.run_id for one in toolkit.runs().runs] == [second.run_id, first.run_id]
    assert (toolkit.evolve(resume=first.run_id), list(JOURNALS.iterdir())) == (first, [])


def test_a_finished_search_goes_on_to_more_candidates_from_the_cache(servers):
    settings = BRSI | {"proposer.backend": "builtin"}
    toolkit.evolve("config.yaml", settings)
    for count in (18, 21):
        assert toolkit.evolve(None, {"search.candidates": count}, resume="latest").candidates == count
    assert (repeated(servers), list(JOURNALS.iterdir())) == ([0, 0], [])


def test_a_search_whose_plan_has_changed_goes_on_as_a_new_one(servers, monkeypatch):
    with pytest.raises(KeyboardInterrupt):
        toolkit.evolve("config.yaml", BRSI, progress=(stopped := StopAt(8)))
    shutil.rmtree("cache")
    before, paid = candidates(stopped.run_id), Counter(servers[0].asked)
    monkeypatch.setattr("stages.engine.loop.ROUND", 2)
    result = toolkit.evolve(resume="latest")
    assert (result.candidates, repeated(servers)[0], candidates(stopped.run_id)) == (15, 0, before)
    assert paid and "its record has `propose for brsi" in " ".join(result.warnings)
    assert "Held-out has been seen" not in " ".join(result.warnings)
    assert toolkit.evolve(resume=stopped.run_id) == result


def test_a_search_is_not_resumed_on_a_server_that_names_another_model(servers):
    executor, complete = servers[0], servers[0].complete
    executor.complete = lambda body: complete(body) | {"model": "first"}
    with pytest.raises(KeyboardInterrupt):
        toolkit.evolve("config.yaml", BRSI, progress=StopAt(1))
    executor.complete = lambda body: complete(body) | {"model": "second"}
    with pytest.raises(toolkit.InputError, match="server names was first, and is now second"):
        toolkit.evolve(resume="latest")
