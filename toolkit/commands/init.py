"""`init`: a commented config for a folder of data."""

import json
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from harness.errors import InputError
from toolkit.data.cells import RowReader
from toolkit.data.columns import named_cells
from toolkit.data.records import read_records
from toolkit.data.videos import VideoFolder, written_video

_ROWS = 20  # that are read of each file, to tell whether it is a table of questions
_CONFIG = """\
# Try these settings with `vh-toolkit check --config config.yaml`. docs/config.md lists every key.
# Relative paths start at this file's folder.
data:
  # A row for each question: video, question, and answer (with or without options) or spans.
  path: {table}
  # Where the names in the column `video` start.
  videos: {videos}
  # The share of the videos that the search sees. The others are held out.
  validation: 0.33
  # answer_numbers: from_0   # or from_1 or text: what an answer such as 1 means beside options
  # scorer: scoring:score   # your own function, in scoring.py, for questions without options

# The frozen model, on any OpenAI-compatible server. `backend: transformers` loads it in this process.
executor:
  backend: openai
  model: Qwen/Qwen3-VL-8B-Instruct
  base_url: http://127.0.0.1:8000/v1
  # api_key_env: MY_KEY   # the variable that holds the key, never the key itself
  # revision: v1          # names the server's weights, so that later runs reuse its replies

# What writes the candidates. `builtin` needs no LLM; `llm` takes a model and a base_url.
proposer:
  backend: builtin

search:
  # 15 is the smallest search, and 156 the paper's.
  candidates: 156
  seed: 0
"""


@dataclass(frozen=True)
class InitResult:
    path: str
    table: str  # as the config names it
    videos: str
    notes: list[str]  # what could not be told from the folder


def init(folder: str | Path = ".") -> InitResult:
    """Write config.yaml into a folder, naming the table and the videos in it or one level down.

    Raises InputError if that file exists.
    """
    folder = Path(folder).expanduser()
    if not folder.is_dir():
        raise InputError(f"{folder} is no folder. Name the one that holds your questions and videos.")
    files = [file for pattern in ("[!.]*", "[!.]*/*") for file in sorted(folder.glob(pattern))]
    files.sort(key=lambda file: file.stem.lower() != "questions")
    tables = {file: names for file in files if file.is_file() and (names := _video_names(file))}
    table, names = next(iter(tables.items()), (folder / "questions.csv", []))
    places = [table.parent, folder, *filter(Path.is_dir, files)]
    videos = next(
        (place for place in places if any(VideoFolder(place).find(name)[1] for name in names)), None
    )

    notes = []
    if not tables:
        notes.append("No table with the columns video and question was found. Set data.path to yours.")
    elif not videos:
        notes.append("The table's videos were not found. Set data.videos to the folder that holds them.")
    if len(tables) > 1:
        notes.append(f"{len(tables)} tables were found. If another is the right one, set data.path.")
    named = [str(place.relative_to(folder)) for place in (table, videos or folder)]
    quoted = [json.dumps(name, ensure_ascii=False) for name in named]
    content = _CONFIG.format(table=quoted[0], videos=quoted[1]).encode(errors="replace")
    try:
        with (path := folder / "config.yaml").open("xb") as file:
            file.write(content)
    except FileExistsError:
        raise InputError(f"{path} exists, and is left as it is. Edit it, or move it away first.") from None
    return InitResult(str(path), named[0], named[1], notes)


def _video_names(file: Path) -> list[str]:
    """Those in the first rows; none unless the file is a table of questions."""
    try:
        records = list(islice(read_records(file), _ROWS))
    except InputError:
        return []
    rows = [named_cells(record, file.name)[0] for record in records if record.cells]
    names = [RowReader(row)(written_video, otherwise="") for row in rows if "question" in row]
    return list(filter(None, names))
