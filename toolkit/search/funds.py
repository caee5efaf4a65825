"""Sharing `search.dollars` between the stages and the scoring after them.

The plan follows the real bill. Each reading of it is a step of the journal, so a replay decides as before.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import TypeVar

from analysis.money import dollars_text
from harness.bill import Bill, CapReachedError
from harness.cache import content_key
from harness.errors import InputError
from harness.runtime.dry_run import ClipShape
from harness.seeds import SIMPLE_SEEDS, seed_source
from harness.usage import Usage
from stages.records import Candidate, Proposal
from toolkit.data.questions import Question, Split
from toolkit.evaluation.context import EvaluationContext
from toolkit.resume.journal import Journal
from toolkit.search.billing import BILL, CHECKS, PICTURES, enough, expected_checks
from toolkit.search.quotes import Quotes, Rates, measure

T = TypeVar("T")

_MARGIN = 1.15  # on what is kept for later, since held-out questions may cost more than those of validation
_TURN_TOKENS = 2048, 16_000  # the least that is worth a proposer's turn, and the most unless it is set


class SearchFunds:
    """The stages' `Funds`, the proposer's allowance, and what gives way at the end."""

    def __init__(
        self, bill: Bill, journal: Journal, context: Callable[[], EvaluationContext], search_id: str
    ) -> None:
        self.bill = bill
        self.spent = self.least_cost = 0.0
        self.is_used_up = False  # the cap has refused a call of the stages
        self.given_up: list[str] = []  # what the end of the search had no money for
        self.quotes = Quotes(context, Rates())
        self._journal = journal
        self._context = context
        self._search_id = search_id
        self._total = 0.0  # as the journal has it
        self._last_read = bill.total  # by this process
        self._dearest = 0.0  # what is kept for the champion
        self._turn = 0.0  # charged for the proposer's call in flight

    @property
    def left(self) -> float:
        return 0 if self.is_used_up else self.bill.cap - self.bill.kept - self._total

    def open(self, seeds: Sequence[Proposal], clip: ClipShape) -> None:
        """Measure the model's tokens. Raises InputError unless the seeds can be scored on both sides."""
        context = self._context()

        def first() -> tuple[dict[str, float], float]:
            rates, pictures = measure(context)
            self.bill.correct(rates.checks - expected_checks(context.config, self._journal))
            self._journal.note(CHECKS, rates.checks)
            self._journal.note(PICTURES, pictures)
            return asdict(rates), self.bill.total

        rates, self._total = self._journal.once(BILL, first)
        self.quotes.rates, self._last_read = Rates(**rates), self.bill.total
        questions, sources = context.dataset.questions, {self._uniform, *(seed.source for seed in seeds)}
        scoring = len(questions) * self.quotes.untried(sorted(sources), clip) + self.quotes.captions(
            questions
        )
        if (needed := _MARGIN * scoring + self.quotes.rates.spare) > self.left:
            amount = enough(self.bill.total + needed + self.quotes.rates.spare)
            raise self._refusal(
                f"cannot pay for the seeds on validation and held-out. Raise it to {amount} for those alone, "
                "and further for new candidates",
                amount,
            )

    def shortfall(self) -> InputError:
        """For a cap that was reached in what cannot give way: the seeds, or the champion on held-out."""
        return self._refusal("ran out before a champion had its held-out score. Raise it", "MORE")

    def paying(self, name: object, work: Callable[[], T], quote: float = 0) -> T:
        """Score harnesses, and read the bill. Raises CapReachedError, also where a replay's first run did."""
        done: list[T] = []

        def first() -> tuple[float, float]:
            # In a replay this is a step that has no result, since the search went on without one.
            if self._journal.replaying or quote > max(self.bill.room, 0):
                raise CapReachedError
            done.append(work())
            before, self._last_read = self._last_read, self.bill.total
            return self._last_read - before, self._last_read

        cost, self._total = self._journal.once(f"{BILL} #{content_key(name)[:8]}", first)
        self.spent += cost
        return done[0] if done else work()

    def keep_for(self, seeds: Sequence[Candidate], front: Sequence[Candidate]) -> None:
        sources = sorted({self._uniform, *(one.proposal.source for one in (*seeds, *front))})
        held_out = len(self._side("held-out")) * sum(map(self.quotes.question, sources))
        cheapest = min((self.quotes.question(seed.proposal.source) for seed in seeds), default=0)
        self.least_cost = len(self._side("validation")) * cheapest
        leaders = [*front[:1], *seeds[:1]]
        self._dearest = max((self._as_champion(one.proposal.source) for one in leaders), default=0)
        matched = max((self._matched(one.frames) for one in leaders), default=0)
        self.bill.kept = _MARGIN * (held_out + self._captions + matched) + self.quotes.rates.spare

    def can_finish(self, sources: Sequence[str]) -> bool:
        owed = sum(self.quotes.rest(source, self._side("validation")) for source in sources)
        dearest = max(map(self._as_champion, sources))
        return owed + _MARGIN * max(dearest - self._dearest, 0) <= self.left

    def choose(self, wishes: Sequence[Candidate], best_seed: Candidate) -> Candidate:
        self.bill.kept, self.is_used_up = 0, False
        self.paying("the end", lambda: None)

        def cost(champion: Candidate) -> float:
            sources = sorted({self._uniform, champion.proposal.source, best_seed.proposal.source})
            return (
                sum(self.quotes.rest(source, self._side("held-out")) for source in sources) + self._captions
            )

        champion = next((one for one in wishes if cost(one) <= self.left), best_seed)
        if champion is not wishes[0]:
            self.given_up.append(f"{wishes[0].name} as the champion")
        return champion

    def affords(self, what: str, quote: float, work: Callable[[], object]) -> bool:
        """Do a part of the scoring at the end that may give way, if the money lasts."""
        self.bill.kept = self.quotes.rates.spare
        try:
            self.paying(what, work, quote)
        except CapReachedError:
            self.given_up.append(what)
            return False
        return True

    def allowance(self, input_tokens: int) -> int | None:
        """For the proposer's next call. Raises CapReachedError, which ends the stages."""
        settings = self._context().config.proposer
        if not (price := settings.price) or not price.of(1, 1):
            return None
        most, room = settings.max_tokens or _TURN_TOKENS[1], self.bill.room - price.of(input_tokens, 1)
        written = int(min(most, room / price.of(0, 1))) if price.output else most
        # A replay comes here only in a turn that the cap refused before.
        if self._journal.replaying or written < min(most, _TURN_TOKENS[0]):
            raise CapReachedError
        self.bill.charge(turn := price.of(input_tokens, written))
        self._turn = turn
        return written

    def spend(self, input_tokens: int, output_tokens: int, cached_tokens: int) -> None:
        if price := self._context().config.proposer.price:
            self.bill.correct(price.of(input_tokens, output_tokens, cached_tokens) - self._turn)
        self._turn = 0

    def _refusal(self, why: str, amount: str) -> InputError:
        cap, used = dollars_text(self.bill.cap), dollars_text(self.bill.total)
        error = InputError(f"search.dollars: {cap} {why}. At most {used} has been paid.")
        error.add_note(
            f"To go on: vh-toolkit evolve --resume {self._search_id} --set search.dollars={amount}"
        )
        return error

    def _side(self, split: Split) -> list[Question]:
        return self._context().dataset.side(split)

    def _as_champion(self, source: str) -> float:
        """On held-out, with the simple seeds at its frames."""
        held_out = len(self._side("held-out")) * self.quotes.question(source)
        return held_out + self._matched(self.quotes.frames(source))

    def _matched(self, frames: float) -> float:
        n_questions = len(self._context().dataset.questions)
        return len(SIMPLE_SEEDS) * n_questions * self.quotes.of_usage(Usage(frames, 1))

    @cached_property
    def _uniform(self) -> str:
        """It is asked every question, to find those that cannot be asked."""
        return seed_source("uniform", self._context().config.harness.frames)

    @cached_property
    def _captions(self) -> float:
        return self.quotes.captions(self._side("held-out"), self._side("validation"))
