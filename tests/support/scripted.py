"""Videos with known content and scripted models, which drive the real runtime and the real search."""

import base64
import json
import re
import shutil
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest.mock import patch

import av
import numpy as np
from PIL import Image

from harness.models import Found, Reply
from harness.runtime.services import Models
from harness.settings import RetrieverSettings
from harness.video.picture import Picture

COLOURS = {
    "red": (220, 0, 0),
    "green": (0, 200, 0),
    "blue": (0, 0, 220),
    "yellow": (230, 230, 0),
    "grey": (128, 128, 128),
}
OPTIONS = ("red", "green", "blue", "yellow")


def write_video(path, pictures, fps=2):
    """One frame for each colour's name or image."""
    images = [Image.new("RGB", (64, 48), COLOURS[p]) if isinstance(p, str) else p for p in pictures]
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", rate=fps, options={"qp": "0", "preset": "ultrafast"})
        stream.cctx.width, stream.cctx.height = images[0].size
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())
    return path


def make_unique(path):
    """Append an MP4 box that players skip, so that the file is no copy of another with the same pictures."""
    name = path.name.encode()
    with path.open("ab") as file:
        file.write((8 + len(name)).to_bytes(4) + b"free" + name)


def unpack(name, folder=None):
    """What an earlier release stored; tests/toolkit/test_formats.py describes each."""
    shutil.unpack_archive(Path(__file__).parents[1] / "fixtures" / f"{name}.tar.xz", folder, filter="data")


def colour_at(picture, x=0.5, y=0.5):
    image = picture.image()
    pixel = np.array(image.getpixel((int(x * image.width), int(y * image.height))))
    return min(COLOURS, key=lambda name: np.abs(pixel - COLOURS[name]).sum())


def harness(*lines):
    body = "".join(f"        {line}\n" for line in lines)
    return f"from harness import Harness\n\n\nclass Mine(Harness):\n    def answer(self, ctx):\n{body}"


def scripted_reply(pictures, prompt):
    """The first colour other than grey that is shown: its letter if the prompt has one, else its name."""
    seen = next((name for name in map(colour_at, pictures) if name != "grey"), "nothing")
    if "Answer with the letter" not in prompt:
        return Reply(f"I see {seen}", {})
    letter = next(iter(re.findall(rf"^([A-Z])\. {seen}", prompt, re.MULTILINE)), "A")
    sure = 0.3 if seen == "nothing" else 0.85
    return Reply(letter, {other: sure if other == letter else (1 - sure) / 3 for other in "ABCD"})


class ScriptedModels:
    """An executor, a retriever and a detector that see colours, and keep all that they were shown."""

    identity = "scripted"

    def __init__(self, reply=scripted_reply):
        self.reply = reply
        self.requests = []
        self.pictures = []

    @property
    def models(self):
        return Models(self, self, self)

    def complete(self, requests):
        self.requests += requests
        self.pictures += [picture for request in requests for _, picture in request.shown]
        return [self.reply([picture for _, picture in request.shown], request.prompt) for request in requests]

    def embed_pictures(self, pictures):
        self.pictures += pictures
        return self.embed_texts([colour_at(picture) for picture in pictures])

    def embed_texts(self, texts):
        return np.array([[name in text for name in COLOURS] for text in texts], np.float32)

    def detect(self, pictures, labels):
        self.pictures += pictures
        return [
            [Found(label, 0.9, (0.25, 0.25, 0.75, 0.75)) for label in labels if colour_at(picture) in label]
            for picture in pictures
        ]

    def check(self):
        pass

    def close(self):
        pass


class ScriptedBackend(ScriptedModels):
    """For any role, as `backend: tests.support.scripted:ScriptedBackend`."""

    def __init__(self, settings):
        super().__init__()

    @classmethod
    def build(cls, resources):
        return cls(None)


def scripted_clip():
    """A context manager or decorator, within which `retriever.backend: open_clip` is scripted."""
    backends = RetrieverSettings.role.backends
    scripted = replace(backends["open_clip"], path="tests.support.scripted:ScriptedBackend")
    return patch.dict(backends, open_clip=scripted)


def write_dataset(folder, n_videos=12, marker=""):
    """Grey videos in which one colour flashes, and sometimes a second, later one. Odd ones are held out."""
    rows = []
    for number in range(n_videos):
        frames = ["grey"] * 24
        frames[(5 * number + 2) % 20] = OPTIONS[number // 2 % 4]
        if number % 3 == 0:
            frames[23] = OPTIONS[(number // 2 + 1) % 4]
        make_unique(write_video(folder / f"{marker}v{number}.mp4", frames))
        split = "held-out" if number % 2 else "validation"
        for copy in range(2):
            options = [f"{name} {marker}".strip() for name in OPTIONS[copy:] + OPTIONS[:copy]]
            rows.append(
                {
                    "id": f"{marker}{number:02}-{copy}",
                    "video": f"{marker}v{number}.mp4",
                    "question": f"Which colour flashes first in {split} {number}? {marker}".strip(),
                    "options": options,
                    "answer": f"{OPTIONS[number // 2 % 4]} {marker}".strip(),
                    "category": f"{marker}colour",
                    "split": split,
                }
            )
    (folder / "questions.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return rows


class ChatServer(ThreadingHTTPServer):
    """An OpenAI-compatible server on loopback. `fault(body)` may return an HTTP status to fail with."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _ChatHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.bodies = []
        self.fault = lambda body: None
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def complete(self, body):
        return _completion(body)


class _ChatHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.bodies.append(body)
        status = self.server.fault(body)
        payload = (
            {"error": {"message": f"no: {self.headers['Authorization']}"}}
            if status
            else self.server.complete(body)
        )
        self.send_response(status or 200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(json.dumps(payload).encode())

    def log_message(self, *_):
        pass


def _completion(body):
    parts = body["messages"][0]["content"]
    urls = [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]
    reply = scripted_reply(
        [Picture(base64.b64decode(url.partition(",")[2])) for url in urls], parts[-1]["text"]
    )
    top = [{"token": f" {letter}", "logprob": np.log(share)} for letter, share in reply.letters.items()]
    top = top or [{"token": reply.text, "logprob": 0}, {"token": "...", "logprob": -20}]
    logprobs = {"content": [{"token": reply.text, "logprob": 0, "top_logprobs": top}]}
    choice = {"message": {"content": reply.text}, "logprobs": logprobs if body.get("logprobs") else None}
    return {"choices": [choice]}
