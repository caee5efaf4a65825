"""Questions on generated videos, and models that take no time, for measuring the toolkit's own cost."""

import json
import os
import tempfile
import time
import zlib
from contextlib import chdir, contextmanager
from pathlib import Path
from unittest.mock import patch

import av
import numpy as np
from PIL import Image

from harness.models.executor import Reply
from harness.runtime.services import Models
from toolkit.progress import Progress

SETTINGS = {"data.path": "questions.jsonl", "cache.dir": "cache", "executor.revision": "benchmark"}


@contextmanager
def scratch():
    """Work in a folder that is then removed, with a tracking store of its own."""
    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        patch.dict(os.environ, MLFLOW_TRACKING_URI=f"sqlite:///{folder}/mlflow.db"),
    ):
        yield


def write_videos(count, frames, fps, size=(640, 360)):
    """Pans over a texture, cut every 20 frames. A frame of 640 × 360 is a JPEG of about 50 kB."""
    rng = np.random.default_rng(0)
    ground = np.full((size[1] + 400, size[0] + 400, 3), 128.0)
    for cell in (6, 24, 120):
        noise = rng.integers(0, 256, (len(ground) // cell, len(ground[0]) // cell, 3), np.uint8)
        smooth = Image.fromarray(noise).resize(ground.shape[1::-1], Image.Resampling.BICUBIC)
        ground += (np.asarray(smooth) - 128.0) * cell**0.4 / 12
    ground = ground.clip(0, 255).astype(np.uint8)
    paths = [Path(f"{frames}-{number}.mp4") for number in range(count)]
    for path in paths:
        with av.open(path, "w") as container:
            stream = container.add_stream("libx264", rate=fps, options={"preset": "ultrafast", "g": "20"})
            stream.width, stream.height = size
            shots = rng.integers(0, 380, (frames // 20 + 1, 2))
            for frame in range(frames):
                x, y = shots[frame // 20] + (frame % 20, 0)
                picture = ground[y : y + size[1], x : x + size[0]].copy()
                container.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
            container.mux(stream.encode())
    return paths


def write_questions(videos, validation, held_out, end_s=lambda lap: None):
    """Three questions a video. The videos are used again in laps, each of which may cut them short."""
    with Path("questions.jsonl").open("w") as table:
        for number in range(validation + held_out):
            lap, which = divmod(number // 3, len(videos))
            row = {
                "id": f"{number:06}",
                "video": str(videos[which]),
                "group": f"{lap}-{which}-{number < validation}",
                "end": end_s(lap),
                "question": f"What does the person in the red coat do just after event number {number}?",
                "options": [f"She {act} item {number}" for act in ("lifts", "drops", "opens", "hides")],
                "answer": "ABCD"[zlib.crc32(str(number).encode()) % 4],
                "split": "validation" if number < validation else "held-out",
            }
            table.write(json.dumps(row) + "\n")


class InstantModels:
    """An executor whose reply is a hash of the call, and a retriever with vectors of CLIP's size."""

    identity = "instant"
    _VECTORS = np.random.default_rng(0).standard_normal((4099, 512), np.float32) / 512**0.5

    def __init__(self):
        self.calls = 0
        self.models, self.retriever_only = Models(self, self), Models(retriever=self)

    def complete(self, requests):
        for request in requests:
            self.calls += 1
            number = zlib.crc32((request.prefix + request.prompt).encode())
            letter, sure = "ABCD"[number % 4], 0.3 + number % 691 / 1000
            yield Reply(letter, {other: sure if other == letter else (1 - sure) / 3 for other in "ABCD"})

    def embed_pictures(self, pictures):
        return self.embed_texts([picture.digest for picture in pictures])

    def embed_texts(self, texts):
        return self._VECTORS[[zlib.crc32(text.encode()) % len(self._VECTORS) for text in texts]]

    def check(self):
        pass

    def close(self):
        pass


class Stopwatch(Progress):
    """Counts a command's answers, and times it."""

    def __init__(self):
        self.answers = 0
        self.seconds = 0.0

    def answered(self, done, total):
        self.answers += 1

    def run(self, command, *arguments, **options):
        started = time.monotonic()
        command(*arguments, progress=self, **options)
        self.seconds += time.monotonic() - started
        return self
