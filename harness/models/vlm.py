"""What the local executor needs of a vision-language architecture, and the part that all of them share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import safetensors.torch
import torch
from transformers.utils import is_flash_attn_2_available

from harness.errors import RequestRefusedError
from harness.models.executor import Request
from harness.models.weights import Weights
from harness.video.picture import Picture


@dataclass(frozen=True)
class Prompt:
    """A tokenised request."""

    token_ids: list[int]
    marks: list[int | str]  # a token's id, or the digest of the picture that it is part of
    features: Sequence[bytes]  # one entry for each picture
    positions: torch.Tensor  # [axis, token], for the prompt and the longest reply


class VLM(ABC):
    """A model and its processor, taken apart so that each picture is encoded on its own, once.

    The decoder reads one row for each token: its embedding, then whatever else the architecture
    feeds in at that token, which is zero for text.
    """

    def __init__(self, weights: Weights, device: str, dtype: torch.dtype) -> None:
        # flash-attn has no fp32 kernels.
        self.uses_flash = device.startswith("cuda") and dtype != torch.float32 and is_flash_attn_2_available()
        attention = "flash_attention_2" if self.uses_flash else "sdpa"
        self.processor = weights.load("AutoProcessor")
        model = weights.load("AutoModelForImageTextToText", dtype=dtype, attn_implementation=attention)
        self.model = model.to(device).eval()
        self.tokenizer = self.processor.tokenizer
        self.stop_ids = set(torch.tensor(self.model.generation_config.eos_token_id).flatten().tolist())
        self.image_id: int = self.model.config.image_token_id

    @property
    @abstractmethod
    def row_width(self) -> int:
        """How many numbers a row holds."""

    @abstractmethod
    def picture_rows(self, pictures: Sequence[Picture]) -> Sequence[torch.Tensor]:
        """For each picture, the rows of its image tokens."""

    @abstractmethod
    def picture_ids(self, picture: Picture) -> list[int]:
        """The tokens that take the place of the chat template's one image token."""

    @abstractmethod
    def positions(self, token_ids: Sequence[int], pictures: Sequence[Picture]) -> torch.Tensor:
        """The place of each token, as [axis, token]."""

    @abstractmethod
    def decoder_inputs(self, rows: torch.Tensor, positions: torch.Tensor) -> dict[str, object]:
        """The arguments with which the language model reads these tokens as one sequence."""

    def encode(self, pictures: Sequence[Picture]) -> list[bytes]:
        """The features of each picture, in the form that is cached."""
        all_rows = self.picture_rows(pictures)
        return [safetensors.torch.save({"features": rows.cpu().clone()}) for rows in all_rows]

    def tokenize(self, request: Request, features: Sequence[bytes]) -> Prompt:
        messages = request.messages(lambda _: {"type": "image"})
        text = self.processor.apply_chat_template(messages, add_generation_prompt=True)
        pictures = [picture for _, picture in request.shown]
        remaining = iter(pictures)
        marks: list[int | str] = []
        for token_id in self.tokenizer.encode(text, add_special_tokens=False):
            if token_id == self.image_id:
                picture = next(remaining)
                marks += [picture.digest if part == token_id else part for part in self.picture_ids(picture)]
            else:
                marks.append(token_id)
        if len(marks) + request.max_tokens > (limit := self.model.config.text_config.max_position_embeddings):
            raise RequestRefusedError(
                f"a call of {len(request.shown)} frames and {len(marks):,} tokens does not fit "
                f"in the model's {limit:,} positions"
            )
        token_ids = [self.image_id if isinstance(mark, str) else mark for mark in marks]
        positions = self.positions(token_ids, pictures)
        reply = (positions.max() + 1 + torch.arange(request.max_tokens)).expand(len(positions), -1)
        return Prompt(token_ids, marks, features, torch.cat([positions, reply], dim=1))

    def embed(self, token_ids: Sequence[int], features: Sequence[bytes] = ()) -> torch.Tensor:
        """The tokens' rows, with the pictures' features in their places."""
        ids = torch.tensor(token_ids, device=self.model.device)
        embeddings = self.model.get_input_embeddings()(ids)
        rows = torch.nn.functional.pad(embeddings, (0, self.row_width - embeddings.shape[1]))
        if features:
            seen = torch.cat([safetensors.torch.load(blob)["features"] for blob in features])
            rows[ids == self.image_id] = seen.to(rows)
        return rows
