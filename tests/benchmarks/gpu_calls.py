"""The executor calls of one search at the default sizes, so that a model with random weights can repeat them.

The search, its proposer, its harnesses and the runtime are real. The videos are generated, and the models
are scripted by a hash of what they are shown: an answer is one letter and a stop token, a note has 8 to 64
tokens, and each query ranks the frames in an order of its own.

Usage: python -m tests.benchmarks.gpu_calls   (records gpu_calls.json.gz)
"""

import gzip
import json
import math
import random
import re
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from harness.models.detectors.base import Found
from harness.models.executor import Reply, Request
from harness.video.picture import Picture

CALLS = Path(__file__).with_suffix(".json.gz")
_CANDIDATES, _VIDEOS, _QUESTIONS_PER_VIDEO = 30, 2, 3
_SECONDS, _FPS, _SHOT_S, _SIZE = 240, 2, 8, (640, 360)
_WORDS = re.findall(
    r"\w+",
    "person woman child dog car table window street kitchen ball door book red blue green small large "
    "walks holds opens points sits near behind before after with the a on",
)


@dataclass(frozen=True)
class Call:
    shown: list  # for each picture: its label, its number, its width and its height
    prompt: str
    reply_tokens: int

    def request(self, variant=0):
        """Calls of different variants have no picture in common."""
        shown = tuple((label, picture(variant, *rest)) for label, *rest in self.shown)
        return Request(shown, self.prompt, self.reply_tokens)


@cache
def picture(variant, number, width, height):
    coarse = np.random.default_rng([variant, number]).integers(0, 256, (18, 32, 3), np.uint8)
    return Picture.of(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))


def read_calls():
    """The distinct calls, and the rounds.

    A round lists its answers, question by question. An answer is the numbers of its calls, in their order.
    """
    recorded = json.loads(gzip.decompress(CALLS.read_bytes()))
    return [Call(*call) for call in recorded["calls"]], recorded["rounds"]


class _HashedModels:
    identity = "hashed"

    def __init__(self):
        self.asked = []

    def complete(self, requests):
        replies = list(map(self._reply, requests))
        self.asked += zip(requests, replies, strict=True)
        return replies

    def embed_pictures(self, pictures):
        return self.embed_texts([picture.digest for picture in pictures])

    def embed_texts(self, texts):
        rows = np.float32([[rng.gauss() for _ in range(32)] for rng in map(random.Random, texts)])
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    def detect(self, pictures, labels):
        return [
            [
                Found(label, 0.9, (0.2, 0.2, 0.7, 0.7))
                for label in labels
                if random.Random(label + one.digest).random() < 0.2
            ]
            for one in pictures
        ]

    def check(self):
        pass

    def close(self):
        pass

    def _reply(self, request):
        rng = random.Random(request.prefix + request.prompt)
        if "Answer with the letter" not in request.prompt:
            count = min(rng.randint(8, 64), request.max_tokens)
            return Reply(" ".join(rng.choices(_WORDS, k=count)), {}, {"output_tokens": count})
        logits = {
            letter: rng.gauss(0, 2) for letter in re.findall(r"^([A-Z])\. ", request.prompt, re.MULTILINE)
        }
        logits["A"] += math.log1p(len(request.shown)) / 2  # A is right, and more frames help
        total = sum(map(math.exp, logits.values()))
        letters = {letter: math.exp(logit) / total for letter, logit in logits.items()}
        return Reply(max(letters, key=letters.get), letters, {"output_tokens": 2})


def _write_data(folder):
    from tests.support.scripted import write_video

    rng, rows = random.Random(0), []
    for video in range(_VIDEOS + 1):  # the last is held out
        shots = [picture(video, shot, *_SIZE).image() for shot in range(_SECONDS // _SHOT_S)]
        frames = [shot.rotate(step / 20) for shot in shots for step in range(_SHOT_S * _FPS)]
        write_video(folder / f"{video}.mp4", frames, _FPS)
        for _ in range(_QUESTIONS_PER_VIDEO):
            question, *options = (" ".join(rng.choices(_WORDS, k=count)) for count in (16, 6, 6, 6, 6))
            split = "validation" if video < _VIDEOS else "held-out"
            rows.append(
                {
                    "video": f"{video}.mp4",
                    "question": f"{question}?",
                    "options": options,
                    "answer": "A",
                    "split": split,
                }
            )
    (table := folder / "questions.json").write_text(json.dumps(rows))
    return table


def record():
    # Replaying needs none of these, nor what they import.
    from harness.runtime import Task
    from harness.runtime.services import Models
    from tests.benchmarks import recording
    from tests.benchmarks.plain_loop import loaded_context
    from toolkit.config.loading import load_config

    hashed, pictures, calls = _HashedModels(), {}, {}
    models = Models(hashed, hashed, hashed)

    def number(request, reply):
        shown = tuple(
            (label, pictures.setdefault(one.digest, len(pictures)), *one.image().size)
            for label, one in request.shown
        )
        return calls.setdefault((shown, request.prompt, reply.tokens["output_tokens"]), len(calls))

    def answer(runtime, source, question):
        hashed.asked.clear()
        runtime.run(source, Task(question.path, question.text, question.options))
        return [number(*asked) for asked in hashed.asked]

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        overrides = {
            "data.path": str(_write_data(folder)),
            "cache.dir": str(folder / "cache"),
            "detector.backend": "grounding_dino",
            "search.candidates": _CANDIDATES,
        }
        recording.record(folder / "rounds.jsonl", "default", overrides, models)
        with loaded_context(load_config("default", overrides), models) as context:
            context.runtime.services.executor.complete = hashed.complete  # repeated calls are recorded too
            rounds = [
                [
                    answer(context.runtime, proposal.source, question)
                    for question in context.dataset.side("validation")
                    for proposal in one.proposals
                ]
                for one in recording.read_rounds(folder / "rounds.jsonl")
            ]
    CALLS.write_bytes(gzip.compress(json.dumps({"calls": list(calls), "rounds": rounds}).encode(), mtime=0))


if __name__ == "__main__":
    record()
