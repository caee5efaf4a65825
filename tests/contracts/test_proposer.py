"""What the search needs of every proposer, checked on each call of one small search."""

import sys
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import optuna
import pytest
from pydantic import TypeAdapter, ValidationError

from harness.errors import InputError
from harness.guard import violations
from stages.engine.loop import Search
from stages.proposers.command import confine
from stages.proposers.constraints import Constraints
from stages.proposers.factory import check_proposer, open_proposer
from stages.proposers.settings import BACKENDS, ProposerSettings
from stages.protocols import Charter, Edit, Proposal
from stages.search import run_search
from stages.seeding import default_seeds
from stages.settings import SearchSettings
from tests.support import searches
from tests.support.agents import ANSWER, LIMITS, RETRIEVE, Diary, Researcher, ToolServer
from tests.support.evaluators import World
from tests.support.scripted import harness
from tests.support.world.proposer import Proposer as SimulatedProposer

EXAMPLE = f"{Path(__file__).parents[2]}/examples/my_proposer:VaryFrames"
CONSTRAINTS = Constraints(LIMITS, 64)
SEEDS = [Proposal("top", harness(RETRIEVE, ANSWER))]
AGENT = """
import json, re, sys, uuid
from pathlib import Path

brief = sys.stdin.read()
if "NOMINATE" in brief:
    texts = dict.fromkeys(["mechanism", "rationale", "first_edit", "refutation"], "text")
    axes = re.findall(r"## Axis `(\\w+)`", brief)
    Path("out/charters.json").write_text(json.dumps([{"axis": a, "predicted_pp": 1, **texts} for a in axes]))
else:
    parent = re.search(r"`archive/(\\S+)/harness.py`", brief)[1]
    about = dict(name="idea", parent=parent, hypothesis="H.", mechanisms=["m"], drawn_from=[], expected_pp=1)
    for stem in ["edit"] if "COMPOSE" in brief else re.findall(r"\\*\\*Slot (\\d)", brief):
        source = Path("archive", parent, "harness.py").read_text()
        Path("out", stem + ".py").write_text(source + f"idea_{uuid.uuid4().hex} = 0\\n")
        Path("out", stem + ".json").write_text(json.dumps(about))
"""


@dataclass
class Recorder:
    """Passes each call on, and keeps what was asked with what was given."""

    proposer: object
    rounds: list = field(default_factory=list)
    nominations: list = field(default_factory=list)
    edits: list = field(default_factory=list)

    @property
    def proposals(self):
        return sum(len(given) for _, given in self.rounds)

    def propose(self, brief):
        self.rounds.append((brief, given := self.proposer.propose(brief)))
        return given

    def nominate(self, nomination):
        self.nominations.append((nomination, given := self.proposer.nominate(nomination)))
        return given

    def distil(self, brief, avoid):
        self.edits.append((brief, given := self.proposer.distil(brief, avoid)))
        return given


@contextmanager
def settings_for(backend):
    if backend == "llm":
        with ToolServer(Researcher()) as server:
            yield ProposerSettings(backend=backend, model="scripted", base_url=server.url)
    elif backend == "command":
        if obstacle := confine.obstacle():
            pytest.skip(obstacle)
        yield ProposerSettings(backend=backend, command=[sys.executable, "-c", AGENT], send_backs=0)
    else:
        yield ProposerSettings(backend=backend)


def search_with(backend, seeds=SEEDS, **rules):
    world = World({"ctx.retrieve(": 0.05})
    with settings_for(backend) as settings:
        check_proposer(settings, [], confined=True)
        with open_proposer(settings, CONSTRAINTS, Diary()) as proposer:
            search = Search(Recorder(proposer), world, world, SearchSettings(**rules))
            return search, run_search(search, seeds, optuna.storages.InMemoryStorage(), "search")


@pytest.fixture(scope="module", params=[*BACKENDS, "simulated", pytest.param(EXAMPLE, id="example")])
def search(request):
    if request.param == "simulated":
        recorder = Recorder(SimulatedProposer(0, "blindfolded"))
        return searches.run(recorder, candidates=15)[0]
    return search_with(request.param, candidates=15)[0]


def test_it_takes_a_search_through_the_stages_and_no_candidate_fails(search):
    assert {"warm", "probe", "race", "merge"} <= {brief.stage for brief, _ in search.proposer.rounds}
    assert search.evolved
    assert [candidate.name for candidate in search.evolved if candidate.failed] == []


def test_proposals_fit_the_slots_descend_from_allowed_parents_and_pass_the_guard(search):
    for brief, proposals in search.proposer.rounds:
        assert len(proposals) <= len(brief.slots)
        for proposal in proposals:
            assert proposal.name
            assert proposal.parent in brief.parents
            assert violations(proposal.source) == []


def test_each_template_gets_one_charter_and_axes_of_its_own_keep_to_their_number(search):
    ((nomination, charters),) = search.proposer.nominations
    names, given = [charter.axis.name for charter in charters], {axis.name for axis in nomination.templates}
    assert len(set(names)) == len(names)
    assert given <= set(names)
    assert len(set(names) - given) <= nomination.free_form


def test_an_edit_changes_the_reference_and_draws_only_on_its_branch(search):
    assert search.proposer.edits
    for brief, edit in search.proposer.edits:
        if edit is not None:
            assert edit.proposal.parent == brief.reference.name
            assert edit.proposal.source != brief.reference.proposal.source
            assert violations(edit.proposal.source) == []
            assert set(edit.drawn_from) <= {one.name for one in brief.archive if one.axis}


def test_what_it_gives_comes_back_whole_from_json(search):
    calls = search.proposer
    forms = {list[Proposal]: calls.rounds, list[Charter]: calls.nominations, Edit | None: calls.edits}
    for form, made in forms.items():
        adapter = TypeAdapter(form)
        for _, given in made:
            assert adapter.validate_json(adapter.dump_json(given)) == given


def test_the_example_gets_through_a_default_search():
    search, finalists = search_with(EXAMPLE, default_seeds(CONSTRAINTS))
    assert {"warm", "probe", "race", "merge", "scale"} <= {candidate.stage for candidate in search.evolved}
    assert [candidate.name for candidate in search.evolved if candidate.failed] == []
    assert finalists.champion.fully_scored


METHODS = "    propose = nominate = distil = print\n"


def own(tmp_path, source):
    (tmp_path / "own.py").write_text(source)
    return ProposerSettings(backend=f"{tmp_path}/own:Own")


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("import no_such_module", "cannot be imported"),
        ("class Other: ...", "no such function or class"),
        ("class Own:\n    propose = print", "has no method nominate or distil"),
        ("from stages.protocols import Proposer\nclass Own(Proposer): ...", "has no method propose or"),
        (f"class Own:\n{METHODS}", r"cannot be called with \(settings, constraints\)"),
    ],
)
def test_a_bad_class_is_refused_by_the_check(tmp_path, source, problem):
    with pytest.raises(InputError, match=f"proposer.backend: own:Own.*{problem}"):
        check_proposer(own(tmp_path, source), [], confined=True)


def test_a_class_that_cannot_start_names_the_setting(tmp_path):
    settings = own(
        tmp_path, f"class Own:\n{METHODS}    def __init__(self, *given):\n        raise OSError('key')"
    )
    with pytest.raises(InputError, match=r"proposer.backend: own:Own failed to start \(OSError: key\)"):
        open_proposer(settings, CONSTRAINTS, Diary())


def test_an_unknown_short_name_is_refused_with_the_known_ones():
    with pytest.raises(ValidationError, match="builtin, llm, command, module:Name"):
        ProposerSettings(backend="lmm")
