"""The kinds of world, and which of them and of the seeds are for tuning and for reporting."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Kind:
    """Effects are in points. The defaults are calibrated to the figures published for Video-MME."""

    questions: int = 450  # on validation
    held_out: int = 2250

    effects: float = 1  # scales every true difference between harnesses
    promise: float = 0.15  # the mean effect of a mechanism that is written as well as it can be
    promise_sd: float = 0.6
    flaws: float = 1  # scales what a variant loses against that
    jackpots: int = 0  # mechanisms that promise `jackpot` more
    jackpot: float = 5
    interaction_sd: float = 0.5  # of a quarter of the pairs of mechanisms
    frames_worth: float = 7.2  # of endless frames over 16

    # How much each thing stirs the answers, beside a standard deviation of 1 for a question's difficulty.
    stir_mechanism: float = 0.18
    stir_variant: float = 0.16
    stir_frames: float = 0.32
    stir_harness: float = 0.1

    @property
    def budget(self):
        """In frames: about what `paper` spends on the calibrated world, in proportion to the questions."""
        return 16_500 * self.questions


_CALIBRATED = Kind()

REPORT_WORLDS = {
    "calibrated": _CALIBRATED,
    "no_gain": replace(_CALIBRATED, effects=0),
    "few_large": replace(_CALIBRATED, promise=-0.5, jackpots=3, frames_worth=2),
    "interacting": replace(_CALIBRATED, interaction_sd=2),
    "questions_100": replace(_CALIBRATED, questions=100, held_out=500),
    "questions_2000": replace(_CALIBRATED, questions=2000, held_out=4000),
}
TUNE_WORLDS = {
    "tune_calibrated": _CALIBRATED,
    "tune_no_gain": replace(_CALIBRATED, effects=0, questions=300, held_out=900),
    "tune_few_large": replace(_CALIBRATED, promise=-0.3, jackpots=2, jackpot=4, frames_worth=3),
    "tune_interacting": replace(_CALIBRATED, interaction_sd=1.4),
    "tune_questions_150": replace(_CALIBRATED, questions=150, held_out=450),
    "tune_questions_1200": replace(_CALIBRATED, questions=1200, held_out=2400),
}
WORLDS = REPORT_WORLDS | TUNE_WORLDS

TUNE_SEEDS = range(10_000)
REPORT_SEEDS = range(10_000, 20_000)


def seeds_of(world, count):
    """A seed draws the effects, the questions and the proposer's choices anew."""
    return (TUNE_SEEDS if world in TUNE_WORLDS else REPORT_SEEDS)[:count]
