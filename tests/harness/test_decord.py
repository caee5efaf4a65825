"""decord gives the frames that PyAV gives, or the file is refused."""

import random
import sys

import numpy as np
import pytest

from harness.cache import DiskStore, Store
from harness.errors import InputError, VideoError
from harness.video import decord, pyav
from harness.video.clip import VideoLibrary
from tests.support.scripted import write_video
from tests.support.videos import HEVC, SHARED, copy, healthy, needs_decord, wipe, write

REFUSAL = r"Set video\.decoder to pyav"


def grey(images):
    return np.array([np.asarray(image.convert("L").reduce(2), float) for image in images])


def assert_right_frames(path):
    """Each frame, reached by seeking or by reading on, is nearer to PyAV's than to its neighbours."""
    index = decord.scan(path)
    assert index.suits_decord
    size, count = 160 * 120, min(len(index.times_s), 100)
    truth = grey(pyav.decode(path, index, range(count), size))
    for frames in (range(count), sorted(random.Random(0).sample(range(count), 8))):
        for frame, given in zip(frames, grey(decord.decode(path, index, frames, size)), strict=True):
            errors = (truth - given).std(axis=(1, 2))
            assert errors[frame] < min(8, errors.min() + 0.1), frame


READ = {
    "mp4": lambda folder: healthy(folder / "a.mp4"),
    "mkv": lambda folder: healthy(folder / "a.mkv"),
    "webm": lambda folder: write(folder / "a.webm", "libvpx-vp9", {"g": "12"}),
    "avi": lambda folder: write(folder / "a.avi", "mpeg4", {"g": "12"}),
    "odd size": lambda folder: healthy(folder / "a.mp4", size=(70, 50)),
    "variable rate": lambda folder: healthy(folder / "a.mp4", pts=[n * n for n in range(60)]),
    "late start": lambda folder: copy(healthy(folder / "a.mp4"), folder / "b.mp4", shift_s=-3),
    "turned 90": lambda folder: healthy(folder / "a.mp4", size=(128, 64), turn=(90, False)),
    "turned, odd size": lambda folder: healthy(folder / "a.mp4", size=(320, 180), turn=(90, False)),
    "turned 180": lambda folder: healthy(folder / "a.mp4", turn=(180, False)),
    "turned 270": lambda folder: healthy(folder / "a.mp4", size=(128, 64), turn=(270, False)),
}
REFUSED = {
    "ts": lambda folder: healthy(folder / "a.ts"),
    "m2ts": lambda folder: healthy(folder / "a.m2ts"),
    "cut by edit list": lambda folder: copy(healthy(folder / "a.mp4"), folder / "b.mp4", shift_s=0.5),
    "cut between keyframes": lambda folder: copy(healthy(folder / "a.mp4"), folder / "b.mp4", skip=5),
    "open gop": lambda folder: write(folder / "a.mp4"),
    "hevc": lambda folder: write(folder / "a.mp4", "libx265", HEVC),
    "mirrored": lambda folder: healthy(folder / "a.mp4", turn=(0, True)),
    "turned, with padded rows": lambda folder: healthy(folder / "a.mp4", turn=(90, False)),
    "raw stream": lambda folder: healthy(folder / "a.h264"),
}


@needs_decord
@pytest.mark.parametrize("name", READ)
def test_generated_files_give_the_right_frames(tmp_path, name):
    assert_right_frames(READ[name](tmp_path))


@needs_decord
@pytest.mark.parametrize("name", REFUSED)
def test_files_that_it_misreads_are_refused_when_opened(tmp_path, name):
    with pytest.raises(VideoError, match=REFUSAL):
        VideoLibrary(Store(), "decord").open(REFUSED[name](tmp_path))


@needs_decord
@pytest.mark.parametrize("name", SHARED)
def test_real_files_give_the_right_frames_or_are_refused(shared_data, name):
    path = shared_data / "videos" / name
    if name in ("av1_video.mkv", "h265_video.mp4"):
        with pytest.raises(VideoError, match=REFUSAL):
            decord.scan(path)
    else:
        assert_right_frames(path)


@needs_decord
def test_flat_colours_are_accepted(tmp_path):
    path = write_video(tmp_path / "a.mp4", ["grey"] * 23 + ["red"])
    assert len(decord.scan(path).times_s) == 24


@needs_decord
@pytest.mark.parametrize("make", [healthy, lambda path: write_video(path, ["grey"] * 23 + ["yellow"])])
def test_a_frame_that_is_one_off_is_noticed(tmp_path, monkeypatch, make):
    decode = decord.decode
    monkeypatch.setattr(
        decord, "decode", lambda path, index, frames, size: decode(path, index, [n - 1 for n in frames], size)
    )
    with pytest.raises(VideoError, match="another picture"):
        decord.scan(make(tmp_path / "a.mp4"))


@needs_decord
def test_damage_is_refused(tmp_path):
    path = healthy(tmp_path / "a.mp4", pts=range(120))
    wipe(path, [3.8])
    with pytest.raises(VideoError, match=REFUSAL):
        VideoLibrary(Store(), "decord").clip(path).pictures(range(36, 48), 4096)


@needs_decord
def test_each_decoder_has_its_own_cache_entries(tmp_path):
    path, store = healthy(tmp_path / "a.mp4"), DiskStore(tmp_path / "cache", 1)

    def seen(store, decoder):
        clip = VideoLibrary(store, decoder).clip(path)
        sums = clip.describe([7], 4096, store, "sum", lambda new: np.float32([sum(new[0].jpeg)]))
        return clip.pictures([7], 4096), sums.item()

    by_pyav, by_decord = seen(store, "pyav"), seen(store, "decord")
    assert by_pyav != by_decord == seen(Store(), "decord")
    VideoLibrary(store).open(stream := healthy(tmp_path / "a.ts"))
    with pytest.raises(VideoError, match=REFUSAL):
        VideoLibrary(store, "decord").open(stream)


def test_without_the_library_the_error_names_the_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "decord", None)
    with pytest.raises(InputError, match="pip install decord"):
        VideoLibrary(Store(), "decord")
