"""Files that are no videos, are cut off or are too large."""

import os

import av
import numpy as np
import pytest

from harness.errors import VideoError
from harness.video import reader, scanning
from harness.video.pyav import scan
from tests.support.videos import write

FASTSTART = {"movflags": "faststart"}


@pytest.mark.parametrize(
    ("name", "limit", "most", "message"),
    [
        ("a.mp4", "MAX_FRAMES", 60, "more than 59 frames"),
        ("a.mkv", "MAX_FRAMES", 60, "more than 59 frames"),
        ("a.mp4", "MAX_PIXELS", 64 * 48, "64 x 48, and the limit is 3,071 pixels"),
    ],
)
def test_a_file_beyond_a_limit_is_refused_undecoded(tmp_path, monkeypatch, name, limit, most, message):
    path = write(tmp_path / name)
    monkeypatch.setattr(scanning, limit, most - 1)
    with monkeypatch.context() as patch, pytest.raises(VideoError, match=message):
        for module in (reader, scanning):
            patch.delattr(module, "frames_of")
        scan(path)
    monkeypatch.setattr(scanning, limit, most)
    assert len(scan(path).times_s) == 60


def test_a_huge_file_is_refused_unread(tmp_path):
    path = write(tmp_path / "a.ts")
    os.truncate(path, 101 * 10**9)  # sparse
    with pytest.raises(VideoError, match=r"101\.0 GB, and the limit is 100 GB"):
        scan(path)
    path.unlink()


@pytest.mark.parametrize(
    ("name", "muxer"), [("a.mp4", FASTSTART), ("a.mp4", {}), ("a.mkv", {}), ("a.avi", {})]
)
@pytest.mark.parametrize("kept", [0.5, 0.9])
def test_cut_off_files_are_refused(tmp_path, name, muxer, kept):
    path = write(tmp_path / name, muxer=muxer)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(VideoError, match=r"cut off|No frame"):
        scan(path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.mp4", None, "no such file"),
        ("a.mp4", "", "empty"),
        ("a.mp4", "<html>Not found</html>", "not a video"),
        ("a.txt", "FFmpeg can render text as a video.\n" * 99, "not a video"),
        ("a.mp4", "ffconcat version 1.0\nfile real.ts\n", "not a video"),
        ("a.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:6\n#EXTINF:6,\nreal.ts\n#EXT-X-ENDLIST\n", "not a video"),
    ],
    ids=["missing", "empty", "html", "text", "concat", "playlist"],
)
def test_other_files_are_refused(tmp_path, name, content, message):
    write(tmp_path / "real.ts")
    if content is not None:
        (tmp_path / name).write_text(content)
    with pytest.raises(VideoError, match=message) as error:
        scan(tmp_path / name)
    assert str(tmp_path) not in str(error.value)


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "aac"), ("a.mp3", "libmp3lame")])
@pytest.mark.parametrize("has_cover", [False, True])
def test_audio_is_refused(tmp_path, name, codec, has_cover):
    with av.open(str(tmp_path / name), "w") as container:
        audio = container.add_stream(codec, rate=44100, layout="mono")
        if has_cover:
            cover = container.add_stream("mjpeg", width=16, height=16, pix_fmt="yuvj420p")
            cover.disposition = av.stream.Disposition.attached_pic
            container.mux([*cover.encode(av.VideoFrame(16, 16, "yuvj420p")), *cover.encode()])
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 22050), np.float32), format="fltp", layout="mono")
        silence.sample_rate = 44100
        container.mux([*audio.encode(silence), *audio.encode()])
    with pytest.raises(VideoError, match="no video stream"):
        scan(tmp_path / name)
