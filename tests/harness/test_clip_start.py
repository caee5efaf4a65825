"""A clip with a start is that part of its video, and nothing else of it."""

import random
from fractions import Fraction

import numpy as np
import pytest

from harness.cache import DiskStore, Store
from harness.errors import VideoError
from harness.runtime.memo import Memo, MemoClip
from harness.video import pyav
from harness.video.clip import VideoLibrary
from harness.video.pixels import thumbnails
from tests.support.videos import write

PIXELS = 4096


@pytest.mark.parametrize("pts", [range(60), [n * (n + 3) // 2 for n in range(25)]], ids=["even", "variable"])
def test_a_clip_is_a_slice_of_its_video(tmp_path, pts):
    path, store, memo = write(tmp_path / "a.mp4", pts=pts), DiskStore(tmp_path / "cache", 1), Memo()
    whole = VideoLibrary(Store()).clip(path).pictures(range(len(pts)), PIXELS)
    times, rows = [Fraction(stamp, 10) for stamp in pts], thumbnails(whole)
    library, rng = VideoLibrary(store), random.Random(0)
    for _ in range(60):
        start = Fraction(rng.randrange(2 * pts[-1]), 20)
        end = start + Fraction(rng.choice([1, 20, 20, 9999]), 20)  # equal lengths invite equal cache keys
        first = max(n for n, time in enumerate(times) if time <= start)
        inside = [n for n, time in enumerate(times) if n >= first and time < end]
        clip = MemoClip(library.clip(path, float(end), float(start)), memo)
        own, beyond = list(range(len(inside))), [-5, 10**6]
        assert (clip.start_s, clip.n_frames) == (float(start), len(inside))
        assert clip.duration_s == pytest.approx(min(end, library.open(path).index.duration_s) - start)
        assert [clip.time_of(n) for n in own] == [float(max(times[n] - start, 0)) for n in inside]
        assert [clip.index_at(clip.time_of(n)) for n in own] == own
        assert [clip.index_at(second) for second in beyond] == [0, own[-1]]
        expected = [*inside, inside[0], inside[-1]]
        shown = [(picture.digest, picture.jpeg) for picture in clip.pictures(own + beyond, PIXELS)]
        assert shown == [(whole[n].digest, whole[n].jpeg) for n in expected]
        assert np.array_equal(clip.describe(own + beyond, PIXELS, store, "small", thumbnails), rows[expected])
        fresh = library.clip(path, float(end), float(start))
        assert (clip.uniform(4), clip.pool(3, 5)) == (fresh.uniform(4), fresh.pool(3, 5))
        assert {*clip.uniform(4), *clip.pool(3, 5)} <= set(own)


def test_five_seconds_last_five_seconds(tmp_path):
    clip = VideoLibrary(Store()).clip(write(tmp_path / "a.mp4", pts=range(90)), 8.3, 3.3)
    assert (clip.duration_s, clip.n_frames, clip.pool(1, 99)) == (5, 50, [0, 10, 20, 30, 40])


def test_clips_of_one_video_share_decoded_frames(tmp_path, monkeypatch):
    decoded, decode = [], pyav.decode
    monkeypatch.setattr(pyav, "decode", lambda *args: decoded.extend(args[2]) or decode(*args))
    path, library = write(tmp_path / "a.mp4"), VideoLibrary(DiskStore(tmp_path / "cache", 1))
    for start_s in (1, 2):
        library.clip(path, start_s=start_s).pictures(range(20), PIXELS)
    assert sorted(decoded) == list(range(10, 40))


@pytest.mark.parametrize(("start_s", "end_s"), [(6, None), (7, 9), (2, 2), (3, 2), (-1, 2), (np.nan, 2)])
def test_a_start_outside_the_video_is_refused(tmp_path, start_s, end_s):
    with pytest.raises(VideoError, match=r"a\.mp4: The clip starts at .* lasts 6 s"):
        VideoLibrary(Store()).clip(write(tmp_path / "a.mp4"), end_s, start_s)
