"""The local executor's machinery on a tiny Qwen3-VL: its pool, its kernels, its replicas and its memory.

Each test runs on the CPU, and again on a GPU where there is one.
"""

import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise
from threading import Event

import numpy as np
import pytest
import torch

from harness.cache import Store
from harness.errors import InfrastructureError, InputError, RequestRefusedError
from harness.models.executor import Request
from harness.models.local import attention, budget, executor, scheduler
from harness.models.local.attention import Extent, plan_attention
from harness.models.local.packed import PackedDecoder
from harness.models.local.pool import BLOCK, KeyValuePool, block_keys
from harness.models.local.qwen3_vl import Qwen3VL
from harness.models.local.router import Router
from harness.models.weights import choose_device, choose_devices
from harness.settings import ExecutorSettings
from tests.support.plain_calls import assert_plain_logits, plain_results, record_passes, tokens_read_twice
from tests.support.random_qwen import (
    FRAMES,
    OTHER,
    OWN_SIZE,
    REQUESTS,
    TALL,
    WIDE,
    byte_tokenizer,
    executor_of,
    save_model,
)

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
GB = 2**30
TOKEN_BYTES = 147_456  # Qwen3-VL-8B's keys and values


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda:0", marks=needs_gpu)])
def device(request):
    return request.param


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("qwen3_vl"), byte_tokenizer())


@pytest.fixture(scope="module")
def plain(folder):
    return plain_results(folder, REQUESTS, **OWN_SIZE)


@pytest.fixture
def passes(monkeypatch):
    return record_passes(monkeypatch)


@pytest.fixture
def open_executor(folder, device, monkeypatch):
    """Opens executors whose budgets have the given fields changed."""
    opened = []

    def open_executor(replicas=1, dtype="float32", **changes):
        monkeypatch.setattr(executor, "fit", lambda *args: replace(budget.fit(*args), **changes))
        opened.append(executor_of(folder, Store(), device=",".join([device] * replicas), dtype=dtype))
        opened[-1].check()
        return opened[-1]

    yield open_executor
    for one in opened:
        one.close()


def texts(replies):
    return [reply.text for reply in replies]


def test_a_reply_says_whether_the_limit_cut_it_off(open_executor, monkeypatch):
    vlms, replica = [], executor.ModelReplica
    monkeypatch.setattr(executor, "ModelReplica", lambda vlm, *rest: vlms.append(vlm) or replica(vlm, *rest))
    local, request = open_executor(), replace(REQUESTS[0], max_tokens=2)
    (vlm,) = vlms
    vlm.stop_ids = set()
    assert [reply.cut_off for reply in local.complete([request])] == [True]
    vlm.stop_ids = set(range(vlm.model.config.text_config.vocab_size))
    assert [reply.cut_off for reply in local.complete([replace(request, max_tokens=1)])] == [False]


def test_closing_does_not_wait_for_a_pass(open_executor, monkeypatch):
    local, begun, may_end, advance = open_executor(), Event(), Event(), PackedDecoder.advance
    monkeypatch.setattr(executor, "CLOSING_S", 0.01)
    monkeypatch.setattr(
        PackedDecoder, "advance", lambda *args: (begun.set(), may_end.wait(60)) and advance(*args)
    )
    with ThreadPoolExecutor() as pool:
        replies = pool.submit(lambda: list(local.complete([replace(REQUESTS[0], max_tokens=8)])))
        assert begun.wait(60)
        local.close()
        assert not replies.done()
        may_end.set()
        with pytest.raises(InfrastructureError, match="shut down"):
            replies.result()


