import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.cache import DiskStore


def test_each_value_is_computed_once_across_threads_and_runs(tmp_path):
    computed, start = [], threading.Barrier(8)

    def compute(numbers):
        computed.extend(numbers)
        return [bytes([number]) for number in numbers]

    def fetch(offset):
        start.wait()
        return store.map([offset, offset + 1, offset], str, compute)

    for _ in range(2):
        store = DiskStore(tmp_path, 1)
        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(fetch, range(8))) == [
                [bytes([n]), bytes([n + 1]), bytes([n])] for n in range(8)
            ]
        store.close()
    assert sorted(computed) == list(range(9))


def test_a_fault_is_not_cached(tmp_path):
    store = DiskStore(tmp_path, 1)
    with pytest.raises(ZeroDivisionError):
        store.get("key", lambda: 1 / 0)
    assert store.get("key", lambda: b"value") == b"value"


def test_replies_outlast_their_bound_until_the_run_ends(tmp_path):
    store = DiskStore(tmp_path, 1 / 1024, evict_while_open=False)
    keys = [str(number) for number in range(40)]
    store.map(keys, str, lambda new: [b"x" * 100_000] * len(new))
    assert b"lost" not in store.map(keys, str, lambda new: [b"lost"] * len(new))
    store.close()
    assert sum(path.stat().st_size for path in tmp_path.rglob("*.val")) <= 2**20
