"""Runs are compared and resumed by the fingerprint of their data, so it must not change."""

import pytest

from harness.runtime import Runtime
from toolkit.config.loading import load_config
from toolkit.data.dataset import load_dataset, read_questions

# Written out, since an encoder's bytes change with its version.
VIDEO = b"YUV4MPEG2 W16 H16 F1:1 Ip A1:1 C420\n" + (b"FRAME\n" + bytes([128]) * 384) * 4
CHOICE = "video,question,A,B,answer,end\nv.y4m,Which café?,A. One,B. Two,Two,2.5\nv.y4m,Why?,1,2.0,A,\n"
GROUNDING = 'video,question,spans,split\nv.y4m,When?,"[1, 2.5]",val\nv.y4m,And?,"[[0, 1], [2, 3]]",test\n'


@pytest.mark.parametrize(
    ("table", "fingerprint"),
    [
        (CHOICE, "31a393df99ca72d50b1c77c11cca73ce5be3970c456d3c9d7c9bfd2bae5570c1"),
        (GROUNDING, "7248805829138b5b2fab97c9c5061c3d1687b7d5570a5cf9412f98eaaca96ec7"),
    ],
    ids=["choice", "grounding"],
)
def test_a_table_keeps_the_fingerprint_that_format_2_tracked(tmp_path, table, fingerprint):
    (tmp_path / "v.y4m").write_bytes(VIDEO)
    (tmp_path / "q.csv").write_text(table, encoding="utf-8")
    config = load_config("default", {"data.path": tmp_path / "q.csv", "cache.dir": tmp_path / "cache"})
    with Runtime(config, None) as runtime:
        assert load_dataset(*read_questions(config), runtime.videos, ()).fingerprint == fingerprint
