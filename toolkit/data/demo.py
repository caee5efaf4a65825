"""The quickstart's videos: slide shows whose answers are known by construction.

Each answer is on screen for a moment, so it matters where a harness looks. Other slides show the
wrong options' colours, so it also matters what it leaves out. All videos draw on one small deck and
are stored without loss, which keeps the pictures that a CPU has to encode to a few dozen.
"""

import json
import random
from dataclasses import dataclass
from pathlib import Path

import av
from filelock import FileLock
from PIL import Image, ImageDraw, ImageFont

_VERSION = 1  # part of the folder's name: raise it when the videos change
_SIZE = 384
_FPS = 2
_SLIDE_S = 2
_QUESTIONS_PER_VIDEO = 3

_COLOURS = {"red": "#e02020", "blue": "#1e50e0", "green": "#18a030", "yellow": "#f5d400"}
_SHAPES = {"circle": 64, "square": 4, "triangle": 3}  # sides
_WORDS = {
    "animal": ("horse", "tiger", "rabbit", "whale"),
    "city": ("Paris", "Tokyo", "Cairo", "Sydney"),
    "fruit": ("apple", "banana", "cherry", "mango"),
}
_PAPER = {"animal": "#ffe9c9", "city": "#d5ecff", "fruit": "#e4d5ff"}
_SCENERY = (("#9ad0f5", "#6b8e4e"), ("#f7b267", "#5b4636"), ("#27355c", "#111827"))  # sky, hills


@dataclass(frozen=True)
class _Fact:
    slide: Image.Image
    question: str
    options: tuple[str, ...]
    answer: str


def make_demo(root: Path, n_videos: int) -> Path:
    """Write the videos and their table under `root`, unless they are there. Returns the table's path."""
    folder = root / f"demo-v{_VERSION}-{n_videos}"
    table = folder / "questions.jsonl"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        if not table.exists():
            rows = [row for number in range(n_videos) for row in _make_video(folder, number)]
            draft = table.with_suffix(".draft")
            draft.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
            draft.replace(table)
    return table


def _make_video(folder: Path, number: int) -> list[dict[str, object]]:
    rng = random.Random(number)
    colours = rng.sample(list(_COLOURS), len(_SHAPES))
    shapes = [_shape(shape, colour) for shape, colour in zip(_SHAPES, colours, strict=True)]
    words = [_word(kind, rng.choice(choices)) for kind, choices in _WORDS.items()]
    slides = [fact.slide for fact in shapes + words] + [_scenery(*colours) for colours in 2 * _SCENERY]
    rng.shuffle(slides)
    name = f"video{number:03}"
    _write(folder / f"{name}.mp4", slides)

    rows: list[dict[str, object]] = []
    for position, fact in enumerate(rng.sample(shapes + words, _QUESTIONS_PER_VIDEO)):
        rows.append(
            {
                "id": f"{name}-{position}",
                "video": f"{name}.mp4",
                "question": fact.question,
                "options": rng.sample(fact.options, len(fact.options)),
                "answer": fact.answer,
                "category": "colour" if fact.answer in _COLOURS else "word",
                "split": "held-out" if number % 2 else "validation",
            }
        )
    return rows


def _shape(shape: str, colour: str) -> _Fact:
    slide = Image.new("RGB", (_SIZE, _SIZE), "white")
    ImageDraw.Draw(slide).regular_polygon((_SIZE / 2, _SIZE / 2, _SIZE / 3), _SHAPES[shape], fill=_COLOURS[colour])
    return _Fact(slide, f"What colour is the {shape}?", tuple(_COLOURS), colour)


def _word(kind: str, word: str) -> _Fact:
    slide = Image.new("RGB", (_SIZE, _SIZE), _PAPER[kind])
    font = ImageFont.load_default(_SIZE // 5)
    ImageDraw.Draw(slide).text((_SIZE / 2, _SIZE / 2), word.upper(), "black", font, anchor="mm")
    return _Fact(slide, f"Which {kind} is named?", _WORDS[kind], word)


def _scenery(sky: str, hills: str) -> Image.Image:
    slide = Image.new("RGB", (_SIZE, _SIZE), sky)
    ridge = [(0, 1), (0, 0.7), (0.2, 0.55), (0.4, 0.68), (0.65, 0.5), (1, 0.72), (1, 1)]
    ImageDraw.Draw(slide).polygon([(x * _SIZE, y * _SIZE) for x, y in ridge], fill=hills)
    return slide


def _write(path: Path, slides: list[Image.Image]) -> None:
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", rate=_FPS, options={"qp": "0", "preset": "ultrafast"})
        stream.width = stream.height = _SIZE
        for slide in slides:
            for _ in range(_SLIDE_S * _FPS):
                container.mux(stream.encode(av.VideoFrame.from_image(slide)))
        container.mux(stream.encode())
