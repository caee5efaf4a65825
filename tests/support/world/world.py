"""The truth: each harness's score on the population, and its answers on both sides of the split.

A harness is right on a question if Φ⁻¹(true score) + z > 0. Over the population z is standard normal.
It sums the question's difficulty and a term for each thing in the harness, so harnesses that have much
in common share most answers, and a child inherits its parent's luck.
"""

from functools import cached_property
from zlib import crc32

import numpy as np
from scipy.special import ndtri

from tests.support.world.designs import (
    DOSES,
    FAMILY,
    MAX_FRAMES,
    MECHANISMS,
    N_VARIANTS,
    REREADS,
    SEEDS,
)

_UNIFORM = 61.6
# The seeds' mechanisms. The first two are published; the others are known only to lose to `clip_topk`.
_SEED_EFFECTS = {"retrieve_a": 1.8, "multiturn_a": -3.4, "perceive_a": -2, "roles_a": -2, "memory_a": -2}
# What a variant loses on average, after the published branches.
_FLAWS = {
    "retrieve": 0.6,
    "multiturn": 0.8,
    "roles": 3,
    "perceive": 3.5,
    "render": 3.5,
    "analyze": 0.6,
    "memory": 0.6,
}
_PER_VIDEO = 3
_VIDEO_SHARE = 0.05  # of the variance of difficulty, and of each term
_OCTAVES = np.arange(1, 10)
_FIT = 1.5  # added to z on a question that a part was fitted to
_INDEX = {name: index for index, name in enumerate(MECHANISMS)}


class World:
    def __init__(self, kind, seed):
        self.kind, self.seed = kind, seed
        self._sizes = {"validation": kind.questions, "held_out": kind.held_out}
        self._terms = {}
        rng, n = np.random.default_rng([seed, 0]), len(MECHANISMS)

        promise = rng.normal(kind.promise, kind.promise_sd, n)
        promise[_INDEX["retrieve_a"]] = _SEED_EFFECTS["retrieve_a"] + abs(promise[_INDEX["retrieve_a"]])
        unseeded = [index for name, index in _INDEX.items() if name not in _SEED_EFFECTS]
        promise[rng.permutation(unseeded)[: kind.jackpots]] += kind.jackpot
        flaws = kind.flaws * np.array([_FLAWS[FAMILY[name]] for name in MECHANISMS])
        self._variants = promise[:, None] - flaws[:, None] * rng.exponential(size=(n, N_VARIANTS))
        self._doses = rng.normal(-0.3, 0.3, (n, len(DOSES))) * (np.array(DOSES) != 2)
        pairs = rng.normal(0, kind.interaction_sd, (n, n)) * (rng.random((n, n)) < 0.25)
        self._pairs = np.triu(pairs, 1)
        for name, effect in _SEED_EFFECTS.items():
            self._variants[_INDEX[name], 0] = effect
            self._pairs[_INDEX["retrieve_a"], _INDEX[name]] = 0

    def true_score(self, design):
        """In percent, on the population, where no question was fitted."""
        used = [_INDEX[name] for name in design.parts]
        effect = self._frames_effect(design.seen) + self._pairs[used][:, used].sum()
        for index, part in zip(used, design.parts.values(), strict=True):
            effect += self._variants[index, part.variant] + self._doses[index, DOSES.index(part.dose)]
        return self._score(effect)

    @cached_property
    def best_seed_score(self):
        return max(map(self.true_score, SEEDS.values()))

    @cached_property
    def optimum(self):
        """The best true score of any harness: every set of mechanisms is tried, in two halves."""
        order = np.argsort([name not in REREADS for name in MECHANISMS], kind="stable")
        best = (self._variants.max(axis=1) + self._doses.max(axis=1))[order]
        pairs = (self._pairs + self._pairs.T)[np.ix_(order, order)]
        halves = slice(0, 10), slice(10, None)
        sets = [_subsets(len(best[half])) for half in halves]
        first, second = (
            chosen @ best[half] + ((chosen @ pairs[half, half]) * chosen).sum(axis=1) / 2
            for chosen, half in zip(sets, halves, strict=True)
        )
        passes = 1 + sets[0] @ [REREADS.get(MECHANISMS[index], 0) for index in order[halves[0]]]
        first += self._frames_effect(np.floor(MAX_FRAMES / passes))
        return self._score((first + (sets[0] @ pairs[halves] @ sets[1].T + second).max(axis=1)).max())

    def answers(self, design, side):
        """1 or 0 for each question of "validation" or "held_out"."""
        kind = self.kind
        nearness = np.exp(-((np.log2(design.seen) - _OCTAVES) ** 2) / 0.72)
        nearness *= kind.stir_frames / np.linalg.norm(nearness)
        weights = {(0,): 1.0} | {(1, octave): weight for octave, weight in enumerate(nearness)}
        for name, part in design.parts.items():
            weights[2, _INDEX[name]] = kind.stir_mechanism
            weights[3, _INDEX[name], part.variant] = kind.stir_variant
        own = (4, crc32(design.source.encode()))
        z = kind.stir_harness * self._draw(own, side)
        for key, weight in weights.items():
            if (key, side) not in self._terms:
                self._terms[key, side] = self._draw(key, side)
            z += weight * self._terms[key, side]
        z /= np.linalg.norm([kind.stir_harness, *weights.values()])
        if side == "validation":
            z[[question for part in design.parts.values() for question in part.fitted]] += _FIT
        return (z + ndtri(self.true_score(design) / 100) > 0).astype(float)

    def score(self, design, side):
        return 100 * float(self.answers(design, side).mean())

    def videos(self, side):
        """The video of each question. The two sides share none."""
        return (np.arange(self._sizes[side]) // _PER_VIDEO).tolist()

    def _draw(self, key, side):
        rng, n = np.random.default_rng([self.seed, 1 + (side == "held_out"), *key]), self._sizes[side]
        by_video = rng.standard_normal(n // _PER_VIDEO + 1).repeat(_PER_VIDEO)[:n]
        return _VIDEO_SHARE**0.5 * by_video + (1 - _VIDEO_SHARE) ** 0.5 * rng.standard_normal(n)

    def _frames_effect(self, frames):
        return self.kind.frames_worth * (1 - (16 / frames) ** 0.9)

    def _score(self, effect):
        return float(min(max(_UNIFORM + self.kind.effects * effect, 25), 98))


def _subsets(size):
    return (np.arange(2**size)[:, None] >> np.arange(size) & 1).astype(float)
