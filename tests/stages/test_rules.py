"""The rules of the stages, each on its own."""

import random
from dataclasses import astuple

import pytest

from analysis.stats.warmup import FamilyEvidence, Rung, WarmReport
from harness.usage import FAMILIES, Usage
from stages.axes import TEMPLATES
from stages.brsi import suggest
from stages.engine.objective import Objective
from stages.merging import added_lines, excess, merge
from stages.plan import Plan
from stages.records import Candidate, Evaluation, Proposal
from stages.slots import audit
from stages.srsi.nominate import screen
from stages.srsi.warm import choose_pool, has_plateaued

AXES = {axis.name: axis for axis in TEMPLATES}


def candidate(name, score, frames=4, parent=None):
    return Candidate(Proposal(name, "", parent), Evaluation({"q": score}, {"q": Usage(frames)}), "warm")


def test_the_plan_s_two_ends():
    assert astuple(Plan.of(15)) == (1, 4, 1, 1, 2, 1)
    assert astuple(Plan.of(156)) == (10, 7, 3, 12, 3, 30)
    with pytest.raises(ValueError, match="at least 15"):
        Plan.of(14)


def test_every_budget_is_spent_and_skips_no_stage():
    for budget in range(15, 400):
        assert Plan.of(budget).total == budget
        assert min(astuple(Plan.of(budget))) >= 1


@pytest.mark.parametrize(
    ("child", "kind"),
    [
        (Usage(retrieve=16), "removal"),
        (Usage(), "removal"),
        (Usage(retrieve=20, roles=2), "intensity"),
        (Usage(retrieve=17, roles=1), "intensity"),
        (Usage(retrieve=19, roles=2), "free"),
        (Usage(retrieve=32, roles=4), "free"),
        (Usage(retrieve=16, memory=1), "free"),
    ],
)
def test_the_audit(child, kind):
    assert audit(Usage(retrieve=16, roles=2), child) == kind


def test_the_warm_up_stops_on_even_rounds_from_the_eighth():
    assert [rounds for rounds in range(1, 11) if has_plateaued(rounds, 4, 10)] == [8, 10]
    assert not has_plateaued(8, 3, 10)


def test_the_pool_prefers_two_of_a_parent():
    family = [candidate(f"a{n}", 0.9 - n / 100, parent="a") for n in range(5)]
    others = [candidate(name, 0.5, parent=name) for name in "xyz"]
    assert [one.name for one in choose_pool(others + family, Objective().ranked)] == [
        "a0",
        "a1",
        "a2",
        "x",
        "y",
        "z",
    ]


def test_the_front():
    failed = Candidate(Proposal("failed", ""), Evaluation(failure="crash"), "warm")
    others = [
        candidate("dear", 0.8, 32),
        candidate("best", 0.8, 16),
        candidate("cheap", 0.5),
        candidate("bad", 0.4),
    ]
    assert [one.name for one in Objective().front([failed, *others])] == ["best", "cheap"]


@pytest.mark.parametrize(
    ("axis", "usage", "on_axis"),
    [
        ("frame_budget", Usage(24, retrieve=24), True),
        ("frame_budget", Usage(16, retrieve=16), True),
        ("frame_budget", Usage(23, retrieve=23), False),
        ("retrieval", Usage(20, retrieve=80, analyze=3), True),
        ("retrieval", Usage(40, retrieve=40), False),
        ("pixels", Usage(20, retrieve=20, render=4), True),
        ("pixels", Usage(20, retrieve=20), False),
        ("pixels", Usage(20, retrieve=20, render=4, roles=1), False),
    ],
)
def test_the_on_axis_tests(axis, usage, on_axis):
    assert (AXES[axis].objection(Usage(20, retrieve=20), usage) is None) == on_axis


def test_the_screen():
    def kept(backbone, **ladders):
        rungs = {name: [Rung("a", "b", gain) for gain in ladders.get(name, [])] for name in FAMILIES}
        families = {name: FamilyEvidence(None, 0, None, 0, None, rungs[name]) for name in FAMILIES}
        return {axis.name for axis in screen(TEMPLATES, WarmReport(families, (1, 2), None), backbone)}

    assert kept(Usage()) == kept(Usage(roles=1), roles=[-3]) == kept(Usage(), roles=[-3, 0]) == set(AXES)
    assert kept(Usage(), roles=[-3, -1]) == set(AXES) - {"multi_role"}
    assert kept(Usage(), retrieve=[-1]) == set(AXES) - {"retrieval"}
    assert len(kept(Usage(), **{name: [-1] for name in FAMILIES})) == 4


def test_merging_keeps_each_edit_or_reports_the_collision():
    base = "one\ntwo\nthree\n"
    assert merge(base, ["ONE\ntwo\nthree\n", "one\nTWO\nthree\n"]) == "ONE\nTWO\nthree\n"
    assert merge(base, [base + "a\n", base + "b\n", "two\nthree\n"]) == "two\nthree\na\nb\n"
    assert merge(base, ["one\n2\nthree\n", "one\n2\nthree\n"]) == "one\n2\nthree\n"
    assert merge(base, ["one\n2\nthree\n", "one\nII\nthree\n"]) is None
    assert added_lines(base, "one\n2\n\nthree\nfour\n") == 2


@pytest.mark.parametrize(
    "form", ["def x():\n    return {}\n", "class x:\n    {}\n", "x = {}\n", "x: int = {}\n", "x, _ = {}, 0\n"]
)
def test_edits_that_give_one_new_name_two_meanings_collide(form):
    base = "one\ntwo\n"
    assert merge(base, [form.format(1) + base, base + form.format(2)]) is None
    assert merge(base, [form.format(1) + base, base + "y = 2\n"]) == form.format(1) + base + "y = 2\n"


def test_a_cell_is_no_more_than_the_backbone_and_its_edits():
    base = "a = 1\nb = a\nc = b\n"
    edits = [base + "d = 2\n", base + "e = a if b else c\n"]
    assert excess(base, edits, merge(base, edits)) is None
    assert "more constants" in excess(base, edits, merge(base, edits) + "f = 3\n")
    assert "more branches" in excess(base, edits, merge(base, edits) + "f = a or b\n")
    assert "rewrites most" in excess(base, ["x = 1\ny = x\nc = b\n"], "x = 1\ny = x\nc = b\n")


def test_the_parent_rules():
    scores = {
        "root": (0.6, None),
        "child": (0.7, "root"),
        "grandchild": (0.65, "child"),
        "lone": (0.697, None),
    }
    archive = [candidate(name, score, parent=parent) for name, (score, parent) in scores.items()]
    archive += [candidate(f"poor{number}", 0.1) for number in range(5)]
    rules = {
        rule: suggest(rule, archive, Objective(), random.Random(0))
        for rule in ("none", "champion", "random", "clade_ucb")
    }
    assert (rules["none"], rules["champion"], len(set(rules["random"]))) == ([], ["child"], 6)
    # 69.7 + 1.5, then 70 + 1.5/√2, 70 + 1.5/√3 and 65 + 1.5
    assert rules["clade_ucb"][:4] == ["lone", "child", "root", "grandchild"]
