"""Fitting a replica's batch and caches to the memory of its device."""

from dataclasses import dataclass

import torch

from harness.errors import InputError
from harness.machine import usable_memory_bytes
from harness.settings import ExecutorSettings

_MB = 2**20
_CPU_CACHE_MB = 1024
_SPARE_SHARE, _SPARE_MB = 0.2, 3072  # of a GPU's free memory, for activations, the retriever and the detector
_FEATURES_SHARE = 0.15
_FEWEST_TOKENS = 4096  # about one call of 16 frames


@dataclass(frozen=True)
class MemoryBudget:
    pool_tokens: int  # keys and values, of running requests and cached prefixes together
    cache_tokens: int  # the most of them that are only cached
    feature_bytes: int
    batch_size: int
    step_tokens: int  # a pass takes no further prompt once it has this many tokens to read


def usable_bytes(device: torch.device) -> int:
    """What the replicas on a device may take together, once their weights are loaded."""
    if device.type != "cuda":
        return usable_memory_bytes() // 4
    torch.cuda.empty_cache()
    free = torch.cuda.mem_get_info(device)[0]
    return max(0, free - max(int(_SPARE_SHARE * free), _SPARE_MB * _MB))


def fit(
    settings: ExecutorSettings, device: torch.device, size_bytes: int, token_bytes: int, max_positions: int
) -> MemoryBudget:
    """`token_bytes` is the size of one token's keys and values."""
    on_gpu, cache_mb = device.type == "cuda", settings.prefix_cache_mb
    feature_bytes = int(_FEATURES_SHARE * size_bytes) if on_gpu else 0
    room = (size_bytes - feature_bytes) // token_bytes
    if room < min(_FEWEST_TOKENS, max_positions):
        raise InputError(
            f"executor.device: beside the weights of {settings.model}, {device} has room for only {room:,} "
            "tokens. Free its memory, or use a larger device or a smaller model."
        )
    batch_size = settings.batch_size or (256 if on_gpu else 16)
    if cache_mb is None:
        cache_tokens = room if on_gpu else _CPU_CACHE_MB * _MB // token_bytes
    else:
        cache_tokens = cache_mb * _MB // token_bytes
    # A CPU's memory is also the user's, so its pool is little more than the cache.
    running_tokens = batch_size * max_positions if on_gpu else max_positions // 2
    pool_tokens = min(room, max(cache_tokens + running_tokens, max_positions))
    return MemoryBudget(pool_tokens, cache_tokens, feature_bytes, batch_size, 8192 if on_gpu else 1024)
