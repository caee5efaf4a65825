"""Capped searches with scripted models, through the real sandbox, MLflow and the report."""

from zlib import crc32

import mlflow
import pytest

import toolkit
from harness.models.executor import Reply
from tests.support.scripted import ScriptedModels


def fickle(pictures, prompt):
    """Any edit changes some answers."""
    return Reply("ABCD"[crc32(repr((len(pictures), prompt)).encode()) % 4], {})


def evolve(**search):
    overrides = {f"search.{key}": value for key, value in {"audit": 3, **search}.items()}
    return toolkit.evolve("config.yaml", overrides, models=ScriptedModels(fickle).models)


def test_a_cap_that_the_seeds_use_up_leaves_a_seed_as_champion(project):
    result = evolve(total_frames=1)
    assert (result.candidates, result.champion.run_id) == (0, result.best_seed.run_id)


def test_crosses_and_scale_are_tracked_and_analysed(project):
    result = evolve(candidates=36, opening=15, scale=3, stop_alpha=None, total_frames=10**6)
    runs = mlflow.search_runs(search_all_experiments=True, filter_string="tags.`vh.kind` = 'candidate'")
    assert (runs["tags.vh.stage"] == "scale").sum() == 3
    assert runs["tags.mlflow.runName"].str.endswith("-cross").any()
    (found,) = toolkit.analyze([result.run_id]).searches
    assert found.champion.run_id == result.champion.run_id
    assert found.forecast == pytest.approx(result.champion.forecast)
    assert found.forecast[0] <= result.champion.estimate <= found.forecast[1]
    assert "frame_budget" not in {axis.name for axis in found.race}
