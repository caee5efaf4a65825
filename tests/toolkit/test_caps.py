"""Capped searches with scripted models, through the real sandbox, MLflow and the report."""

import mlflow
import pytest

import toolkit
from tests.support import ScriptedModels


def evolve(**search):
    overrides = {f"search.{key}": value for key, value in {"audit": 3, **search}.items()}
    return toolkit.evolve("config.yaml", overrides, models=ScriptedModels().models)


def test_a_cap_that_the_seeds_use_up_leaves_a_seed_as_champion(project):
    result = evolve(total_frames=1)
    assert (result.candidates, result.champion.run_id) == (0, result.best_seed.run_id)


def test_crosses_and_scale_are_tracked_and_analysed(project):
    result = evolve(candidates=32, opening=15, scale=3, max_frames=24, total_frames=10**6)
    runs = mlflow.search_runs(search_all_experiments=True, filter_string="tags.`vh.kind` = 'candidate'")
    assert (runs["tags.vh.stage"] == "scale").sum() == 3
    assert runs["tags.mlflow.runName"].str.endswith("-cross").any()
    (found,) = toolkit.analyze([result.run_id]).searches
    assert found.champion.run_id == result.champion.run_id
    assert found.forecast == pytest.approx(result.champion.forecast)
    assert found.forecast[0] <= result.champion.estimate <= found.forecast[1]
    assert "frame_budget" not in {axis.name for axis in found.race}
