"""Opening a search's bill: what `search.dollars` needs, and what the checks cost."""

import math

from analysis.money import dollars_text
from harness.bill import Bill
from harness.errors import InputError
from harness.models.metering import CallMeter
from harness.prices import Price
from harness.usage import Tokens
from toolkit.config.settings import Config
from toolkit.resume.earlier import EarlierSearch
from toolkit.resume.journal import Journal
from toolkit.search.spending import runs_here

BILL = "bill"  # the journal's note of the total, and its first step under a cap
USED = "dollars_used"  # the total as a metric, which outlasts the journal
FREE = Price(input=0, output=0)
CHECKS, PICTURES = "checks", "pictures"  # notes of what the checks cost, and of what CallMeter may know

_GUESS = Tokens(1200, 100)  # of a call with one small picture, until one has been measured
_CHECK_CALLS = 12  # to each replica, with a small picture; two more show `harness.frames` of them
_WIDE_CALL = 128, 2**14  # the most pictures and tokens of those that look for a cap on pictures
_THOUGHT = 1024  # tokens that a model may write while its thinking is being turned off
_GREETING = Tokens(8000, 2000)  # the proposer's check, with its tools and its thinking


def open_bill(config: Config, earlier: EarlierSearch | None, *, own_proposer: bool) -> Bill | None:
    """With the checks charged, at a guess. None if the search never had a cap. Raises InputError."""
    journal, cap = earlier.journal if earlier else None, config.search.dollars
    if cap is None:  # if it was lifted, the earlier search's steps are still to be walked
        return Bill(math.inf) if journal and journal.has(BILL) else None
    require_cappable(config, own_proposer=own_proposer)
    before = journal.noted(BILL) if journal else earlier.run.data.metrics.get(USED) if earlier else None
    bill, checks = Bill(cap, before or 0), expected_checks(config, journal)
    if (needed := checks if journal else 1.5 * checks) > bill.room:  # a new search also measures the model
        raise InputError(
            f"search.dollars: {dollars_text(cap)} may not even pay for checking the models, so no call was "
            f"made. Raise it to {enough(bill.total + needed)} or more. The search then says if the "
            "seeds and held-out need more than that."
        )
    if journal:
        bill.save_with(lambda total: journal.note(BILL, total))
    bill.charge(checks)
    return bill


def call_meter(config: Config, bill: Bill | None, earlier: EarlierSearch | None) -> CallMeter | None:
    """None if the executor is free, or there is no cap."""
    if not (bill and (price := config.executor.price) and price.of(1, 1)):
        return None
    known = earlier.journal.noted(PICTURES) if earlier and earlier.journal else None
    return CallMeter(bill, price, known or (), tries=2 * (config.executor.retries + 1))


def require_cappable(config: Config, *, own_proposer: bool = False) -> None:
    """Raises InputError unless every paid call of a search can be priced before it is sent."""
    problems, backend = [], config.proposer.backend
    unpriced = {
        "executor": not (config.executor.price or runs_here(config)),
        "proposer": backend == "llm" and not (config.proposer.price or own_proposer),
    }
    problems += [
        f"search.dollars needs {model}.price, in dollars for a million tokens, as in "
        "{input: 0.4, output: 1.6}. For a model that costs you nothing, give 0 for both."
        for model, lacks_one in unpriced.items()
        if lacks_one
    ]
    if own_proposer or backend not in ("builtin", "llm"):
        problems.append(
            f"search.dollars cannot cap {'your own' if own_proposer else f'the `{backend}`'} proposer, which "
            "makes its own calls. Use `builtin` or `llm`, or unset search.dollars and cap search.candidates."
        )
    if config.cluster.address:
        problems.append(
            "search.dollars cannot cap a cluster, whose workers make their own calls. Unset cluster.address, "
            "or unset search.dollars and cap search.total_frames."
        )
    if problems:
        raise InputError(*problems)


def expected_checks(config: Config, journal: Journal | None) -> float:
    return (journal.noted(CHECKS) if journal else None) or checks_cost(config, _GUESS)


def checks_cost(config: Config, one_picture: Tokens) -> float:
    """The most that checking the models costs, each time that a search is begun or resumed."""
    executor, pictures = config.executor, _CHECK_CALLS + 2 * config.harness.frames
    wide = min(_WIDE_CALL[0] * one_picture.input, _WIDE_CALL[1])
    written = _CHECK_CALLS * one_picture.output + _THOUGHT
    each = (executor.price or FREE).of(pictures * one_picture.input + wide, written)
    proposer = config.proposer.price if config.proposer.backend == "llm" else None
    return len(executor.replicas) * each + (proposer or FREE).of(_GREETING.input, _GREETING.output)


def enough(dollars: float) -> str:
    """Rounded up to two significant digits, in the form that a setting takes."""
    places = 1 - math.floor(math.log10(dollars))
    return f"{math.ceil(dollars * 10**places) / 10**places:.{max(places, 0)}f}"
