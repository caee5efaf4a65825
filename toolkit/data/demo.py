"""The quickstart's videos: slide shows whose answers are known by construction.

Each answer is on screen for a moment, so it matters where a harness looks. Other slides show wrong
options, so it matters what it leaves out. The fruit is in print too small to read unless it is
magnified, and the city that is asked for is the later of two. All videos draw on one small deck and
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
_SIZE = 960
_FPS = 2
_SLIDE_S = 2
_SCENERY_SLIDES = 5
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
    category: str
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
    animal = _word("animal", rng.choice(_WORDS["animal"]), "word", "Which animal is named?")
    fruit = _word("fruit", rng.choice(_WORDS["fruit"]), "small print", "Which fruit is named?")
    cities = [
        _word("city", city, "order", "Which city is named last?") for city in rng.sample(_WORDS["city"], 2)
    ]
    slides = [fact.slide for fact in [*shapes, animal, fruit, *cities]]
    slides += [_scenery(*rng.choice(_SCENERY)) for _ in range(_SCENERY_SLIDES)]
    rng.shuffle(slides)
    last_city = max(cities, key=lambda city: slides.index(city.slide))
    name = f"video{number:03}"
    _write(folder / f"{name}.mp4", slides)

    rows: list[dict[str, object]] = []
    for position, fact in enumerate(rng.sample([*shapes, animal, fruit, last_city], _QUESTIONS_PER_VIDEO)):
        rows.append(
            {
                "id": f"{name}-{position}",
                "video": f"{name}.mp4",
                "question": fact.question,
                "options": rng.sample(fact.options, len(fact.options)),
                "answer": fact.answer,
                "category": fact.category,
                "split": "held-out" if number % 2 else "validation",
            }
        )
    return rows


def _shape(shape: str, colour: str) -> _Fact:
    slide = Image.new("RGB", (_SIZE, _SIZE), "white")
    ImageDraw.Draw(slide).regular_polygon(
        (_SIZE / 2, _SIZE / 2, _SIZE / 3), _SHAPES[shape], fill=_COLOURS[colour]
    )
    return _Fact(slide, "colour", f"What colour is the {shape}?", tuple(_COLOURS), colour)


def _word(kind: str, word: str, category: str, question: str) -> _Fact:
    slide = Image.new("RGB", (_SIZE, _SIZE), _PAPER[kind])
    font = ImageFont.load_default(9 if category == "small print" else _SIZE // 5)
    ImageDraw.Draw(slide).text((_SIZE / 2, _SIZE / 2), word.upper(), "black", font, anchor="mm")
    return _Fact(slide, category, question, _WORDS[kind], word)


def _scenery(sky: str, hills: str) -> Image.Image:
    slide = Image.new("RGB", (_SIZE, _SIZE), sky)
    ridge = [(0, 1), (0, 0.7), (0.2, 0.55), (0.4, 0.68), (0.65, 0.5), (1, 0.72), (1, 1)]
    ImageDraw.Draw(slide).polygon([(x * _SIZE, y * _SIZE) for x, y in ridge], fill=hills)
    return slide


def _write(path: Path, slides: list[Image.Image]) -> None:
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", rate=_FPS, options={"qp": "0", "preset": "ultrafast"})
        stream.cctx.width = stream.cctx.height = _SIZE
        for slide in slides:
            frame = av.VideoFrame.from_image(slide).reformat(format="yuv420p")
            for _ in range(_SLIDE_S * _FPS):
                frame.pts = None  # the encoder numbers the frames
                container.mux(stream.encode(frame))
        container.mux(stream.encode())
