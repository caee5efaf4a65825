"""Qwen3-VL, tiny with random weights. In fp32 the fast path must give what the library's plain call gives."""

import numpy as np
import pytest
import torch

from harness.cache import DiskStore, Store
from harness.errors import RequestRefusedError
from harness.models.executor import Request
from harness.models.local.qwen3_vl import Qwen3VL
from harness.models.weights import Weights
from tests.support.plain_calls import plain_results, record_passes, record_pictures, tokens_read_twice
from tests.support.random_qwen import (
    OTHER,
    OWN_SIZE,
    REQUESTS,
    SMALL,
    TALL,
    WIDE,
    byte_tokenizer,
    executor_of,
    noise,
    save_model,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("qwen3_vl"), byte_tokenizer())


@pytest.fixture(scope="module")
def plain(folder):
    return plain_results(folder, REQUESTS, **OWN_SIZE)


@pytest.fixture(scope="module")
def vlm(folder):
    return Qwen3VL(Weights.find("executor.model", str(folder)), "cpu", torch.float32)


@pytest.mark.parametrize(("prefix_cache_mb", "batch_size"), [(0, 16), (4, 16), (4, 2)])
def test_batched_cached_and_shared_calls_give_the_plain_logits(
    folder, plain, tmp_path, monkeypatch, prefix_cache_mb, batch_size
):
    passes, encoded = record_passes(monkeypatch), record_pictures(monkeypatch, Qwen3VL)
    executor = executor_of(
        folder, DiskStore(tmp_path, 1), prefix_cache_mb=prefix_cache_mb, batch_size=batch_size
    )
    tokens_read = tokens_read_twice(executor, REQUESTS, plain, passes, 1e-4)
    executor.close()
    assert encoded == [WIDE, TALL, SMALL, OTHER]
    assert (tokens_read[1] < tokens_read[0] / 4) == (prefix_cache_mb > 0)


def test_the_logits_depend_on_the_picture(plain):
    assert (plain[1][1][0] - plain[3][1][0]).abs().max() > 0.05


@torch.inference_mode()
def test_pictures_of_several_sizes_encode_together_as_they_do_alone(vlm):
    pictures = [vlm.prepare(picture) for picture in (WIDE, SMALL, TALL, OTHER)]
    for picture, rows in zip(pictures, vlm.encode(pictures), strict=True):
        torch.testing.assert_close(rows, vlm.encode([picture])[0], atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("size", "n_tokens"),
    [((640, 360), 20 * 11), ((100, 60), 3 * 2), ((32, 32), 1), ((1, 1), 1), ((640, 1), 20), ((2, 9000), 200)],
)
@torch.inference_mode()
def test_a_picture_is_only_rounded_to_whole_tokens(vlm, size, n_tokens):
    picture = noise(*size)
    assert np.prod(vlm.layout(picture).grid) == len(vlm.encode([vlm.prepare(picture)])[0]) == n_tokens


def test_each_frame_follows_its_time(vlm):
    text = vlm.tokenizer.decode(vlm.tokenize(Request((("<12.5 seconds>", SMALL),), "Why?", 1)).token_ids)
    assert "<12.5 seconds><|vision_start|>" + 6 * "<|image_pad|>" + "<|vision_end|>Why?" in text


def test_bf16_answers_and_an_overlong_call_is_refused(folder):
    executor = executor_of(folder, Store(), dtype="bfloat16")
    assert len(list(executor.complete(REQUESTS))) == len(REQUESTS)
    with pytest.raises(RequestRefusedError, match="does not fit"):
        executor.complete([Request((), "a" * 4096, 4)])
    executor.close()
