"""A data format of your own: beside each video lies a JSON file with its questions.

clips/cat.json, beside clips/cat.mp4, holds [{"ask": "Who jumps?", "right": "a cat", "wrong": ["a dog"]}].
Put this file beside your config, and set `data: {format: "my_format:JsonBesideVideo", path: clips}`.
"""

import json
from collections.abc import Iterator
from pathlib import Path

from toolkit.data import DataSettings, RowFormat


class JsonBesideVideo(RowFormat):
    def rows(self, path: Path, settings: DataSettings) -> Iterator[dict[str, object]]:
        for file in sorted(path.glob("*.json")):
            for number, item in enumerate(json.loads(file.read_text(encoding="utf-8")), 1):
                yield {
                    "place": f"{file.name}, item {number}",  # names the row in messages
                    "video": file.with_suffix(".mp4").name,
                    "question": item["ask"],
                    "options": sorted([item["right"], *item["wrong"]]),
                    "answer": item["right"],
                }
