"""`check`'s estimate beside real searches, against a mock server that counts tokens and takes a known time.

Usage: python -m tests.benchmarks.estimates [SEEDS [CASE ...]]

The mock sees colours, so the videos have a right answer that more frames and retrieval find. The text encoder
of the caption retriever, and open_clip, are scripted.
"""

import json
import random
import sys
import time
from contextlib import chdir
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

from PIL import Image

import toolkit
from tests.benchmarks.rows import Row, show
from tests.support.metered import PRICE, MeteredServer, scripted_captions
from tests.support.scripted import COLOURS, OPTIONS, scripted_clip, write_video

_HOUR = {"data.path": "../hour/questions.jsonl", "executor.concurrency": 16}
_SHORT = {"search.candidates": 15}
CASES = {
    "quickstart": (
        "quickstart",
        {"executor.backend": "openai", "executor.concurrency": 8, "detector.backend": "none"},
    ),
    "hour-caption-15": ("default", _HOUR | _SHORT | {"retriever.backend": "caption"}),
    "hour-clip-15": ("default", _HOUR | _SHORT),
    "hour-clip-default": ("default", _HOUR),
}


def write_hours(folder, n_questions=12):
    """Two videos of an hour, one for each side. Each is grey, but for a minute of one colour."""
    folder.mkdir()
    rng, rows = random.Random(0), []
    for split, colour in (("validation", "green"), ("held-out", "blue")):
        frames = [
            Image.new("RGB", (64, 48), COLOURS[colour if 1000 < at < 1060 else "grey"]) for at in range(3600)
        ]
        for frame in frames:
            frame.paste(Image.frombytes("RGB", (4, 4), rng.randbytes(48)))
        write_video(folder / f"{split}.mp4", frames, fps=1)
        for number in range(n_questions):
            question = {"question": f"Which colour shows in take {number}?", "answer": colour, "split": split}
            rows.append({"video": f"{split}.mp4", "options": rng.sample(OPTIONS, 4), **question})
    (folder / "questions.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def compare(name, folder, seeds):
    preset, settings = CASES[name]
    with MeteredServer(call_s=0.2) as server, scripted_clip(), scripted_captions():
        settings = settings | {"executor.base_url": server.url, "executor.price": PRICE.model_dump()}
        for seed in range(seeds):
            (own := folder / f"{name}-{seed}").mkdir()
            settings |= {"search.seed": seed}
            with chdir(own):
                checked = toolkit.check(preset, settings | {"cache.dir": "checked"})
                server.reset()
                started = time.monotonic()
                toolkit.evolve(preset, settings | {"cache.dir": "searched"})
            ours = (checked.calls, checked.tokens, checked.dollars, 3600 * geometric_mean(checked.hours))
            real = (server.calls, server.tokens, server.dollars, time.monotonic() - started)
            ratios = [estimate / truth for estimate, truth in zip(ours, real, strict=True)]
            yield Row(
                f"{name}, seed {seed}: calls, tokens, dollars, seconds",
                "{:,}, {:,}, {:.2f}, {:.0f}".format(*ours),
                "{:,}, {:,}, {:.2f}, {:.0f}".format(*real),
                ", ".join(f"{ratio:.2f}" for ratio in ratios),
                "within 1.5, 1.5, 1.5 and 2 times",
                all(1 / most <= one <= most for one, most in zip(ratios, (1.5, 1.5, 1.5, 2), strict=True)),
            )


def rows(seeds=3, *names):
    with TemporaryDirectory() as folder:
        write_hours(Path(folder) / "hour")
        for name in names or CASES:
            yield from compare(name, Path(folder), int(seeds))


if __name__ == "__main__":
    show(rows(*sys.argv[1:]))
