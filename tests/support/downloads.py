"""The benchmarks' downloads in small. Video-MME's and MomentSeeker's rows are invented."""

import json

import pyarrow
import pyarrow.parquet

from tests.support.scripted import OPTIONS

MME = {
    "video_id": "042",
    "duration": "short",
    "domain": "Life Record",
    "sub_category": "Travel",
    "url": "https://example.org/watch?v=-B3-xyz_901",
    "videoID": "-B3-xyz_901",
    "question_id": "042-2",
    "task_type": "Counting Problem",
    "question": "Which colour\nflashes?",
    "options": ["A. red", "B. green", "C. blue", "D. yellow"],
    "answer": "B",
}
LVB = {
    "id": "Qz7_1",
    "video_id": "Qz7",
    "video_path": "Qz7clip.mp4",
    "subtitle_path": "Qz7_en.json",
    "question": "Which colour\nflashes?",
    "question_wo_referring_query": "Unreferring?",
    "candidates": list(OPTIONS),
    "correct_choice": 1,
    "position": [4310],
    "question_category": "S2E",
    "level": "L1-Perception",
    "duration_group": 600,
    "duration": 412.5,
}
OVO = {
    "id": 9001,
    "task": "EPM",
    "video": "Ego4D/a&b.mp4",
    "realtime": 2.2,
    "question": "Which colour\nflashes?",
    "answer": "a free text",
    "options": list(OPTIONS),
    "gt": 1,
}
MOMENT = {
    "qry_text": "When does it flash?",
    "qry_img_path": "",
    "qry_video_path": "",
    "src_video_path": "./videos/example_7.mp4",
    "task": "Action Recognition",
    "answering_time_interval": [[1.0, 2.5], [4, 5]],
}
PARQUET = "videomme/test-00000-of-00001.parquet"
DOWNLOADS = {
    "videomme": (MME, PARQUET, "data/-B3-xyz_901.mp4"),
    "longvideobench": (LVB, "lvb_val.json", "videos/Qz7clip.mp4"),
    "ovobench": (OVO, "ovo_bench_new.json", "src_videos/Ego4D/a&b.mp4"),
    "momentseeker": (MOMENT, "t2v.json", "videos/example_7.mp4"),
}


def touch(folder, *names):
    for name in set(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder / names[0]


def write(folder, name, rows):
    path = touch(folder, name)
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    else:
        path.write_text(json.dumps(rows))
    return path


def download(folder, benchmark, *changes):
    """The published layout, with a row for each change. Returns the video's path."""
    row, annotations, video = DOWNLOADS[benchmark]
    write(folder, annotations, [row | change for change in changes or [{}]])
    return touch(folder, video)
