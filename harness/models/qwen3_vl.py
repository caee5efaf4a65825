"""The Qwen3-VL architecture: pictures keep their shape, and positions have three axes (M-RoPE).

Besides its embedding, an image token has DeepStack features, which are added to the states of the
first layers of the language model. They follow the embedding in the token's row.
"""

import math
from collections.abc import Sequence
from functools import cached_property

import torch
from PIL import Image
from transformers.models.qwen2_vl.image_processing_qwen2_vl import smart_resize

from harness.models.vlm import VLM
from harness.video.picture import Picture

_MAX_ASPECT = 200  # the processor raises an error beyond it
# The published processor scales pictures up to 65,536 pixels, which would overrun a smaller budget.
_MIN_PIXELS = 1


class Qwen3VL(VLM):
    @cached_property
    def row_width(self) -> int:
        vision = self.model.config.vision_config
        return int(vision.out_hidden_size * (1 + len(vision.deepstack_visual_indexes)))

    def picture_rows(self, pictures: Sequence[Picture]) -> Sequence[torch.Tensor]:
        images = [
            picture.image().resize(self._size(picture), Image.Resampling.BICUBIC) for picture in pictures
        ]
        size = {"shortest_edge": _MIN_PIXELS, "longest_edge": self._max_pixels}
        inputs = self.processor.image_processor(images, size=size, return_tensors="pt")
        output = self.model.get_image_features(**inputs.to(self.model.device))
        levels = zip(output.pooler_output, *output.deepstack_features, strict=True)
        return [torch.cat(parts, dim=1) for parts in levels]

    def picture_ids(self, picture: Picture) -> list[int]:
        count: int = math.prod(self._grid(picture)) // self.processor.image_processor.merge_size**2
        return [self.image_id] * count

    def positions(self, token_ids: Sequence[int], pictures: Sequence[Picture]) -> torch.Tensor:
        ids = torch.tensor([token_ids])
        grids = torch.tensor([self._grid(picture) for picture in pictures])
        positions: torch.Tensor = self.model.model.get_rope_index(ids, (ids == self.image_id).int(), grids)[0]
        return positions[:, 0]

    def decoder_inputs(self, rows: torch.Tensor, positions: torch.Tensor) -> dict[str, object]:
        embeddings, *deepstack = rows.split(self.model.config.text_config.hidden_size, dim=1)
        return {
            "inputs_embeds": embeddings[None].contiguous(),
            "position_ids": positions[:, None],
            # Text adds zeros, so no mask has to follow the tokens through packing and cached prefixes.
            "visual_pos_masks": torch.ones(1, len(rows), dtype=torch.bool, device=rows.device),
            "deepstack_visual_embeds": deepstack,
        }

    def _size(self, picture: Picture) -> tuple[int, int]:
        """The picture's own size, unless it is a sliver that the processor would refuse or squash."""
        width, height = (max(side, self._token_side) for side in picture.image().size)
        return min(width, _MAX_ASPECT * height), min(height, _MAX_ASPECT * width)

    def _grid(self, picture: Picture) -> tuple[int, int, int]:
        """Patches in time, down and across."""
        width, height = self._size(picture)
        height, width = smart_resize(height, width, self._token_side, _MIN_PIXELS, self._max_pixels)
        patch_side = self.processor.image_processor.patch_size
        return 1, height // patch_side, width // patch_side

    @property
    def _token_side(self) -> int:
        return int(self.processor.image_processor.patch_size * self.processor.image_processor.merge_size)

    @property
    def _max_pixels(self) -> int:
        return int(self.processor.image_processor.size["longest_edge"])
