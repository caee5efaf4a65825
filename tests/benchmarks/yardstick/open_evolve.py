"""OpenEvolve's own loop, islands, database and prompts, with the proposer in the place of its LLM.

Its worker is a thread here, where it would be a process, so that it shares the count of frames.
It names programs at random and keeps them in sets, so a seed does not fix its result.
"""

import asyncio
import logging
import re
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from tests.benchmarks.yardstick.rivals import candidate_of, child_of, scored_seeds
from tests.support.world.designs import HEAD, TAIL
from tests.support.world.evaluator import OutOfFramesError

_PROGRAM = re.compile(f"{re.escape(HEAD)}.*?{re.escape(TAIL.rstrip())}", re.DOTALL)
_NO_END = 10**9


class _Worker(ThreadPoolExecutor):
    def __init__(self, initializer, initargs, **_):
        super().__init__(1, initializer=initializer, initargs=initargs)

    def submit(self, *args):
        future = super().submit(*args)
        wait([future])
        return future


class _Model:
    """The proposer sees the programs in the prompt, the last of which is the parent, and their results."""

    def __init__(self, proposer, evaluator):
        self._proposer, self._evaluator = proposer, evaluator
        self.stop = None

    async def generate_with_context(self, system_message, messages, **_):
        *others, parent = (self._scored(text + "\n") for text in _PROGRAM.findall(messages[0]["content"]))
        return f"```python\n{child_of(self._proposer, parent, others)}```"

    def evaluate(self, path):
        try:
            return {"combined_score": self._scored(Path(path).read_text().strip() + "\n").score / 100}
        except OutOfFramesError:
            self.stop()
            return {"combined_score": 0.0}

    def _scored(self, source):
        return candidate_of(source, source, self._evaluator.ask(source, self._evaluator.question_ids))


def evaluate(path):
    """What OpenEvolve's evaluation file calls. A run puts its own in place."""
    raise RuntimeError("no search is running")


def open_evolve(proposer, evaluator, seed, islands, archive):
    from openevolve.config import Config, LLMModelConfig
    from openevolve.database import Program, ProgramDatabase
    from openevolve.process_parallel import ProcessParallelController

    logging.getLogger("openevolve").setLevel(logging.ERROR)
    model, config = _Model(proposer, evaluator), Config(language="python", diff_based_evolution=False)
    config.llm.models = [LLMModelConfig(name="proposer", init_client=lambda _: model)]
    config.llm.evaluator_models = config.llm.models
    config.random_seed = config.database.random_seed = seed
    config.database.num_islands, config.database.archive_size = int(islands), int(archive)
    config.database.log_prompts = config.evaluator.cascade_evaluation = False

    best, database = scored_seeds(evaluator)[0], ProgramDatabase(config.database)
    database.add(Program("seed", best.proposal.source, metrics={"combined_score": best.score / 100}))
    with (
        TemporaryDirectory() as folder,
        patch(f"{__name__}.evaluate", model.evaluate),
        patch("openevolve.process_parallel.ProcessPoolExecutor", _Worker),
    ):
        (file := Path(folder, "evaluation.py")).write_text(f"from {__name__} import evaluate\n")
        controller = ProcessParallelController(config, str(file), database)
        model.stop = controller.request_shutdown
        controller.start()
        try:
            asyncio.run(controller.run_evolution(1, _NO_END))
        finally:
            controller.stop()
