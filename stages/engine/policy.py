"""How the candidates of a round are treated. Each stage states its own, so the engine knows no stage."""

from dataclasses import dataclass

from stages.axes import Axis


@dataclass(frozen=True)
class Policy:
    stop_losers: bool = True  # a candidate is stopped once it can hardly reach its rival
    cap_may_cut: bool = True  # a candidate is stopped if the budget cannot pay for its other questions
    priced: bool = False  # the proposer is told the price of a doubling of cost
    audited: bool = False  # counters decide each candidate's kind of slot, and no removal counts as a loser
    axis: Axis | None = None  # the candidates belong to this axis, and must pass its test

    # The rival is the brief's reference. Where that is a seed, the best evolved candidate takes its place.
    rival_may_be_seed: bool = False  # or it does not
    must_earn_cost: bool = False  # a candidate must lead the rival by the price of the cost that it adds
    slack_pp: float = 0  # how far it may fall short all the same
