"""From a benchmark's download to its questions."""

import posixpath
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from harness.errors import InputError
from toolkit.data.benchmarks.benchmark import Benchmark, Entry
from toolkit.data.cells import RowReader
from toolkit.data.questions import Question
from toolkit.data.records import read_records
from toolkit.data.splits import draw_validation
from toolkit.data.videos import find_video

__all__ = ["read_benchmark"]

_MAX_NAMED = 5  # rows or videos that one message names; it counts the others


def read_benchmark(
    benchmark: Benchmark, path: Path, videos: Path | None, *, split_seed: int
) -> tuple[list[Question], list[str]]:
    """The good rows, and the problems of the others. The videos must exist but are not opened.

    `path` is the annotation file or the downloaded folder. Raises InputError if no row can be read.
    """
    path = _annotation_file(benchmark, path)
    entries, problems = _read_entries(benchmark, path)
    units = [entry.video if benchmark.split_by_video else entry.id for entry in entries.values()]
    share = benchmark.n_validation / (benchmark.n_validation + benchmark.n_held_out)
    validation = draw_validation(units, round(share * len(units)), split_seed)

    published = [Path(posixpath.normpath(path.parent / name)) for name in benchmark.video_folders]
    folders = [videos] if videos else published
    questions, missing = [], []
    for (place, entry), unit in zip(entries.items(), units, strict=True):
        files = (find_video(name, folder) for name in (entry.video, *entry.other_files) for folder in folders)
        if file := next(filter(None, files), None):
            shared = {key: value for key, value in vars(entry).items() if key != "other_files"}
            questions.append(
                Question(
                    place=place,
                    path=file,
                    split="validation" if unit in validation else "held-out",
                    split_by="video" if benchmark.split_by_video else "question",
                    **shared,
                )
            )
        else:
            missing.append(repr(entry.video))
    if missing := list(dict.fromkeys(missing)):
        n_videos = len({entry.video for entry in entries.values()})
        problems.append(
            f"{path.name}: {len(missing):,} of its {n_videos:,} videos "
            f"cannot be found in {' or '.join(map(str, folders))}: {_some(missing, ', ')}. "
            "Unpack all the archives there, or set data.videos to the folder that holds the videos."
        )
    return questions, problems


def _annotation_file(benchmark: Benchmark, path: Path) -> Path:
    if not posixpath.isdir(path):  # Path.is_dir raises where read_records would explain
        return path
    if file := next(filter(posixpath.isfile, (path / name for name in benchmark.annotations)), None):
        return file
    raise InputError(
        f"{path}: holds no {' or '.join(benchmark.annotations)}. Set data.path to the annotation file "
        f"of {benchmark.title}; docs/benchmarks.md says how to get it."
    )


def _read_entries(benchmark: Benchmark, path: Path) -> tuple[dict[str, Entry], list[str]]:
    """The good rows by their places, and a message for each fault with the places that have it."""
    entries: dict[str, Entry] = {}
    id_places: dict[str, str] = {}
    fault_places: dict[str, list[str]] = {}
    for position, record in enumerate(benchmark.flatten(read_records(path))):
        read = RowReader(dict(record.cells))
        entry = None if record.problem else benchmark.entry(read, position)
        faults = [record.problem] if record.problem else read.faults
        columns = Counter(column for column, _ in record.cells)
        faults += [f"{column!r} is given twice. Keep one of them." for column, n in columns.items() if n > 1]
        if entry and entry.id and (first := id_places.setdefault(entry.id, record.place)) != record.place:
            faults.append(f"the id {entry.id!r} is also at {first}. Remove one of the two rows.")
        for fault in dict.fromkeys(faults):
            fault_places.setdefault(fault, []).append(record.place)
        if entry and not faults:
            entries[record.place] = entry
    problems = [f"{_some(places, '; ')}: {fault}" for fault, places in fault_places.items()]
    if not entries:
        raise InputError(
            f"{path}: no row is a question of {benchmark.title} that can be scored. "
            f"Check data.format, and set data.path to {benchmark.annotations[0]}.",
            *problems,
        )
    return entries, problems


def _some(names: Sequence[str], separator: str) -> str:
    n_more = len(names) - _MAX_NAMED
    return separator.join(names[:_MAX_NAMED]) + (f" and {n_more:,} more" if n_more > 0 else "")
