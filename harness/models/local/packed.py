"""One pass of a language model over many sequences at once, unpadded.

The new tokens of all sequences are laid end to end. Only attention has to tell them apart, and it
reads each sequence's own keys and values. The layers are those of Llama and Qwen3, run here with
fewer trips through memory than their own `forward` makes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from harness.models.local.attention import Extent, plan_attention, rotate, to_device
from harness.models.local.features import Features, Material
from harness.models.local.vlm import VLM, Prompt


@dataclass(eq=False)
class Stream:
    """The state of one sequence."""

    prompt: Prompt
    material: Material
    start: int  # its first position in the pool
    length: int  # the tokens whose keys and values are there
    reply_ids: list[int] = field(default_factory=list)

    @property
    def unread(self) -> int:
        return len(self.prompt.token_ids) + len(self.reply_ids) - self.length


Read = tuple[Stream, int]  # a stream, and how many of its unread tokens a pass reads


class PackedDecoder:
    def __init__(self, vlm: VLM, features: Features) -> None:
        self._vlm = vlm
        self._features = features
        self._decoder = vlm.model.get_decoder()
        self._config = self._decoder.config

    def advance(self, reads: Sequence[Read], memory: Tensor) -> dict[Stream, Tensor]:
        """The logits that follow each read. No stream is changed, so a pass that fails can be made again."""
        reads = sorted(reads, key=lambda read: (read[1] == 1, read[0].start))
        extents = [Extent(stream.start, stream.length + count, count) for stream, count in reads]
        indices = to_device(torch.from_numpy(np.hstack([_indices(*read) for read in reads])), memory.device)
        token_ids, slots, positions = indices[0], indices[1], indices[2:]
        last = to_device(torch.tensor([count for _, count in reads]).cumsum(0) - 1, memory.device)

        hidden, *additions = self._rows(reads, token_ids).split(self._config.hidden_size, dim=1)
        hidden = hidden.contiguous()
        cos, sin = (part[0, :, None] for part in self._vlm.rotary(hidden, positions))
        group = self._config.num_attention_heads // self._config.num_key_value_heads
        attend = plan_attention(extents, hidden, causal=True, group=group)
        for number, (layer, (keys, values)) in enumerate(zip(self._decoder.layers, memory, strict=True)):
            query, key, value = self._project(layer.self_attn, _norm(layer.input_layernorm, hidden))
            keys.index_copy_(0, slots, rotate(key, cos, sin))
            values.index_copy_(0, slots, value)
            attended = attend(rotate(query, cos, sin), keys, values).flatten(1)
            if number == len(memory) - 1:  # from here on, only the tokens that give logits matter
                hidden, attended, *additions = (part[last] for part in (hidden, attended, *additions))
            hidden += layer.self_attn.o_proj(attended)
            hidden += _feed_forward(layer.mlp, _norm(layer.post_attention_layernorm, hidden))
            if number < len(additions):
                hidden += additions[number]
        logits = self._vlm.model.get_output_embeddings()(_norm(self._decoder.norm, hidden)).float()
        return {stream: row for (stream, _), row in zip(reads, logits, strict=True)}

    def _rows(self, reads: Sequence[Read], token_ids: Tensor) -> Tensor:
        """The tokens' rows, with the pictures' features in their places."""
        wanted, pieces, offset = {}, [], 0
        for stream, count in reads:
            for place in stream.prompt.places if not stream.reply_ids else ():
                first, stop = max(place.start, stream.length), min(place.stop, stream.length + count)
                if first < stop:
                    wanted[place.digest] = stream.material[place.digest]
                    part = slice(first - place.start, stop - place.start)
                    pieces.append((offset + first - stream.length, place.digest, part))
            offset += count
        seen = self._features.rows(wanted)
        rows: Tensor = self._vlm.model.get_input_embeddings()(token_ids)
        if seen:
            rows = torch.nn.functional.pad(rows, (0, self._vlm.row_width - rows.shape[1]))
        for row, digest, part in pieces:
            rows[row : row + part.stop - part.start] = seen[digest][part]
        return rows

    def _project(self, attention: Any, hidden: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        query, key, value = (
            projection(hidden).view(len(hidden), -1, self._config.head_dim)
            for projection in (attention.q_proj, attention.k_proj, attention.v_proj)
        )
        if hasattr(attention, "q_norm"):
            query, key = _norm(attention.q_norm, query), _norm(attention.k_norm, key)
        return query, key, value


def _indices(stream: Stream, count: int) -> Any:
    """For each token to read: its id, its position in the pool, then its place on each axis."""
    span = slice(stream.length, stream.length + count)
    token_ids = stream.reply_ids[-1:] or stream.prompt.token_ids[span]
    slots = np.arange(span.start, span.stop) + stream.start
    return np.vstack([token_ids, slots, stream.prompt.positions[:, span]])


def _norm(norm: Any, hidden: Tensor) -> Tensor:
    return torch.nn.functional.rms_norm(hidden, hidden.shape[-1:], norm.weight, norm.variance_epsilon)


def _feed_forward(mlp: Any, hidden: Tensor) -> Any:
    return mlp.down_proj(mlp.act_fn(mlp.gate_proj(hidden)).mul_(mlp.up_proj(hidden)))
