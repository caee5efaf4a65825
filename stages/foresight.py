"""What a finished search expects its champion to score on held-out."""

from collections import defaultdict

import numpy as np

from analysis.transfer import Forecast, Selection, forecast, noise_share
from stages.loop import Search
from stages.records import Candidate, ranked


def foresee(search: Search, champion: Candidate, n_held_out: int) -> Forecast | None:
    ids, videos = search.order.ids, search.order.videos
    everyone = {c.name: c for c in (*search.seeds, *search.evolved) if not c.failed}
    broods = defaultdict(list)
    for candidate in everyone.values():
        broods[candidate.proposal.parent if candidate.reference else None].append(candidate.scores_on(ids))
    share = noise_share(map(np.array, broods.values()), videos)
    leader = champion
    while leader.stage == "scale":
        leader = everyone[str(leader.proposal.parent)]
    seeds = [seed.scores_on(ids) for seed in ranked(search.seeds)]
    selection = Selection(leader.scores_on(ids), seeds, len(everyone), share)
    return forecast(champion.scores_on(ids), selection, videos, n_held_out)
