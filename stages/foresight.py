"""What a finished search expects its champion to score on held-out."""

from collections import defaultdict

import numpy as np

from analysis.stats.transfer import Forecast, Selection, forecast, sibling_noise
from stages.engine.loop import Search
from stages.records import Candidate, ranked


def foresee(search: Search, champion: Candidate, n_held_out: int) -> Forecast | None:
    ids, videos = search.order.ids, search.order.videos
    everyone = {c.name: c for c in (*search.seeds, *search.evolved) if not c.failed}
    broods = defaultdict(list)
    for candidate in everyone.values():
        broods[candidate.proposal.parent if candidate.reference else None].append(candidate.scores_on(ids))
    share = sibling_noise(map(np.array, broods.values()), videos)
    leader = champion
    while leader.stage == "scale":
        leader = everyone[str(leader.proposal.parent)]
    seeds = [seed.scores_on(ids) for seed in ranked(search.seeds)]
    selection = Selection(leader.scores_on(ids), seeds, len(everyone), share)
    return forecast(champion.scores_on(ids), selection, videos, n_held_out)
