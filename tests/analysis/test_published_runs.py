"""The authors' scores must lead to the authors' decisions."""

import json

import pytest

from analysis.stats.lattice import factorial_contrast
from analysis.stats.race import axis_effect, probe_survivors


@pytest.fixture(params=range(3))
def run(request, shared_data):
    return json.loads((shared_data / "published_srsi_runs.json").read_text())["runs"][request.param]


def verdicts(run):
    return {axis: [score - run["backbone"] for score in scores] for axis, scores in run["branches"].items()}


def test_the_probe_keeps_the_same_axes(run):
    survivors = probe_survivors({axis: values[:3] for axis, values in verdicts(run).items()})
    assert set(survivors) == {axis for axis, scores in run["branches"].items() if len(scores) == 15}


def test_the_race_admits_none_and_orders_them_alike(run):
    effects = {
        axis: axis_effect(values, range(15), 0) for axis, values in verdicts(run).items() if len(values) == 15
    }
    assert {effect.status for effect in effects.values()} == {"not admitted"}
    assert sorted(effects, key=lambda axis: -effects[axis].effect_pp) == list(run["composed"].values())


def test_the_lattice_gives_the_same_contrasts(run):
    scores = {"": run["backbone"], **run["cells"]}
    ours = {named: factorial_contrast(scores, "abc", named) for named in run["factorial"]}
    assert ours == pytest.approx(run["factorial"], abs=0.011)
