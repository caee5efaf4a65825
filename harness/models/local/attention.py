"""Attention over many sequences of different lengths, laid end to end without padding.

Tensors are [position, head, channel]. On a GPU in bf16 one kernel call serves all sequences:
flash-attn's if it is installed, else PyTorch's copy of it. Elsewhere each sequence gets an SDPA call.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate

import torch
from torch import Tensor
from torch.nn.attention.bias import causal_lower_right
from transformers.utils import is_flash_attn_2_available

Attention = Callable[[Tensor, Tensor, Tensor], Tensor]  # of queries, keys and values
Kernel = Callable[[Tensor, Tensor, Tensor, Tensor, Tensor, int, int, bool], Tensor]


@dataclass(frozen=True)
class Extent:
    """A sequence: where its keys and values lie, and how many of its last positions have a query."""

    start: int
    length: int
    queries: int


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """A copy that does not wait for the work that the GPU has queued."""
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def rotate(heads: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """The rotary embedding, in the precision of `cos` and `sin`, which are [position, 1, channel]."""
    turned = heads * cos
    (first, second), (new_first, new_second), (sin, _) = (part.chunk(2, -1) for part in (heads, turned, sin))
    new_first.addcmul_(second, sin, value=-1)
    new_second.addcmul_(first, sin)
    return turned.to(heads.dtype)


def plan_attention(extents: Sequence[Extent], like: Tensor, *, causal: bool, group: int = 1) -> Attention:
    """Attention for all layers of one pass. `group` query heads share a key head.

    The extents with several queries come first, then those with one, each kind in the order of its starts.
    """
    if (kernel := find_kernel(like.device, like.dtype)) is None:
        return lambda query, key, value: _one_by_one(extents, query, key, value, causal)
    several = [extent for extent in extents if extent.queries > 1]
    read = _batched(kernel, several, like.device, causal)
    # A lone query would leave most of the kernel's tile empty, so the heads of its group stand in as
    # further queries. That also reads each key once, not once for each head.
    lone = [Extent(extent.start, extent.length, group) for extent in extents[len(several) :]]
    if not lone:
        return read
    write = _batched(kernel, lone, like.device, causal=False)

    def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        folded = query[-len(lone) :].unflatten(1, (-1, group)).transpose(1, 2).flatten(0, 1)
        last = write(folded, key, value).unflatten(0, (-1, group)).transpose(1, 2).flatten(1, 2)
        return torch.cat([read(query[: -len(lone)], key, value), last]) if several else last

    return attend


def _batched(kernel: Kernel, extents: Sequence[Extent], device: torch.device, causal: bool) -> Attention:
    # The kernel wants keys without gaps, so each gap is a sequence that has no queries.
    key_edges = [0, *(edge for extent in extents for edge in (extent.start, extent.start + extent.length))]
    query_edges = [0, *accumulate(count for extent in extents for count in (0, extent.queries))]
    edges = to_device(torch.tensor([query_edges, key_edges], dtype=torch.int32), device).unbind()
    # Told of one query at most, the kernel would take every sequence to have one.
    most_queries = max([2, *(extent.queries for extent in extents)])
    return lambda query, key, value: kernel(
        query, key, value, edges[0], edges[1], most_queries, key_edges[-1], causal
    )


def _one_by_one(extents: Sequence[Extent], query: Tensor, key: Tensor, value: Tensor, causal: bool) -> Tensor:
    query, key, value = (part.transpose(0, 1)[None] for part in (query, key, value))
    outputs = []
    for extent, queries in zip(extents, query.split([e.queries for e in extents], dim=2), strict=True):
        keys, values = (part.narrow(2, extent.start, extent.length) for part in (key, value))
        mask = causal_lower_right(extent.queries, extent.length) if causal and extent.queries > 1 else None
        output = torch.nn.functional.scaled_dot_product_attention(
            queries, keys, values, attn_mask=mask, enable_gqa=True
        )
        outputs.append(output[0].transpose(0, 1))
    return torch.cat(outputs)


@cache
def find_kernel(device: torch.device, dtype: torch.dtype) -> Kernel | None:
    if device.type != "cuda" or dtype != torch.bfloat16 or torch.cuda.get_device_capability(device)[0] < 8:
        return None
    if is_flash_attn_2_available():
        from flash_attn import flash_attn_varlen_func

        return lambda *args: flash_attn_varlen_func(*args[:-1], causal=args[-1])
    # The operator behind `varlen_attn`, whose own way to ask for grouped heads changes between releases.
    return lambda *args: torch.ops.aten._flash_attention_forward(*args[:-1], 0.0, args[-1], False)[0]
