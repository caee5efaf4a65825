"""A tool-calling server, a scripted model that follows briefs, and candidates to lay out."""

import json
import re
from itertools import count

from harness.runtime.dry_run import dry_run
from harness.settings import HarnessSettings
from stages.protocols import Brief
from stages.records import Candidate, Evaluation, Proposal
from stages.slots import Slot
from tests.support.scripted import ChatServer, harness

LIMITS = HarnessSettings(frames=8, pool_fps=0.2)
ANSWER = "return ctx.vlm_answer(frames)"
RETRIEVE = "frames = ctx.retrieve(ctx.question, 8)"
AXIS_EDITS = {
    "retrieval": "frames = frames[::-1]",
    "frame_budget": "frames = frames + ctx.uniform_indices(8)",
    "read_schedule": "ctx.ask_vlm('Think.')",
    "multi_role": "ctx.agent('a judge', 'Think.')",
    "pixels": "ctx.tools.zoom(0)",
    "derived_state": "ctx.memory.note('seen')",
    "own": "frames = list(frames)",
}
OWN_TEST = {"covers": "plain code", "families": [], "frames": "keep", "needs_family": False}


def candidate(name="base", lines=(RETRIEVE, ANSWER), scores=(1, 0, 1, 0), usage=None, traces=None, **fields):
    source = harness(*lines)
    by_id = {f"q{number:03}": float(score) for number, score in enumerate(scores)}
    usages = dict.fromkeys(by_id, usage or dry_run(source, LIMITS, 0.9))
    evaluation = Evaluation(by_id, usages, traces=traces or {})
    return Candidate(Proposal(name, source), evaluation, **{"stage": "warm", **fields})


def brief_of(parent, *slots, stage="warm", **fields):
    return Brief(stage, [parent], [parent.name], parent, slots or [Slot()], **fields)


def declared(parent="base", **fields):
    return json.dumps({"name": "idea", "parent": parent, "hypothesis": "H.", "mechanisms": ["m"], **fields})


def charter(axis, **fields):
    texts = dict.fromkeys(["mechanism", "rationale", "first_edit", "refutation"], "text")
    return {"axis": axis, **texts, "predicted_pp": 1, **fields}


def call(tool, **arguments):
    return {"function": {"name": tool, "arguments": json.dumps(arguments)}}


class Diary:
    def __init__(self):
        self.transcripts = []
        self.tokens = [0, 0]
        self.cached = 0

    def transcribe(self, name, content):
        self.transcripts.append((name, content))

    def allowance(self, input_tokens):
        return None

    def spend(self, input_tokens, output_tokens, cached_tokens=0):
        self.cached += cached_tokens
        self.tokens = [self.tokens[0] + input_tokens, self.tokens[1] + output_tokens]

    def once(self, label, work):
        return work()


class ToolServer(ChatServer):
    """`model(brief)` is a generator for one conversation. It is sent the results of each turn, and
    yields a list of calls or a whole choice. `fault(body)` may return an HTTP status to fail with."""

    def __init__(self, model=None):
        self.model = model
        self._turns = None
        super().__init__()

    def complete(self, body):
        usage = {"prompt_tokens": 100, "completion_tokens": 7}
        return {"choices": [self.choose(body["messages"])], "usage": usage}

    def choose(self, messages):
        last = max((at for at, message in enumerate(messages) if message["role"] == "assistant"), default=0)
        try:
            if last:
                step = self._turns.send([message["content"] for message in messages[last + 1 :]])
            else:
                self._turns = self.model(messages[-1]["content"]) if len(messages) > 1 else iter([])
                step = next(self._turns)
        except StopIteration:
            return {"message": {"content": "Done."}, "finish_reason": "stop"}
        return step if isinstance(step, dict) else {"message": {"content": None, "tool_calls": step}}


class Researcher:
    """A model that does what each brief asks, knowing only the brief and what its tools return."""

    def __init__(self):
        self.numbers = count()
        self.briefs = []
        self.reports = []

    def __call__(self, brief):
        self.briefs.append(brief)
        axis = next(iter(re.findall(r"The charter of `(\w+)`", brief)), None)
        if "NOMINATE" in brief:
            charters = [charter(name) for name in re.findall(r"## Axis `(\w+)`", brief)]
            charters += [charter("own", test=OWN_TEST)] * ("Axes of your own" in brief)
            yield [call("write", path="out/charters.json", content=json.dumps(charters))]
        else:
            yield from self._write_code(brief, axis)
            yield [call("notes", content=f"noted in {axis or re.search(r'This round: (.*)', brief)[1]}")]
        self.reports += yield [call("check")]

    def _write_code(self, brief, axis):
        reference = re.search(r"`archive/(\S+)/harness.py`", brief)[1]
        if "COMPOSE" in brief:
            yield self._edit(reference, "edit", AXIS_EDITS[axis], drawn_from=[], expected_pp=1)
        for number, text in re.findall(r"\*\*Slot (\d)\*\*.*?\)\. (.*)", brief):
            idea = f"idea_{next(self.numbers)} = 0"
            if axis or "MERGE" in brief:
                yield self._edit(reference, number, f"{AXIS_EDITS.get(axis, 'pass')}; {idea}")
                continue
            parent, select = reference, RETRIEVE
            if text.startswith("Removal"):
                parent, select = text.split()[1], "frames = ctx.uniform_indices(8)"
            elif text.startswith("Intensity"):
                parent = text.split()[1]
                (about,) = yield [call("read", path=f"archive/{parent}/about.json")]
                dose = 2 * int(json.loads(about)["mean_counters"]["retrieve"])
                select = f"frames = ctx.retrieve(ctx.question, {dose})[:8]"
            yield [
                call("write", path=f"out/{number}.py", content=harness(select, idea, ANSWER)),
                call("write", path=f"out/{number}.json", content=declared(parent)),
            ]

    def _edit(self, parent, stem, line, **fields):
        return [
            call("copy", source=f"archive/{parent}/harness.py", path=f"out/{stem}.py"),
            call("edit", path=f"out/{stem}.py", old=ANSWER, new=f"{line}\n        {ANSWER}"),
            call("write", path=f"out/{stem}.json", content=declared(parent, **fields)),
        ]
