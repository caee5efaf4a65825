"""Frames through the library: shared decoding, long videos, and files that change."""

import os
import random
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from harness.cache import DiskStore, Store
from harness.errors import UndecodableError, VideoError
from harness.runtime import Runtime, Task
from harness.settings import RuntimeSettings
from harness.video import clip, decoding, file, pyav
from harness.video.clip import VideoLibrary
from tests.support.scripted import OPTIONS, ScriptedModels, colour_at, harness, write_video
from tests.support.videos import write

PIXELS = 4096


@pytest.fixture
def store(tmp_path):
    return DiskStore(tmp_path / "cache", 1)


@pytest.fixture
def passes(monkeypatch):
    """The frames of each pass over a file."""
    passes, decode = [], pyav.decode
    monkeypatch.setattr(pyav, "decode", lambda *args: passes.append(args[2]) or decode(*args))
    return passes


@pytest.fixture
def swap(tmp_path):
    """A red video, and what overwrites it with another colour, keeping its size and time."""
    path = tmp_path / "a.mp4"
    versions = {name: write_video(path, [name] * 4).read_bytes().ljust(4000, b"\0") for name in OPTIONS}

    def swap(name):
        path.write_bytes(versions[name])
        os.utime(path, (1e9, 1e9))
        return path

    swap("red")
    return swap


def colour(clip):
    return colour_at(clip.pictures([1], PIXELS)[0])


def sums(pictures):
    return np.float32([[sum(picture.jpeg)] for picture in pictures])


def test_a_frame_has_the_same_bytes_however_it_is_reached(tmp_path, store):
    path, library = write(tmp_path / "a.mp4"), VideoLibrary(store)
    truth = VideoLibrary(Store()).clip(path).pictures(range(60), PIXELS)
    calls = [random.Random(seed).choices(range(60), k=4) for seed in range(24)] * 2
    with ThreadPoolExecutor(12) as pool:
        given = list(pool.map(lambda frames: library.clip(path).pictures(frames, PIXELS), calls))
    assert given == [[truth[frame] for frame in frames] for frames in calls]


def test_those_who_wait_for_one_stretch_share_its_decoding(tmp_path, passes):
    path, pool, busy = write(tmp_path / "a.mp4"), ThreadPoolExecutor(1), threading.Event()
    decoders = decoding.Decoders(pool)
    videos = [VideoLibrary(Store()).open(path) for _ in range(3)]
    pool.submit(busy.wait)
    asked = [
        decoders.ask(video, frames, 64) for video, frames in zip(videos, [[20], [13, 20], [15]], strict=True)
    ]
    busy.set()
    assert len({future.result() for futures in asked for future in futures}) == 3
    assert passes == [[13, 15, 20]]


@pytest.mark.parametrize("keyint", [25, 1000])
def test_a_pool_is_cut_at_keyframes_and_stays_small_without_them(tmp_path, store, passes, keyint):
    path = write(tmp_path / "a.mp4", options={"x264-params": f"keyint={keyint}:scenecut=0"}, pts=range(300))
    video, batches = VideoLibrary(store).clip(path), []
    rows = video.describe(range(300), PIXELS, store, "sum", lambda new: batches.append(len(new)) or sums(new))
    assert np.array_equal(rows, sums(video.pictures(range(300), PIXELS)))
    assert max(batches) == 64
    if keyint == 25:
        assert all(frames[0] % 25 == 0 for frames in passes)
    else:
        assert list(map(len, passes)) == [256, 44]


def test_three_hours(tmp_path, store):
    path = write(tmp_path / "a.mp4", pts=range(0, 108_000, 200), size=(16, 16))
    video = VideoLibrary(store).clip(path)
    assert (video.n_frames, video.time_of(video.index_at(10_000))) == (540, 10_000)
    assert video.pool(4, 270) == list(range(0, 540, 2))
    assert len(set(video.pictures(video.uniform(4), PIXELS))) == 4


def test_the_indexes_in_memory_are_bounded_by_their_size(tmp_path, store, monkeypatch):
    monkeypatch.setattr(clip, "INDEX_BYTES", 10_000)
    library, path = VideoLibrary(store), write(tmp_path / "a.mp4")
    copies = [shutil.copyfile(path, tmp_path / f"{number}.mp4") for number in range(8)]
    first = {copy: library.open(copy) for copy in copies}
    monkeypatch.delattr(pyav, "scan")  # the others come back from the disk
    assert [library.open(copy) is first[copy] for copy in reversed(copies)] == [True] * 3 + [False] * 5
    assert [library.open(copy).index for copy in copies] == [video.index for video in first.values()]


