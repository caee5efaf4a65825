"""What a finished search expects its champion to score on held-out."""

from collections import defaultdict

import numpy as np

from analysis.stats.transfer import Forecast, Selection, forecast, sibling_noise
from stages.engine.loop import Search
from stages.records import Candidate


def forecast_held_out(search: Search, champion: Candidate, n_held_out: int) -> Forecast | None:
    ids, videos = search.order.ids, search.order.videos
    everyone = {c.name: c for c in search.candidates if not c.failed}
    siblings = defaultdict(list)
    for candidate in everyone.values():
        siblings[candidate.proposal.parent if candidate.reference else None].append(candidate.scores_on(ids))
    share = sibling_noise(map(np.array, siblings.values()), videos)
    leader = champion
    while leader.stage == "scale":
        leader = everyone[str(leader.proposal.parent)]
    seeds = [seed.scores_on(ids) for seed in search.objective.ranked(search.seeds)]
    selection = Selection(leader.scores_on(ids), seeds, len(everyone), share)
    return forecast(champion.scores_on(ids), selection, videos, n_held_out)
