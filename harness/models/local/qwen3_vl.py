"""The Qwen3-VL architecture: pictures keep their shape, and positions have three axes (M-RoPE).

Besides its embedding, an image token has DeepStack features, which are added to the states of the
first layers of the language model. They follow the embedding in the token's row.
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import linear
from transformers import vision_utils
from transformers.image_utils import SizeDict
from transformers.models.qwen2_vl.image_processing_qwen2_vl import smart_resize

from harness.models.local.attention import Extent, plan_attention, rotate, to_device
from harness.models.local.vlm import VLM, ImageSpan, ImageTokens, Integers
from harness.models.weights import Weights
from harness.video.picture import Picture

_MAX_ASPECT = 200  # the processor raises an error beyond it
# The published processor scales pictures up to 65,536 pixels, which would overrun a smaller budget.
_MIN_PIXELS = 1


class Qwen3VL(VLM):
    def __init__(self, weights: Weights, device: str, dtype: torch.dtype) -> None:
        super().__init__(weights, device, dtype)
        self._images = self.processor.image_processor
        self._token_side: int = self._images.patch_size * self._images.merge_size
        self._limits = SizeDict(shortest_edge=_MIN_PIXELS, longest_edge=self._images.size["longest_edge"])
        self._visual = self.model.model.visual

    @cached_property
    def row_width(self) -> int:
        vision = self.model.config.vision_config
        return int(vision.out_hidden_size * (1 + len(vision.deepstack_visual_indexes)))

    def prepare(self, picture: Picture) -> Tensor:
        """Still in bytes, an eighth of what the encoder reads: the device scales and cuts them."""
        image = picture.image().convert("RGB")
        image = image.resize(self._size(image.size), Image.Resampling.BICUBIC)
        pixels = torch.from_numpy(np.array(image)).permute(2, 0, 1)[None]
        resized: Tensor = self._images.resize(pixels, self._limits, self._images.resample, self._token_side)
        return resized[0]

    def encode(self, prepared: Sequence[Tensor]) -> Sequence[Tensor]:
        """The library's encoder, but with one attention call for all pictures and no wait for the device."""
        visual = self._visual
        images = [to_device(pixels, self.device) for pixels in prepared]
        inputs = self._images(
            images, do_resize=False, input_data_format="channels_first", disable_grouping=False
        )
        grids = [(down, across) for _, down, across in inputs["image_grid_thw"].tolist()]
        tables = {grid: self._tables(*grid) for grid in set(grids)}
        places, cos, sin = (torch.cat(parts) for parts in zip(*(tables[grid] for grid in grids), strict=True))
        # The patches do not overlap, so the convolution is a matrix product, which is much faster.
        patches = visual.patch_embed.proj
        hidden = (
            linear(inputs["pixel_values"].to(self.dtype), patches.weight.flatten(1), patches.bias) + places
        )
        sizes = [down * across for down, across in grids]
        extents = [
            Extent(stop - size, size, size) for size, stop in zip(sizes, accumulate(sizes), strict=True)
        ]
        attend = plan_attention(extents, hidden, causal=False)
        mergers = dict(zip(visual.deepstack_visual_indexes, visual.deepstack_merger_list, strict=True))
        deepstack = []
        for number, block in enumerate(visual.blocks):
            heads = block.attn.qkv(block.norm1(hidden)).view(len(hidden), 3 * block.attn.num_heads, -1)
            query, key = rotate(heads[:, : 2 * block.attn.num_heads], cos, sin).chunk(2, dim=1)
            hidden += block.attn.proj(attend(query, key, heads[:, 2 * block.attn.num_heads :]).flatten(1))
            hidden += block.mlp(block.norm2(hidden))
            if number in mergers:
                deepstack.append(mergers[number](hidden))
        rows = torch.cat([visual.merger(hidden), *deepstack], dim=1)
        return rows.split_with_sizes([size // visual.spatial_merge_unit for size in sizes])

    def layout(self, picture: Picture) -> ImageTokens:
        width, height = self._size(_size_of(picture))
        height, width = smart_resize(height, width, self._token_side, _MIN_PIXELS, self._limits.longest_edge)
        return ImageTokens((), (height // self._token_side, width // self._token_side), ())

    def positions(self, n_tokens: int, places: Sequence[ImageSpan]) -> Integers:
        """Text counts on all axes. A picture stands still in time, and takes up its longer side."""
        positions, done, count = np.empty((3, n_tokens), np.int64), 0, 0
        for place in places:
            positions[:, done : place.start] = count + np.arange(place.start - done)
            count += place.start - done
            positions[:, place.start : place.stop] = count + np.indices((1, *place.grid)).reshape(3, -1)
            done, count = place.stop, count + max(place.grid)
        positions[:, done:] = count + np.arange(n_tokens - done)
        return positions

    def rotary(self, like: Tensor, positions: Tensor) -> Sequence[Tensor]:
        return tuple(self.model.get_decoder().rotary_emb(like, positions[:, None]))

    def _tables(self, down: int, across: int) -> tuple[Any, ...]:
        """For each patch of a grid: its learnt embedding, and its rotary cosines and sines."""
        visual = self._visual
        grid, merge = torch.tensor([[1, down, across]]), visual.spatial_merge_size
        corners, shares = vision_utils.get_vision_interpolation_indices_and_weights(
            grid,
            visual.num_grid_per_side,
            visual.interpolation_mode,
            visual.interpolation_align_corners,
            merge,
        )
        places = vision_utils.get_vision_position_ids(grid, merge)
        corners, shares, places = (to_device(part, self.device) for part in (corners, shares, places))
        embeddings = (visual.pos_embed(corners) * shares[:, :, None]).sum(1).to(self.dtype)
        return embeddings, *(part[:, None] for part in visual.rotary_emb(embeddings, places))

    def _size(self, size: tuple[int, int]) -> tuple[int, int]:
        """The picture's own size, unless it is a sliver that the processor would refuse or squash."""
        width, height = (max(side, self._token_side) for side in size)
        return min(width, _MAX_ASPECT * height), min(height, _MAX_ASPECT * width)


@lru_cache(512)
def _size_of(picture: Picture) -> tuple[int, int]:
    return picture.image().size
