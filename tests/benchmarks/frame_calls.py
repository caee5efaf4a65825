"""The calls for frames that a whole search makes on ten-minute videos.

They are logged from a real search with the default settings, the builtin proposer and scripted models, on
tiny videos. The log is kept beside the footage; delete it to log a new search.
"""

import json
import re
import tempfile
import threading
import zlib
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from PIL import Image

import toolkit
from harness.models.executor import Reply
from harness.runtime import Runtime
from harness.runtime.memo import MemoClip
from tests.benchmarks.footage import FOLDER, FPS, encode
from tests.support.scripted import COLOURS, OPTIONS, ScriptedModels

MINUTES = 10
SPLITS = ("validation", "held-out")  # a video for each
# The pictures that each question needs. Where one is enough, the search soon shows no more than one.
_NEEDS = (8, 16, 32)


class Call(NamedTuple):
    frames: list[int]
    max_pixels: int
    signal: str | None  # for a pool, the name of what is computed from its frames


class Answer(NamedTuple):
    after: int  # how many answers on its video had ended when it began
    calls: list[Call]


def search_calls():
    """For each video, the answers that the search ran, in the order in which they ended."""
    path = FOLDER / "frame-calls.json"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            path.write_text(json.dumps(_record_search()))
    return {
        video: [Answer(after, [Call(*call) for call in calls]) for after, calls in answers]
        for video, answers in json.loads(path.read_text()).items()
    }


class _Scattered(ScriptedModels):
    """Each picture and query has a vector of its own, so that questions match different moments."""

    def embed_pictures(self, pictures):
        return self.embed_texts([picture.digest for picture in pictures])

    def embed_texts(self, texts):
        rngs = (np.random.default_rng(zlib.crc32(text.encode())) for text in texts)
        return np.float32([rng.normal(size=16) for rng in rngs])


def _reply(pictures, prompt):
    if "Answer with the letter" not in prompt:
        return Reply("red, green", {})
    need, red = re.search(r"event (\d+)", prompt), re.search(r"^([A-D])\. red", prompt, re.MULTILINE)
    letter, sure = (red[1], 0.85) if need and red and len(pictures) >= int(need[1]) else ("B", 0.3)
    return Reply(letter, {other: sure if other == letter else (1 - sure) / 3 for other in "ABCD"})


def _shots(rng):
    """Shots of five seconds, most of them grey, in which every frame differs."""
    for _ in range(MINUTES * 12):
        colour = COLOURS[rng.choice([*OPTIONS, *["grey"] * 20])] + rng.integers(-30, 30)
        for _ in range(5 * FPS):
            noise = rng.integers(-12, 12, (3, 4, 1)).repeat(6, 0).repeat(8, 1)
            yield Image.fromarray(np.clip(colour + noise, 0, 255).astype(np.uint8))


def _write_questions():
    rng, rows = np.random.default_rng(0), []
    for split in SPLITS:
        video = encode(f"{split}.mp4", _shots(rng), (32, 18))
        common = {"video": video, "options": OPTIONS, "answer": "red", "split": split}
        rows += [common | {"question": f"Which colour comes with event {need}?"} for need in _NEEDS]
    Path("questions.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def _record_search():
    answers, here = {split: [] for split in SPLITS}, threading.local()
    run, pictures, describe = Runtime.run, MemoClip.pictures, MemoClip.describe

    def logged_run(runtime, source, task):
        ended = answers[task.video.stem]
        after, here.calls = len(ended), []
        outcome = run(runtime, source, task)
        ended.append(Answer(after, here.calls))
        return outcome

    def logged_pictures(clip, frames, max_pixels):
        if frames:
            here.calls.append(Call(list(frames), max_pixels, None))
        return pictures(clip, frames, max_pixels)

    def logged_describe(clip, frames, max_pixels, store, name, to_vectors):
        here.calls.append(Call(frames, max_pixels, name))
        return describe(clip, frames, max_pixels, store, name, to_vectors)

    _write_questions()
    with (
        patch.object(Runtime, "run", logged_run),
        patch.multiple(MemoClip, pictures=logged_pictures, describe=logged_describe),
    ):
        overrides = {"data.path": "questions.jsonl", "cache.dir": "cache", "detector.backend": "detr"}
        toolkit.evolve("default", overrides, models=_Scattered(_reply).models)
    return answers
