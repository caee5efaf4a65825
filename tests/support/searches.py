"""Small searches through the real stages on the simulated world."""

from collections import Counter

import optuna

from stages.engine.loop import Search
from stages.engine.objective import Objective
from stages.records import Proposal
from stages.search import run_search
from stages.settings import SearchSettings
from tests.support.world.designs import SEEDS
from tests.support.world.evaluator import Evaluator, Ledger
from tests.support.world.proposer import Proposer
from tests.support.world.world import World
from tests.support.world.worlds import Kind

QUESTIONS = 120
SEED_FRAMES = 216 * QUESTIONS
PAPER = {"stop_alpha": None, "opening": None, "cycle": None, "scale": 0}


def run(proposer=None, kind=None, evaluator=Evaluator, objective=None, storage=None, **settings):
    evaluator = evaluator(World(kind or Kind(questions=QUESTIONS), 0))
    proposer = proposer or Proposer(0, "blindfolded")
    costs = {"tokens": lambda: 1000 * proposer.proposals, "seconds": lambda: 360 * proposer.proposals}
    search = Search(
        proposer, evaluator, Ledger(), SearchSettings(**settings), objective or Objective(), **costs
    )
    seeds = [Proposal(name, seed.source) for name, seed in SEEDS.items()]
    return search, run_search(search, seeds, storage or optuna.storages.InMemoryStorage(), "search")


def stages_of(search):
    return Counter(candidate.stage for candidate in search.evolved)
