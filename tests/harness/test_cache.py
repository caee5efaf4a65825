import os
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.cache import DiskStore
from harness.errors import InfrastructureError
from harness.models.weights import local_identity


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


KEYS = [str(number) for number in range(300)]


def values(keys):
    """Every 50th is large enough for a file of its own."""
    return [f"value of {key};".encode() * (5000 if int(key) % 50 == 0 else 10) for key in keys]


def flip(path, places):
    content = bytearray(path.read_bytes())
    for place in places(content):
        content[place] ^= 0x15
    path.write_bytes(content)


def scramble(seed):
    return lambda path: flip(path, lambda content: random.Random(seed).sample(range(len(content)), 40))


@pytest.mark.parametrize(
    ("files", "damage"),
    [
        ("*.val", scramble(0)),
        ("*.val", lambda path: os.truncate(path, 100)),
        ("*.val", Path.unlink),
        ("cache.db", lambda path: flip(path, lambda content: [content.index(b"value of 7;")])),
        ("cache.db", lambda path: os.truncate(path, path.stat().st_size // 2)),
        ("cache.db", lambda path: path.write_bytes(b"no database" * 1000)),
        *(("cache.db", scramble(seed)) for seed in range(12)),
    ],
)
def test_what_is_damaged_is_computed_again_and_then_kept(tmp_path, files, damage):
    def computed():
        store, new = DiskStore(tmp_path / "store", 1), []
        assert store.map(KEYS, str, lambda keys: new.extend(keys) or values(keys)) == values(KEYS)
        store.close()
        return new

    computed()
    for path in list(tmp_path.rglob(files)):
        damage(path)
    assert computed()
    computed()  # a database that was found damaged part of the way through has lost what came before
    assert not computed()


def test_a_database_that_breaks_while_it_is_open(tmp_path):
    stores = [DiskStore(tmp_path / "store", 1) for _ in range(2)]
    stores[0].map(KEYS, str, values)
    for path in tmp_path.rglob("cache.db*"):
        with path.open("r+b") as file:
            file.write(b"x" * path.stat().st_size)
    with ThreadPoolExecutor(8) as pool:
        found = pool.map(lambda number: stores[number % 2].map(KEYS[number::8], str, values), range(8))
        assert list(found) == [values(KEYS[number::8]) for number in range(8)]


def test_processes_that_share_a_cache_agree_on_the_first_value(tmp_path):
    program = f"""
import os, sys
from pathlib import Path
from harness.cache import DiskStore
from harness.errors import InfrastructureError
print(flush=True), input()
store = DiskStore(Path({str(tmp_path / "store")!r}), 1)
print([store.get(str(key), lambda: os.urandom(8)) for key in range(300)])
store.close()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen([sys.executable, "-c", program], **pipes) for _ in range(2)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    first, second = (process.communicate()[0] for process in processes)
    assert first == second != ""


def test_a_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InfrastructureError, match=r"cache\.dir"):
        DiskStore(tmp_path / "file" / "store", 1)


def test_other_weights_of_the_same_size_and_time_are_another_model_and_moved_ones_are_not(tmp_path):
    def identity(folder, seed):
        folder.mkdir(exist_ok=True)
        (file := folder / "model.safetensors").write_bytes(bytes(9000) + random.Random(seed).randbytes(2**20))
        os.utime(file, (1, 1))
        return local_identity(folder)

    assert identity(tmp_path / "a", 0) == identity(tmp_path / "b", 0) != identity(tmp_path / "b", 1)


def test_more_keys_than_one_query_takes_are_all_found(tmp_path):
    keys = [str(number) for number in range(501)]
    DiskStore(tmp_path, 1).map(keys, str, values)
    assert DiskStore(tmp_path, 1).map(keys, str, lambda new: [b"lost"] * len(new)) == values(keys)
