"""Small searches through the real stages on the simulated world."""

from collections import Counter

import optuna

from stages.loop import Search
from stages.records import Proposal
from stages.search import run_search
from stages.settings import SearchSettings
from tests.benchmarks.yardstick.designs import SEEDS
from tests.benchmarks.yardstick.evaluator import Evaluator, Ledger
from tests.benchmarks.yardstick.proposer import Proposer
from tests.benchmarks.yardstick.world import World
from tests.benchmarks.yardstick.worlds import Kind

QUESTIONS = 120
SEED_FRAMES = 216 * QUESTIONS
PAPER = {"stop_alpha": None, "opening": None, "cycle": None, "scale": 0}


def run(proposer=None, kind=None, evaluator=Evaluator, **settings):
    evaluator = evaluator(World(kind or Kind(questions=QUESTIONS), 0))
    proposer = proposer or Proposer(0, "blindfolded")
    costs = {"tokens": lambda: 1000 * proposer.proposals, "seconds": lambda: 360 * proposer.proposals}
    search = Search(proposer, evaluator, Ledger(), SearchSettings(**settings), **costs)
    seeds = [Proposal(name, seed.source) for name, seed in SEEDS.items()]
    return search, run_search(search, seeds, optuna.storages.InMemoryStorage(), "search")


def stages_of(search):
    return Counter(candidate.stage for candidate in search.evolved)
