"""Running many prompts through a language model at once, unpadded, with shared prefixes computed once.

The new tokens of all sequences are laid end to end in one row. Only attention has to tell them
apart, and it reads each sequence's own keys and values.
"""

import hashlib
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.attention.bias import causal_lower_right
from transformers import AttentionInterface

from harness.models.vlm import VLM

ATTENTION = "vh_packed"
BLOCK = 16  # tokens; prefixes are shared in whole blocks


@dataclass
class Stream:
    """The state of one sequence."""

    memory: torch.Tensor  # [layer, key or value, head, position, channel]
    positions: torch.Tensor  # [axis, token], for all tokens that it may ever read
    pending: torch.Tensor  # rows of the tokens that the next pass reads
    length: int = 0  # positions of `memory` that are filled


def block_keys(marks: Sequence[object]) -> list[bytes]:
    """A key for each whole block that depends on it and on all before it.

    A mark identifies a token's embedding. The last token is left out: it is needed for its logits.
    """
    keys, running = [], hashlib.sha256()
    for stop in range(BLOCK, len(marks), BLOCK):
        running.update(repr(marks[stop - BLOCK : stop]).encode())
        keys.append(running.digest())
    return keys


class PackedDecoder:
    """A causal language model and a bounded cache of prefixes."""

    def __init__(self, vlm: VLM, cache_mb: int) -> None:
        decoder = vlm.model.get_decoder()
        decoder.set_attn_implementation(ATTENTION)
        self._decoder = decoder
        self._vlm = vlm
        shape = self._shape(BLOCK)
        count = cache_mb * 2**20 // (shape.numel() * decoder.dtype.itemsize)
        # One allocation for all blocks: thousands of small ones would fragment the heap.
        self._blocks = torch.empty(count, *shape, dtype=decoder.dtype, device=decoder.device)
        self._slots: OrderedDict[bytes, int] = OrderedDict()  # the least recently used first

    def cached_blocks(self, keys: Sequence[bytes]) -> int:
        """How many leading blocks need no computing."""
        return next((count for count, key in enumerate(keys) if key not in self._slots), len(keys))

    def start(self, rows: torch.Tensor, positions: torch.Tensor, keys: Sequence[bytes]) -> Stream:
        """A stream whose memory already holds the cached part of the prompt."""
        memory = rows.new_empty(self._shape(positions.shape[1]))
        cached = self.cached_blocks(keys)
        for key, block in zip(keys[:cached], memory.split(BLOCK, dim=3), strict=False):
            block.copy_(self._blocks[self._slots[key]])
        return Stream(memory, positions, rows[cached * BLOCK :], cached * BLOCK)

    def remember(self, stream: Stream, keys: Sequence[bytes]) -> None:
        """Keep a prompt's blocks. The last goes in first, so that prefixes are evicted from their ends."""
        blocks = list(zip(keys, stream.memory.split(BLOCK, dim=3), strict=False))[: len(self._blocks)]
        for key, block in reversed(blocks):
            if key not in self._slots:
                full = len(self._slots) == len(self._blocks)
                self._slots[key] = self._slots.popitem(last=False)[1] if full else len(self._slots)
                self._blocks[self._slots[key]] = block
            self._slots.move_to_end(key)

    def advance(self, streams: Sequence[Stream]) -> torch.Tensor:
        """Read each stream's pending tokens, and return the logits of its next one."""
        rows = torch.cat([stream.pending for stream in streams])
        positions = [stream.positions.narrow(1, stream.length, len(stream.pending)) for stream in streams]
        hidden = self._decoder(
            **self._vlm.decoder_inputs(rows, torch.cat(positions, dim=1).to(rows.device)),
            use_cache=False,
            streams=streams,
            kernel=_flash if self._vlm.uses_flash else _sdpa,
        ).last_hidden_state[0]
        for stream in streams:
            stream.length += len(stream.pending)
        last = torch.tensor([len(stream.pending) for stream in streams]).cumsum(0) - 1
        logits: torch.Tensor = self._vlm.model.get_output_embeddings()(hidden[last]).float()
        return logits

    def _shape(self, positions: int) -> torch.Size:
        config = self._decoder.config
        return torch.Size(
            [config.num_hidden_layers, 2, config.num_key_value_heads, positions, config.head_dim]
        )


def _attend(
    layer: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: None,
    *,
    scaling: float,
    streams: Sequence[Stream],
    kernel: Callable[[torch.Tensor, torch.Tensor, torch.Tensor, float], torch.Tensor],
    **_: object,
) -> tuple[torch.Tensor, None]:
    counts = [len(stream.pending) for stream in streams]
    news = torch.cat([key, value]).split(counts, dim=2)
    outputs = []
    for stream, queries, new in zip(streams, query.split(counts, dim=2), news, strict=True):
        count = queries.shape[2]
        memory = stream.memory[layer.layer_idx, :, :, : stream.length + count]
        memory[:, :, stream.length :] = new
        outputs.append(kernel(queries, memory[:1], memory[1:], scaling))
    return torch.cat(outputs, dim=2).transpose(1, 2), None


def _sdpa(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float) -> torch.Tensor:
    """Causal attention over [1, head, position, channel], where the queries are the last positions."""
    mask = causal_lower_right(query.shape[2], key.shape[2]) if query.shape[2] > 1 else None
    return torch.nn.functional.scaled_dot_product_attention(
        query, key, value, attn_mask=mask, scale=scale, enable_gqa=True
    )


def _flash(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float) -> torch.Tensor:
    """The same through flash-attn, which wants positions before heads. No test covers it: it needs a GPU."""
    from flash_attn import flash_attn_func

    by_position = (part.transpose(1, 2) for part in (query, key, value))
    output: torch.Tensor = flash_attn_func(*by_position, softmax_scale=scale, causal=True)
    return output.transpose(1, 2)


AttentionInterface.register(ATTENTION, _attend)
