"""What a finished search expects its champion to score on held-out."""

from collections import defaultdict
from math import nan

import numpy as np

from analysis.intervals import Array
from analysis.transfer import Forecast, Selection, forecast, noise_share
from stages.loop import Search
from stages.records import Candidate, ranked


def foresee(search: Search, champion: Candidate, n_held_out: int) -> Forecast | None:
    order = search.order

    def row(candidate: Candidate) -> Array:
        scores = dict(candidate.evaluation.scores.items())
        return np.array([scores.get(key, nan) for key in order.ids])

    everyone = {c.name: c for c in (*search.seeds, *search.evolved) if not c.failed}
    broods = defaultdict(list)
    for candidate in everyone.values():
        broods[candidate.proposal.parent if candidate.reference else None].append(candidate)
    share = noise_share((np.array(list(map(row, brood))) for brood in broods.values()), order.videos)
    leader = champion
    while leader.stage == "scale":
        leader = everyone[str(leader.proposal.parent)]
    selection = Selection(row(leader), list(map(row, ranked(search.seeds))), len(everyone), share)
    return forecast(row(champion), selection, order.videos, n_held_out)
