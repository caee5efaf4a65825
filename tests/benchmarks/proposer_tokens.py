"""The tokens that the `llm` proposer reads and writes in a default search, simulated.

The search, the briefs, the tools and the checks are real. The scores are made up, the model is a script that
does not think, and a token is taken as 4 characters of JSON.

Usage: python -m tests.benchmarks.proposer_tokens
"""

import json
import os
import re
from collections import Counter
from itertools import count

import optuna

from stages.engine.loop import Search
from stages.proposers.constraints import Constraints
from stages.proposers.factory import open_proposer
from stages.proposers.settings import ProposerSettings
from stages.records import Proposal
from stages.search import run_search
from stages.settings import SearchSettings
from tests.support.agents import ANSWER, LIMITS, RETRIEVE, Diary, Researcher, ToolServer, call
from tests.support.evaluators import World
from tests.support.scripted import harness

_CHARS_A_TOKEN = 4
_BULK = ("# " + "word " * 20 + "\n") * 15  # brings a scripted harness to the size of a real one
_NOTES = "word " * 400


class Reader(Researcher):
    """Reads what the brief names and two candidates, and then hands in with as few turns as the brief allows.

    With `turn_a_slot` it writes each candidate in a turn of its own. In every third request its first check
    fails, and it takes a turn to mend that.
    """

    def __init__(self, turn_a_slot):
        super().__init__()
        self._turn_a_slot, self._requests = turn_a_slot, count(1)

    def __call__(self, brief):
        yield [call("read", path=path) for path in _to_read(brief)]
        *earlier, last = yield from self._drafts(brief)
        while earlier:
            yield earlier.pop(0)
        notes = [call("notes", content=_NOTES)] * ("NOTES.md" in brief)
        may_finish = "`finish`" in brief
        check = call("check", finish=True) if may_finish else call("check")
        if next(self._requests) % 3 == 0:
            *written, forgotten = last
            yield [*written, *notes * may_finish, check]
            last, notes = [forgotten], notes * (not may_finish)
        yield [*last, *notes * may_finish, check]
        if notes and not may_finish:
            yield notes

    def _drafts(self, brief):
        """The turns in which it writes."""
        script, drafts, results = super().__call__(brief), [], None
        while (name := (turn := script.send(results))[0]["function"]["name"]) not in ("notes", "check"):
            if name == "read":
                results = yield turn
            else:
                drafts.append([_bulked(one) for one in turn])
        return drafts if self._turn_a_slot else [[one for turn in drafts for one in turn]]

    def _write_code(self, brief, axis):
        return super()._write_code(brief, "frame_budget" if "This round: SCALE" in brief else axis)


def _to_read(brief):
    reference = re.search(r"`(archive/\S+)/harness.py`", brief)[1]
    others = [f"archive/{name}" for name in re.findall(r"(?m)^    (\S+)\t[\d-]", brief)]
    nearest = [folder for folder in others if folder != reference][:2]
    files = [f"{folder}/{name}" for folder in nearest for name in ("harness.py", "about.json")]
    writes_new_code = not re.search("This (round|call): (SCALE|COMPOSE|NOMINATE)", brief)
    lacks_reference = "class Context" not in brief
    return [f"{reference}/harness.py", *files, *["interface.pyi"] * (writes_new_code and lacks_reference)]


def _bulked(one):
    arguments = json.loads(one["function"]["arguments"])
    if "class Mine" in arguments.get("content", ""):
        arguments["content"] += _BULK
    return call(one["function"]["name"], **arguments)


class _CountingServer(ToolServer):
    """`cached` is what a request shares with the start of the one before it."""

    def __init__(self, model):
        self.chars, self.turns, self._last = Counter(), 0, ""
        super().__init__(model)

    def complete(self, body):
        completion, text = super().complete(body), json.dumps([body["tools"], body["messages"]])
        cached = len(os.path.commonprefix([text, self._last]))  # noqa: RUF071
        self.chars.update(read=len(text), cached=cached, written=len(json.dumps(completion["choices"])))
        self.turns, self._last = self.turns + 1, text
        self.bodies.clear()
        return completion


def measure(turn_a_slot):
    world, model = World({"ctx.retrieve(": 0.05}), Reader(turn_a_slot)
    seeds = [Proposal("top", harness(RETRIEVE, ANSWER) + _BULK)]
    with _CountingServer(model) as server:
        settings = ProposerSettings(backend="llm", model="scripted", base_url=server.url)
        with open_proposer(settings, Constraints(LIMITS, 256), Diary()) as proposer:
            search = Search(proposer, world, world, SearchSettings())
            run_search(search, seeds, optuna.storages.InMemoryStorage(), "search")
    read, cached, written = (server.chars[name] // _CHARS_A_TOKEN for name in ("read", "cached", "written"))
    return (
        f"{len(search.evolved)} candidates, {len(model.briefs)} requests, {server.turns} turns: "
        f"{read + written:,} tokens, of which {written:,} are written and {cached:,} could be cached"
    )


if __name__ == "__main__":
    print("All slots in one turn:", measure(turn_a_slot=False), flush=True)
    print("A turn for each slot:", measure(turn_a_slot=True))
