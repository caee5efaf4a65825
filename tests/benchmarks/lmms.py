"""One evaluation of `uniform` from an empty cache, against lmms-eval on the same model, frames and prompts.

Each side is timed as a whole command, with its imports and the loading of its model. No two frames of the
videos are alike, so the toolkit can share work only among the three questions about one video.

Usage: python -m tests.benchmarks.lmms [VIDEOS [FRAMES]]   (`make lmms-eval` installs the peer)
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
from PIL import ImageDraw

from harness.answers.letters import read_choice
from harness.answers.prompts import mc_prompt
from harness.cache import Store
from harness.video.clip import VideoLibrary
from tests.benchmarks.plain_loop import PlainExecutor, precision
from tests.benchmarks.rows import Row, show
from tests.support.scripted import write_video
from toolkit.config.loading import load_config
from toolkit.data.demo import make_demo

PEER_PYTHON = Path(sys.prefix) / "lmms-eval" / "bin" / "python"
_SIDE = 480  # within `harness.max_pixels`, so that neither side scales a frame before the processor does


def write_videos(folder, n_videos):
    """The demo's videos and questions, with a stamp of its own on every frame."""
    table = make_demo(folder, n_videos)
    for path in table.parent.glob("*.mp4"):
        with av.open(path) as container:
            images = [frame.to_image(width=_SIDE, height=_SIDE) for frame in container.decode(video=0)]
        for number, image in enumerate(images):
            ImageDraw.Draw(image).text((4, 4), f"{path.stem} {number}", "grey")
        write_video(path, images)
    return table


def peer_docs(table, n_frames):
    """The questions with the text that the toolkit shows the model."""
    docs = [json.loads(line) for line in table.read_text().splitlines()]
    library = VideoLibrary(Store())
    for doc in docs:
        clip = library.clip(table.parent / doc["video"])
        doc["labels"] = [f"<{clip.time_of(frame):.1f} seconds>" for frame in clip.uniform(n_frames)]
        doc["prompt"] = mc_prompt(doc["question"], doc["options"])
    return docs


def _seconds(command, folder):
    started = time.monotonic()
    offline = {**os.environ, "HF_HUB_OFFLINE": "1"}
    done = subprocess.run(list(map(str, command)), cwd=folder, env=offline, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stderr}")
    return time.monotonic() - started


def rows(n_videos=3, n_frames=8):
    if not PEER_PYTHON.exists():
        raise SystemExit("lmms-eval is not installed. Run `make lmms-eval`.")
    executor = load_config("quickstart", {"executor.dtype": precision()}).executor
    PlainExecutor.load(executor)  # so that neither side downloads the model or is the first to read it
    with tempfile.TemporaryDirectory() as scratch:
        table = write_videos(Path(scratch), n_videos)
        folder, docs = table.parent, peer_docs(table, n_frames)
        (folder / "docs.jsonl").write_text("".join(json.dumps(doc) + "\n" for doc in docs))

        command = [Path(sys.executable).with_name("vh-toolkit"), "evaluate", "uniform", "--split=all"]
        settings = {
            "data.path": table,
            "cache.dir": "cache",
            "harness.frames": n_frames,
            "executor.dtype": executor.dtype,
        }
        command += [
            f"--predictions={scratch}/ours.jsonl",
            *(f"--set={key}={value}" for key, value in settings.items()),
        ]
        ours_s = _seconds(command, folder)
        peer = [PEER_PYTHON, "-I", Path(__file__).resolve().with_name("lmms_peer.py")]
        peer_s = _seconds([*peer, executor.model, executor.dtype, executor.device, n_frames], folder)

        lines = map(json.loads, Path(scratch, "ours.jsonl").read_text().splitlines())
        ours = {line["id"]: line["prediction"] for line in lines}
        replies = json.loads((folder / "replies.json").read_text())
    differing = sum(ours[doc["id"]] != read_choice(replies[doc["id"]], doc["options"]) for doc in docs)
    work = (
        f"`uniform` on {len(docs)} questions about {n_videos} videos, {n_frames} frames, SmolVLM2 in "
        f"{executor.dtype}, empty cache, start-up included; {differing} answers differ"
    )
    ratio = peer_s / ours_s
    return [Row(work, f"{ours_s:.0f} s", f"lmms-eval: {peer_s:.0f} s", f"{ratio:.1f}×", "2×", ratio >= 2)]


if __name__ == "__main__":
    show(rows(*map(int, sys.argv[1:])))
