import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.guard import violations
from harness.seeds import SEEDS, seed_source
from harness.syntax import parse_source
from tests.support.scripted import harness


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("open('gold.json')", "touches files"),
        ("import os", "imports os"),
        ("from urllib import request", "imports urllib"),
        ("from harness.runtime import Runtime", "imports harness.runtime"),
        ("from typing import sys", "touches files"),
        ("print(ctx.question)", "logs"),
        ("hash(ctx.question)", "hashes text"),
        ("eval('1')", "by name"),
        ("ctx.video_id", "identity handle"),
        ("ctx.path", "ctx has no `path`"),
        ("ctx.tools.ocr(0)", "ctx.tools has no `ocr`"),
        ("other = ctx; other._call('x')", "internals"),
        ("().__class__", "internals"),
        (repr(list("abcdefghijklm")), "over 12 strings"),
        (repr({str(n): "A" for n in range(7)}), "over 12 strings"),
        (repr([list("abcde")] * 3), "over 12 strings"),
        (repr("x" * 4001), "over 4,000 characters"),
        ("return (", "not valid Python"),
    ],
)
def test_what_is_rejected(line, reason):
    assert any(p.startswith("line 6") and reason in p for p in violations(harness(line)))


def test_what_is_allowed():
    lines = (
        repr(list("abcdefghijkl")),
        repr("x" * 4000),
        "self._seen = 'open the video_id'",
        "import re, math",
    )
    assert violations(harness(*lines)) == []
    assert [violations(seed_source(name, 16)) for name in SEEDS] == [[]] * len(SEEDS)


def test_a_file_holds_exactly_one_harness():
    assert "0 subclasses" in violations("x = 1")[0]
    assert "2 subclasses" in violations(harness("pass") + "class Other(Mine): pass")[0]


@given(st.text())
def test_any_text_gets_a_reason_and_no_exception(text):
    assert violations(text)


def test_threads_may_parse_while_finalisers_run():
    class Litter:
        def __init__(self):
            self.cycle = self

        def __del__(self):
            time.sleep(0.0001)  # lets another thread in, in the middle of a parse

    def parse_at(depth):
        if depth:
            return parse_at(depth - 1)
        for _ in range(30):
            Litter()
            tree = parse_source("x = [(1, 2)]\n" * 300)
        return len(tree.body)

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(parse_at, (0, 10, 20))) == [300] * 3
