"""The searches to beat. Each scores the seeds, spends until the frames run out, and returns its best."""

from contextlib import suppress

from stages.engine.objective import Objective
from stages.protocols import Brief
from stages.records import Candidate, Proposal
from stages.slots import Slot
from tests.support.world.designs import SEEDS
from tests.support.world.evaluator import OutOfFramesError


def candidate_of(name, source, evaluation):
    return Candidate(Proposal(name, source), evaluation, "brsi")


def scored_seeds(evaluator):
    """Best first."""
    return Objective().ranked(
        candidate_of(name, seed.source, evaluator.ask(seed.source, evaluator.question_ids))
        for name, seed in SEEDS.items()
    )


def child_of(proposer, parent, others=()):
    """The source of one free proposal on a given parent."""
    brief = Brief("brsi", [parent, *others], [parent.name], parent, [Slot()])
    return proposer.propose(brief)[0].source


def best_of_n(proposer, evaluator, seed):
    """Every proposal is an edit of the best seed, and knows of no other proposal."""
    best, *others = scored_seeds(evaluator)
    with suppress(OutOfFramesError):
        while True:
            evaluator.ask(child_of(proposer, best, others), evaluator.question_ids)


class _GepaAdapter:
    """GEPA shows its proposer the parent and the parent's results on a minibatch."""

    def __init__(self, proposer, evaluator):
        self._proposer, self._evaluator = proposer, evaluator

    def evaluate(self, batch, candidate, capture_traces=False):
        from gepa import EvaluationBatch

        answers = self._evaluator.ask(candidate["source"], batch).scores
        scores = [answers[key] for key in batch]
        return EvaluationBatch(scores, scores, list(batch) if capture_traces else None)

    def make_reflective_dataset(self, candidate, eval_batch, components_to_update):
        return {"source": [{"question": key} for key in eval_batch.trajectories]}

    def propose_new_texts(self, candidate, reflective_dataset, components_to_update):
        source, shown = candidate["source"], [row["question"] for row in reflective_dataset["source"]]
        parent = candidate_of("parent", source, self._evaluator.ask(source, shown))
        return {"source": child_of(self._proposer, parent)}


class _Quiet:
    def log(self, message):
        pass


def gepa(proposer, evaluator, seed, minibatch, selection):
    """`gepa.optimize` from the best seed, with validation as both its training and its validation set."""
    from gepa import optimize

    with suppress(OutOfFramesError):
        optimize(
            {"source": scored_seeds(evaluator)[0].proposal.source},
            trainset=evaluator.question_ids,
            adapter=_GepaAdapter(proposer, evaluator),
            candidate_selection_strategy=selection,
            reflection_minibatch_size=min(int(minibatch), len(evaluator.question_ids)),
            stop_callbacks=lambda state: False,
            logger=_Quiet(),
            track_best_outputs=False,
            seed=seed,
        )
