"""Writing small tables of questions, and reading them."""

import json
from dataclasses import replace

from toolkit.data.settings import DataSettings
from toolkit.data.table import TableFormat

ROW = {"video": "a.mp4", "question": "How many?", "options": ["one", "two"], "answer": "B"}
MOMENT = {"options": None, "answer": None, "spans": [[1, 2.5]]}
CSV = "video,question,A,B,answer,end\na.mp4,How many?,one,two,B,12.5\n"


def make_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    for name in ["a.mp4", "b.mp4", "pier.mp4", "shed/day 2.mp4", "映像/cafe\u0301.mp4"]:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()
    return folder


def read_file(path, videos, validation=0.5, **settings):
    """The settings go unchecked, so that `validation=1` can put every row on one side."""
    data = DataSettings.model_construct(path=path, videos=videos, validation=validation, **settings)
    return TableFormat().read(data, videos)


def read(folder, content, name="q.csv", **settings):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_file(folder / name, folder, **settings)


def read_rows(folder, *changes, **settings):
    return read(folder, "\n".join(json.dumps(ROW | change) for change in changes), "q.jsonl", **settings)


def good(result):
    questions, problems = result
    assert problems == []
    return questions


def placeless(result):
    return [replace(question, place="") for question in good(result)]