def flash_by_definition(query, key, value, query_edges, key_edges, most_queries, most_keys, causal):
    """What flash-attn documents for `flash_attn_varlen_func`."""
    output = torch.full_like(query, torch.nan)
    for (first, stop), (start, end) in zip(pairwise(query_edges), pairwise(key_edges), strict=True):
        assert 0 <= stop - first <= most_queries and 0 <= end - start <= most_keys
        keys, values = (
            part[start:end].repeat_interleave(query.shape[1] // key.shape[1], 1) for part in (key, value)
        )
        scores = torch.einsum("qhc,khc->hqk", query[first:stop], keys) / query.shape[2] ** 0.5
        if causal:
            scores += torch.full_like(scores, -torch.inf).triu(int(end - start - (stop - first)) + 1)
        output[first:stop] = torch.einsum("hqk,khc->qhc", scores.softmax(2), values)
    return output


def test_the_way_of_a_gpu_gives_the_plain_logits(open_executor, plain, passes, monkeypatch):
    """One kernel for all sequences, features in memory, and prompts read in parts that split pictures."""
    batches, encode = [], Qwen3VL.encode
    monkeypatch.setattr(Qwen3VL, "encode", lambda self, new: batches.append(len(new)) or encode(self, new))
    monkeypatch.setattr(attention, "find_kernel", lambda *_: flash_by_definition)
    monkeypatch.setattr(scheduler, "LONGEST_READ", 150)
    first, second = tokens_read_twice(open_executor(feature_bytes=2**20), REQUESTS, plain, passes, 1e-4)
    assert second < first / 4
    assert sum(batches) == 4 > len(batches)
    list(open_executor().complete(REQUESTS))
    assert any({count == 1 for _, count, _ in one} == {True, False} for one in passes)
    assert any(logits is None for one in passes for _, _, logits in one)


@needs_gpu
@pytest.mark.parametrize(("heads", "group", "channels"), [(32, 4, 128), (9, 3, 64), (16, 1, 72)])
@pytest.mark.parametrize("queries", [(700, 33, 1, 1), (700, 2, 300, 5), (1, 1, 1, 1)])
def test_the_real_kernel_agrees_with_sdpa(heads, group, channels, queries):
    torch.manual_seed(0)
    extents = list(map(Extent, (16, 800, 2000, 2304), (700, 1100, 300, 1500), queries))
    query = torch.randn(sum(queries), heads, channels).bfloat16()
    key, value = torch.full((2, 4096, heads // group, channels), torch.nan).bfloat16()
    for extent in extents:
        for part in (key, value):
            part.narrow(0, extent.start, extent.length).normal_()

    def attend(*where):
        parts = [part.to(*where) for part in (query, key, value)]
        return plan_attention(extents, parts[0], causal=True, group=group)(*parts).float().cpu()

    torch.testing.assert_close(attend("cuda"), attend(torch.float32), atol=0.02, rtol=0)


def test_bf16_is_as_near_to_fp32_as_the_plain_call_is(open_executor, folder, device, plain, passes):
    requests = [replace(request, max_tokens=1) for request in REQUESTS]
    exact = [(text, logits[:1]) for text, logits in plain]
    rounded = plain_results(folder, requests, device, torch.bfloat16, **OWN_SIZE)
    error = max((one[1] - other[1]).abs().max() for one, other in zip(exact, rounded, strict=True))
    list(open_executor(dtype="bfloat16").complete(requests))
    assert_plain_logits(passes, exact, 2 * error)


def test_a_reply_says_what_it_cost(open_executor, plain):
    model = open_executor()
    first, second = (next(iter(model.complete([request]))).tokens for request in REQUESTS[:2])
    shared = len("_user\n<0.0 seconds>__<12.5 seconds>__") + 12 * 7 + 7 * 11
    size = shared + len("Which is first?_\n_assistant\n")
    assert first["reused_tokens"] == 0
    assert second == {"prompt_tokens": size, "reused_tokens": shared // BLOCK * BLOCK, "output_tokens": 5}


def test_a_crowded_pool_keeps_every_sequence_whole():
    """Each position holds a number that stands for its whole prefix, so a wrong copy shows."""
    rng, pool, running, reused = (
        random.Random(0),
        KeyValuePool(torch.zeros(2, 2, 40 * BLOCK, 1, 2), 24),
        [],
        0,
    )
    for _ in range(600):
        marks = np.repeat([rng.randrange(2) for _ in range(rng.randint(1, 5))], 2 * BLOCK) + 1
        content = torch.tensor([hash(tuple(marks[: n + 1].tolist())) % 2**20 for n in range(len(marks))])
        keys = block_keys(marks)
        cached = pool.cached_blocks(keys)
        start = pool.hold(len(marks), keys[:cached])
        assert running or start is not None
        if start is not None:
            pool.memory[:, :, start + cached * BLOCK : start + len(marks)] = content[
                cached * BLOCK :, None, None
            ]
            pool.remember(start, keys)
            running.append((start, content))
            reused += cached
        for start, content in running:
            assert (pool.memory.narrow(2, start, len(content)) == content[:, None, None]).all()
        if rng.random() < 0.6:
            start, content = running.pop(rng.randrange(len(running)))
            pool.release(start, len(content))
    assert reused > 600


def test_requests_take_turns_in_a_small_pool_and_one_too_large_is_refused(open_executor, plain, passes):
    model = open_executor(pool_tokens=320)
    with pytest.raises(RequestRefusedError, match=r"4 frames and 4\d\d tokens does not fit in the memory"):
        model.complete([Request(FRAMES * 2, "Why?", 1)])
    assert texts(model.complete(REQUESTS)) == [text for text, _ in plain]
    assert_plain_logits(passes, plain, 1e-4)


def fail_when(monkeypatch, short):
    """Run out of memory at the end of each pass for which `short(tokens read, pool's tokens)` holds."""
    failures, advance = [], PackedDecoder.advance

    def failing(self, reads, memory):
        logits = advance(self, reads, memory)
        if short(sum(count for _, count in reads), memory.shape[2]):
            failures.append(reads)
            raise torch.OutOfMemoryError
        return logits

    monkeypatch.setattr(PackedDecoder, "advance", failing)
    return failures


@pytest.mark.parametrize(
    "short",
    [lambda read, pool: read > 130, lambda read, pool: read < 5 and pool > 600],
    ids=["shorter reads", "a smaller pool, in mid-reply"],
)
def test_no_reply_changes_when_memory_runs_out(open_executor, plain, monkeypatch, short):
    monkeypatch.setattr(scheduler, "SHORTEST_READ", 64)
    failures = fail_when(monkeypatch, short)
    assert texts(open_executor(pool_tokens=4096).complete(REQUESTS)) == [text for text, _ in plain]
    assert failures


def test_a_pool_that_shrank_grows_for_a_longer_request(open_executor, plain, monkeypatch):
    model = open_executor(pool_tokens=4096)
    with monkeypatch.context() as patch:
        fail_when(patch, lambda read, pool: pool > 100)
        assert texts(model.complete(REQUESTS[4:])) == [plain[4][0]]
    assert texts(model.complete(REQUESTS)) == [text for text, _ in plain]


def test_memory_that_never_comes_back_is_no_fault_of_the_request(open_executor, plain, monkeypatch):
    model = open_executor()
    with monkeypatch.context() as patch:
        fail_when(patch, lambda read, pool: True)
        with pytest.raises(InfrastructureError, match="ran out of memory"):
            list(model.complete(REQUESTS[4:]))
    assert texts(model.complete(REQUESTS)) == [text for text, _ in plain]


def test_two_replicas_share_the_calls_of_many_threads(open_executor, plain, monkeypatch):
    served, advance = set(), PackedDecoder.advance
    monkeypatch.setattr(
        PackedDecoder, "advance", lambda self, *args: served.add(self) or advance(self, *args)
    )
    model = open_executor(replicas=2)
    assert texts(model.complete(REQUESTS)) == [text for text, _ in plain]
    assert len(served) == 2
    with ThreadPoolExecutor(8) as threads:
        replies = list(threads.map(lambda request: next(iter(model.complete([request]))), REQUESTS[:4] * 4))
    assert texts(replies) == [text for text, _ in plain[:4]] * 4
    assert all(reply.tokens["prompt_tokens"] - reply.tokens["reused_tokens"] <= BLOCK for reply in replies)


def test_a_closed_executor_answers_no_more(open_executor):
    model = open_executor()
    model.close()
    with pytest.raises(InfrastructureError, match="shut down"):
        list(model.complete(REQUESTS))


def test_known_frames_keep_their_replica_and_new_ones_take_the_idlest():
    router = Router(2)
    wide, other, tall = (Request((("", picture),), "", 1) for picture in (WIDE, OTHER, TALL))
    assert [router.assign(request) for request in (wide, wide, other, tall)] == [0, 0, 1, 1]
    router.finish(1, other)
    assert [router.assign(request) for request in (REQUESTS[0], REQUESTS[4])] == [0, 1]


def test_a_gpu_is_filled_unless_the_settings_say_less():
    def fit(size_gb, **settings):
        return budget.fit(
            ExecutorSettings(**settings), torch.device("cuda"), size_gb * GB, TOKEN_BYTES, 262_144
        )

    assert 47 * GB < fit(48).pool_tokens * TOKEN_BYTES + fit(48).feature_bytes <= 48 * GB
    chosen = fit(48, batch_size=3, prefix_cache_mb=144)
    assert (chosen.batch_size, chosen.cache_tokens) == (3, 1024)
    with pytest.raises(InputError, match=r"executor\.device.*room for only 0 tokens"):
        fit(0)


def test_auto_means_every_gpu_and_a_list_names_some(monkeypatch):
    assert choose_devices("cpu, cpu") == ["cpu", "cpu"]
    for names in ("cpu,cuda:99", "cpu,", "0,1", "tpu"):
        with pytest.raises(InputError, match=r"executor\.device"):
            choose_devices(names)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert (choose_devices("auto"), choose_device("auto")) == (["cuda:0", "cuda:1"], "cuda:0")
