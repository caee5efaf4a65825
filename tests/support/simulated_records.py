"""Searches whose truth is known, as the records that `analyze` reads.

A child keeps its parent's answers, except on a random share of the questions, where it is right with a
chance of its own. That chance varies by video, and on validation it is raised by the child's fit.
So every true score is known exactly, and answers are tied through lineage and through videos.
"""

from dataclasses import dataclass

import numpy as np

from analysis.records import HarnessRecord, SearchRecord, SplitRecord


@dataclass(frozen=True)
class World:
    candidates: int = 156
    questions: int = 450  # on validation, and in the audit's part of held-out
    per_video: int = 3
    audit: int = 20
    redrawn: float = 0.2
    skill_sd: float = 0.1
    fit_sd: float = 0.1
    video_sway: float = 0.15
    evolving: bool = True  # otherwise every candidate is a child of the seed, and β has a closed form
    stopping: bool = False


@dataclass(frozen=True)
class Truth:
    """Over all the candidates of one search."""

    beta: float
    noise_share: float
    inflation: float
    gain: float
    gap: float


def simulate(world, seed):
    rng, n = np.random.default_rng(seed), world.questions
    # Validation, held-out, and questions like the first, from which the true noise is read.
    videos = np.arange(3 * n) // world.per_video
    held_out = np.arange(3 * n) // n == 1
    answers, true = [1.0 * (rng.random(3 * n) < 0.62)], [0.62]
    scores, parents, references, stopped = [answers[0][:n].mean()], [None], [None], [False]
    best, full = 0, [0]
    for number in range(1, world.candidates + 1):
        parent = (best if rng.random() < 0.6 else rng.choice(full)) if world.evolving else 0
        skill = 0.55 + world.skill_sd * rng.uniform(-1, 1) * 3**0.5
        chance = skill + world.video_sway * rng.choice([-1, 1], videos[-1] + 1)[videos]
        chance[~held_out] += world.fit_sd * rng.uniform(-1, 1) * 3**0.5
        row = np.where(rng.random(3 * n) < world.redrawn, rng.random(3 * n) < chance, answers[parent])
        answers.append(row)
        true.append((1 - world.redrawn) * true[parent] + world.redrawn * skill)
        scores.append(row[:n].mean())
        parents.append(parent)
        references.append(best)
        early = (row - answers[best])[: n // 3]
        stopped.append(world.stopping and early.sum() < -1.7 * np.sqrt(np.abs(early).sum() + 1))
        if not stopped[-1]:
            full.append(number)
            best = number if scores[-1] > scores[best] else best

    sample = (1 + rng.choice(world.candidates, world.audit, replace=False)).tolist()
    on_held_out = {0, best, *sample, *(references[number] for number in sample)}
    unasked, harnesses = np.full(n, np.nan), {}
    for number, row in enumerate(answers):
        seen = np.where(np.arange(n) < n // 3, row[:n], np.nan) if stopped[number] else row[:n]
        harnesses[str(number)] = HarnessRecord(
            run_id=str(number),
            name=f"c{number}",
            stage="brsi" if number else "seed",
            status="stopped" if stopped[number] else "scored",
            seen=seen,
            validation=row[:n] if number in sample else seen,
            held_out=row[n : 2 * n] if number in on_held_out else unasked,
            frames=16,
            cost=16,
            parent=str(parents[number]) if number else None,
            reference=str(references[number]) if number else None,
        )
    record = SearchRecord(
        run_id=f"search {seed}",
        name=f"search {seed}",
        state="finished",
        method="brsi",
        feedback="trace",
        seed=seed,
        default_frames=16,
        families=(),
        data="simulated",
        validation=SplitRecord([""] * n, videos[:n].astype(str)),
        held_out=SplitRecord([""] * n, np.char.add(f"{seed}-", videos[n : 2 * n].astype(str))),
        harnesses=harnesses,
        champion_id=str(best),
        audited=list(map(str, sample)),
    )
    return record, _truth(
        np.array(answers)[:, 2 * n :].reshape(len(answers), -1, world.per_video).mean(axis=2),
        100 * np.array(true),
        100 * np.array(scores),
        references,
        best,
    )


def _truth(fresh, true, scores, references, best):
    """`fresh` has each candidate's score on each of as many new videos as validation has."""
    sound = np.flatnonzero(scores >= scores[0] - 10 - 1e-9)[1:]
    deviations = 100 * (fresh[sound] - fresh[sound].mean(axis=0))
    luck = scores - true
    return Truth(
        beta=np.polyfit(scores[sound], true[sound], 1)[0],
        noise_share=deviations.var(axis=1, ddof=1).mean() / fresh.shape[1] / scores[sound].var(),
        inflation=(luck[references[1:]] - luck[1:]).mean(),
        gain=true[best] - true[0],
        gap=luck[best],
    )
