"""Which columns a table's headers name, and which headers it would be unsafe to ignore."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache

__all__ = ["HEADER_LINES", "HeaderLayout", "column_name", "is_header", "layout"]

HEADER_LINES = 50

_OWN = re.compile(r"video|question|options|answer|spans|id|category|group|split|start|end|[a-z]")
# Other names, in order of preference. Each counts only where the column's own name is absent.
_VIDEO = [
    "video_path",
    "videopath",
    "video_file",
    "video_filename",
    "file_name",
    "filename",
    "video_name",
    "videoid",
    "video_id",
    "video_idx",
    "video_uid",
    "q_uid",
]
_QUESTION = ["question_text", "query"]
_OPTIONS = ["choices", "candidates", "alternatives", "answer_choices", "answer_options", "option"]
_ANSWER = ["correct_answer", "gt_answer", "ground_truth"]
_ANSWER_TO_OPTIONS = ["correct_option", "answer_key", "answerkey", "answer_id", "correct", "label", "target"]
_POSITION = re.compile(r"(answer|correct(_answer|_option)?|gt|label)_?(idx|index)|correct_choice|gt")
_NUMBERED = re.compile(r"(a|opt|option|choice|candidate|alternative|)_?(\d\d?)")
_TIME = re.compile(r"(?:(?:clip|video|segment|time)_?)?(start|end)(?:_?time)?(?:_?(?:s|secs?|seconds))?")

# Ignoring a misnamed one of these would show hidden frames or mix the sides, with no sign of it.
_GUARDED = {"end": "end", "cutoff": "end", "realtime": "end", "split": "split", "group": "group"}
_GUARDED |= {"start": "start", "begin": "start"}
_NO_TYPOS = frozenset({"star", "stars", "stat", "state", "stats", "smart", "being"})
_ENDS_A_START = re.compile(r"(clip_)?(stop|finish|until|to|duration|length)(_(time|s|secs?|seconds))?")


@dataclass(frozen=True)
class HeaderLayout:
    """Headers are given by their index."""

    columns: Mapping[str, int]  # beside the documented ones, "position": the right option's number
    numbered: Sequence[int]  # the options, where they stand under a0, a1, ... or the like
    repeated: Sequence[int]
    lookalikes: Mapping[int, str]  # the absent column that each resembles


@lru_cache(maxsize=1024)
def column_name(header: str) -> str:
    """A header without its letter case, spacing and punctuation: " End (s)" is "end_s"."""
    return re.sub(r"[\W_]+", "_", header.casefold()).strip("_")


def is_header(cells: Iterable[str]) -> bool:
    names = set(map(column_name, cells))
    return not names.isdisjoint(["video", *_VIDEO]) and not names.isdisjoint(["question", *_QUESTION])


@lru_cache(maxsize=1024)
def layout(headers: tuple[str, ...]) -> HeaderLayout:
    # "Option A" is A, but "options" is not S.
    names = [re.sub(r"^(option|choice)(_|(?!s))(?=[a-z]$)", "", column_name(one)) for one in headers]
    columns: dict[str, int] = {}

    def adopt(column: str, aliases: Iterable[str]) -> None:
        if alias := next(filter(names.__contains__, aliases), None):
            columns.setdefault(column, names.index(alias))

    for name in filter(_OWN.fullmatch, names):
        adopt(name, [name])
    adopt("video", _VIDEO)
    adopt("question", _QUESTION)
    numbered: list[int] = []
    if "spans" not in columns:
        if columns.keys().isdisjoint(["options", "a"]):
            adopt("options", _OPTIONS)
            numbered = [] if "options" in columns else _numbered(names)
        adopt("answer", _ANSWER)
        adopt("position", filter(_POSITION.fullmatch, names))
        if "position" not in columns and (numbered or "options" in columns or "a" in columns):
            adopt("answer", _ANSWER_TO_OPTIONS)
    columns = _times(names) | columns

    used = {*columns.values(), *numbered}
    used_names = {names[index] for index in used}
    unused = [index for index in range(len(names)) if index not in used]
    resembled = {index: _resembled(headers[index], has_start="start" in columns) for index in unused}
    return HeaderLayout(
        columns,
        numbered,
        [index for index in unused if names[index] in used_names],
        {index: column for index, column in resembled.items() if column and column not in columns},
    )


def _numbered(names: Sequence[str]) -> list[int]:
    """The first run that counts from 0 or 1 without a gap."""
    runs: dict[str, dict[int, int]] = {}
    for index, name in enumerate(names):
        if match := _NUMBERED.fullmatch(name):
            runs.setdefault(match[1], {}).setdefault(int(match[2]), index)
    for run in runs.values():
        if len(run) > 1 and min(run) <= 1 and max(run) - min(run) + 1 == len(run):
            return [run[number] for number in sorted(run)]
    return []


def _times(names: Sequence[str]) -> dict[str, int]:
    """`start` and `end` under other names, unless one has two: those may mark something other than a clip."""
    found = [(match[1], index) for index, name in enumerate(names) if (match := _TIME.fullmatch(name))]
    return dict(found) if len(dict(found)) == len(found) else {}


def _resembled(header: str, *, has_start: bool) -> str:
    name = column_name(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header))
    if has_start and _ENDS_A_START.fullmatch(name):
        return "end"
    if "subtitle" in name:  # LongVideoBench's starting_timestamp_for_subtitles
        return ""
    for word in name.split("_"):
        for guarded, column in _GUARDED.items():
            is_typo = word[:1] == guarded[0] and get_close_matches(word, [guarded], cutoff=0.8)
            if word.startswith(guarded) or (is_typo and word not in _NO_TYPOS):
                return column
    return ""