@pytest.mark.parametrize("has_change_time", [True, False])
def test_a_replacement_of_the_same_size_and_time_is_read_anew(store, swap, monkeypatch, has_change_time):
    def without_change_time(descriptor):
        stat = os.fstat(descriptor)
        return SimpleNamespace(st_size=stat.st_size, st_mtime_ns=stat.st_mtime_ns, st_ctime_ns=0)

    if not has_change_time:
        monkeypatch.setattr(file, "os", SimpleNamespace(fstat=without_change_time, pread=os.pread))
    library = VideoLibrary(store)
    for name in ("red", "green", "red", "blue"):
        path = swap(name)
        assert colour(library.clip(path)) == colour(VideoLibrary(store).clip(path)) == name


def test_a_frame_is_not_refused_for_one_that_was_decoded_along_with_it(tmp_path, store, monkeypatch):
    opened = VideoLibrary(store).clip(write_video(tmp_path / "a.mp4", ["red"] * 4))
    decode, begun = pyav.decode, threading.Event()

    def fails_on_the_last(path, index, frames, size):
        if 3 in frames:
            begun.set()
            time.sleep(0.2)  # while the other call joins this one
            raise UndecodableError("Frame 3 cannot be decoded.")
        return decode(path, index, frames, size)

    monkeypatch.setattr(pyav, "decode", fails_on_the_last)
    with ThreadPoolExecutor(1) as pool:
        guilty = pool.submit(opened.pictures, [0, 3], PIXELS)
        begun.wait()
        assert colour_at(*opened.pictures([0], PIXELS)) == "red"
        with pytest.raises(UndecodableError, match=r"a\.mp4: Frame 3"):
            guilty.result()


def test_a_replacement_under_an_open_clip_is_not_cached_as_the_old_video(store, swap):
    library = VideoLibrary(store)
    opened = library.clip(swap("red"))
    swap("green")
    with pytest.raises(VideoError, match=r"a\.mp4: The file was replaced"):
        colour(opened)
    assert colour(library.clip(swap("red"))) == colour(opened) == "red"


@pytest.mark.parametrize("step", ["scan", "decode"])
def test_a_replacement_in_the_middle_of_a_read(store, swap, monkeypatch, step):
    path, read, later = swap("red"), getattr(pyav, step), ["green"]

    def interrupted(*args):
        if later:
            swap(later.pop())
        return read(*args)

    monkeypatch.setattr(pyav, step, interrupted)
    if step == "scan":
        assert colour(VideoLibrary(store).clip(path)) == "green"
    else:
        with pytest.raises(VideoError, match="replaced"):
            colour(VideoLibrary(store).clip(path))
    assert colour(VideoLibrary(store).clip(swap("red"))) == "red"


def test_a_file_that_is_still_being_written_is_refused(store, swap, monkeypatch):
    path, scan, later = swap("red"), pyav.scan, ["green", "blue", "yellow"]
    monkeypatch.setattr(pyav, "scan", lambda path: scan(swap(later.pop())))
    with pytest.raises(VideoError, match="keeps changing"):
        VideoLibrary(store).open(path)


def test_a_pinned_video_may_be_touched_but_not_replaced_or_removed(tmp_path, swap):
    settings, path = RuntimeSettings(cache={"dir": tmp_path / "cache"}), swap("red")
    source, task = harness("return ctx.vlm_answer([1])"), Task(path, "Which colour?", OPTIONS)
    with Runtime(settings, models=ScriptedModels().models) as runtime:
        runtime.videos.pin(path)
        opened = runtime.videos.clip(path)
        path.touch()
        assert (colour(opened), runtime.run(source, task).prediction) == ("red", "A")
        swap("green")
        with pytest.raises(VideoError, match=r"a\.mp4: The file was replaced"):
            runtime.run(source, task)
        path.unlink()
        with pytest.raises(VideoError, match=r"a\.mp4: There is no such file"):
            runtime.run(source, task)
