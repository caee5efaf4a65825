"""The checks that `check` and `evolve` both run before anything is spent."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from harness.errors import InputError
from harness.guard import violations
from harness.runtime.services import Models
from stages.proposers.factory import check_proposer
from toolkit.progress import Progress
from toolkit.settings import Config
from toolkit.tracking.store import Tracker
from toolkit.workbench import Workbench, open_workbench

_HELD_OUT_HARNESSES = 12  # a guess, for the time left: the seeds, the front and the controls


@contextmanager
def open_search_bench(
    config: Config,
    seeds: Sequence[str],
    progress: Progress,
    models: Models | None,
    *,
    own_proposer: bool = False,
    revision: str | None = None,
) -> Iterator[Workbench]:
    """A workbench whose seeds, proposer, retriever and detector are in order too, or InputError."""
    with open_workbench(config, ("validation", "held-out"), seeds, progress, models, None, revision) as bench:
        problems = [
            f"search.seeds: {seed.name}, {problem}."
            for seed in bench.harnesses
            for problem in violations(seed.source)
        ]
        if problems:
            raise InputError(*problems)
        if not own_proposer:
            _check_proposer(bench)
        bench.runtime.services.retriever.check()
        bench.runtime.services.detector.check()
        yield bench


def answers_left(bench: Workbench, candidates: int) -> int:
    """About how many answers these candidates and the end of the search need."""
    validation, held_out = (len(bench.dataset.side(split)) for split in ("validation", "held-out"))
    audited = bench.config.search.audit * min(validation, held_out)
    return candidates * validation + _HELD_OUT_HARNESSES * held_out + audited


def _check_proposer(bench: Workbench) -> None:
    config = bench.config
    private = {
        config.cache.dir,
        *Tracker.local_paths(),
        *(question.path for question in bench.dataset.questions),
    }
    private |= {config.data.path.absolute()} if config.data.path else set()
    check_proposer(config.proposer, sorted(private), confined=bench.runtime.confined)
