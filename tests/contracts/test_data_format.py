"""What every data format does, and what a user's own is told when it does not."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import toolkit
from harness.errors import InputError
from tests.support.downloads import DOWNLOADS, touch, write
from tests.support.scripted import OPTIONS, ScriptedModels, write_video
from tests.support.tables import ROW, good, placeless, read_rows
from toolkit.config.loading import load_config
from toolkit.data import DataFormat, DataSettings
from toolkit.data.formats import data_format, read_data
from toolkit.data.settings import FORMATS

EXAMPLE_FILE = Path(__file__).parents[2] / "examples" / "my_format.py"
EXAMPLE = f"{EXAMPLE_FILE.with_suffix('')}:JsonBesideVideo"
TEXTS = [f"What is shown in clip {number}?" for number in range(24)]

every_format = pytest.mark.parametrize("name", [*FORMATS, pytest.param(EXAMPLE, id="example")])


def lay_out(name, folder, texts=TEXTS):
    """Data in this format, with an empty video for each question. Returns its settings."""
    stems = [f"clip{number:02}" for number in range(len(texts))]
    if name == EXAMPLE:
        for stem, text in zip(stems, texts, strict=True):
            write(folder, f"{stem}.json", [{"ask": text, "right": "green", "wrong": ["red", "blue"]}])
        path, videos = folder, folder
    else:
        row, annotations, video = (ROW, "q.json", "a.mp4") if name == "table" else DOWNLOADS[name]
        rows = [
            row | {column: value for column, value in _cells(stem, text).items() if column in row}
            for stem, text in zip(stems, texts, strict=True)
        ]
        path, videos = write(folder, annotations, rows), folder / Path(video).parent.as_posix().split("/")[0]
    touch(videos, *(f"{stem}.mp4" for stem in stems))
    return DataSettings(format=name, path=path)


def _cells(stem, text):
    return {
        **dict.fromkeys(["id", "question_id", "videoID"], stem),
        **dict.fromkeys(["video", "video_path", "src_video_path"], f"{stem}.mp4"),
        **dict.fromkeys(["question", "qry_text"], text),
    }


def read(settings, **changes):
    return read_data(settings.model_copy(update=changes), Path("unused"))


@every_format
def test_it_has_the_traits(name):
    found = data_format(name)
    assert isinstance(found, DataFormat)
    assert found.title
    assert found.has_subtitles == (name in ("videomme", "longvideobench"))


@every_format
def test_each_row_gives_a_question_that_its_gold_answers(name, tmp_path):
    questions = good(read(lay_out(name, tmp_path)))
    assert [one.text for one in questions] == TEXTS
    assert len({one.id for one in questions}) == len({one.place for one in questions}) == len(TEXTS)
    assert [one.path for one in questions] == sorted(tmp_path.rglob("*.mp4"))
    assert {one.mark(one.answer or one.spans[0]) for one in questions} == {1}


@every_format
def test_ids_and_sides_depend_on_the_seed_and_not_on_the_folder(name, tmp_path):
    def sides(folder, **changes):
        return {one.id: one.split for one in good(read(lay_out(name, tmp_path / folder), **changes))}

    here, reseeded = sides("here"), sides("here", split_seed=1)
    assert set(here.values()) == {"validation", "held-out"}
    assert here == sides("there") != reseeded
    assert here.keys() == reseeded.keys()


@every_format
def test_a_bad_row_is_named_and_the_rest_kept(name, tmp_path):
    place = good(read(lay_out(name, tmp_path)))[1].place
    questions, (problem,) = read(lay_out(name, tmp_path, [TEXTS[0], "", *TEXTS[2:]]))
    assert problem.startswith(f"{place}: no ")
    assert len(questions) == len(TEXTS) - 1


@every_format
def test_a_missing_video_is_named_and_found_through_data_videos(name, tmp_path):
    settings = lay_out(name, tmp_path / "data")
    first = good(read(settings))[0].path
    shutil.copytree(first.parent, tmp_path / "elsewhere")
    first.unlink()
    questions, (problem,) = read(settings)
    assert first.name in problem
    assert "data.videos" in problem
    assert len(questions) == len(TEXTS) - 1
    assert len(good(read(settings, videos=tmp_path / "elsewhere"))) == len(TEXTS)


@every_format
def test_no_data_is_an_input_error(name, tmp_path):
    for path, cause in [(None, "data.path"), (tmp_path / "gone", "data.path"), (tmp_path, tmp_path.name)]:
        with pytest.raises(InputError, match=cause):
            read(DataSettings(format=name, path=path))


def own_format(folder, body, base="RowFormat"):
    header = "from pathlib import Path\nimport numpy as np\nfrom toolkit.data import *\n"
    (folder / "mine.py").write_text(f"{header}class Mine({base}):\n    {body}\n")
    return DataSettings(format=f"{folder}/mine:Mine", path=touch(folder, "a.mp4").parent)


def test_plain_rows_give_what_a_table_gives(tmp_path):
    row = f"{ROW} | dict(video=path / 'a.mp4', options=('one', 'two'), answer=np.int64(0), end=np.float32(2))"
    settings = own_format(tmp_path, f"def rows(self, path, settings): return [{row}]")
    expected = read_rows(tmp_path, {"answer": 0, "end": 2}, validation=settings.validation)
    assert placeless(read(settings)) == placeless(expected)


def test_rows_without_a_place_are_named_by_their_number(tmp_path):
    rows = [ROW, "a.mp4", ROW | {"answer": "three"}]
    (_,), problems = read(own_format(tmp_path, f"def rows(self, path, settings): return {rows}"))
    assert [problem.partition(". ")[0] for problem in problems] == [
        "Mine, row 2: not a dict",
        "Mine, row 3: the answer 'three' names no option",
    ]


TRAITS = "title, has_subtitles = 'Mine', False\n    "


@pytest.mark.parametrize(
    ("base", "body", "cause"),
    [
        ("object", "pass", "no data format"),
        ("RowFormat", "pass", "abstract"),
        ("object", "def __init__(self, path): pass", "argument"),
        ("RowFormat", "def rows(self, path): return []", "argument"),
        ("RowFormat", "def rows(self, path, settings): pass", "not iterable"),
        ("RowFormat", "def rows(self, path, settings): yield {}['ask']", "KeyError: 'ask'"),
        ("RowFormat", "def rows(self, path, settings): raise SystemExit(3)", "SystemExit"),
        ("object", f"{TRAITS}def read(self, settings, cache_dir): return [{ROW}], []", "must give Questions"),
        ("Missing", "pass", "cannot be imported"),
    ],
)
def test_a_faulty_class_is_an_input_error_that_names_the_setting(tmp_path, base, body, cause):
    with pytest.raises(InputError, match=f"^data.format: mine:Mine .*{cause}"):
        read(own_format(tmp_path, body, base))


def test_an_unknown_name_lists_the_formats():
    with pytest.raises(InputError, match=f"data.format.*{', '.join(FORMATS)}, module:Name"):
        load_config("default", {"data.format": "videomm"})


def test_the_example_runs_as_its_docstring_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(EXAMPLE_FILE, tmp_path)
    write_video(touch(tmp_path / "clips", "cat.mp4"), ["green"] * 4)
    item = {"ask": "Which colour flashes?", "right": "green", "wrong": [*OPTIONS[2:], OPTIONS[0]]}
    Path("clips/cat.json").write_text(json.dumps([item]))
    setting = EXAMPLE_FILE.read_text().split("`")[1]
    Path("config.yaml").write_text(f"{setting}\ncache: {{dir: cache}}\n")
    result = toolkit.evaluate("uniform", "config.yaml", split="all", models=ScriptedModels().models)
    assert (result.questions, result.score) == (1, 100)


def test_the_settings_import_no_reader_and_the_readers_no_other_part_of_the_toolkit():
    code = """
import sys, toolkit
before = set(sys.modules)
import toolkit.data.settings
assert "toolkit.data.questions" not in sys.modules
import toolkit.data.dataset
assert all(one.startswith("toolkit.data") for one in set(sys.modules) - before if one.startswith("toolkit"))
"""
    subprocess.run([sys.executable, "-c", code], check=True)
