"""From a request to the embeddings of its prompt, for models of the SmolVLM architecture."""

from collections.abc import Sequence
from dataclasses import dataclass

import safetensors.torch
import torch

from harness.errors import InputError, RequestRefusedError
from harness.models.executor import Request
from harness.models.weights import Weights
from harness.video.picture import Picture


@dataclass(frozen=True)
class Prompt:
    """A tokenised request."""

    token_ids: list[int]
    marks: list[int | str]  # a token's id, or the digest of the picture that it is part of
    features: Sequence[bytes]  # one entry for each picture


class SmolVLM:
    """The model and its processor, taken apart so that each picture is encoded on its own, once."""

    def __init__(self, weights: Weights, device: str, dtype: torch.dtype) -> None:
        if (architecture := weights.load("AutoConfig").model_type) not in ("smolvlm", "idefics3"):
            raise InputError(
                f"executor.model: the transformers back end runs SmolVLM models, and {weights.name} is a "
                f"{architecture}. Serve it, with vLLM for example, and set executor.backend to openai."
            )
        self.processor = weights.load("AutoProcessor")
        self.model = weights.load("AutoModelForImageTextToText", dtype=dtype).to(device).eval()
        self.tokenizer = self.processor.tokenizer
        self.stop_ids = set(torch.tensor(self.model.generation_config.eos_token_id).flatten().tolist())
        self._image_id = self.model.config.image_token_id
        unsplit = self.processor.replace_image_token({"rows": [[0]], "cols": [[0]]}, 0)
        self._picture_ids = self.tokenizer.encode(unsplit, add_special_tokens=False)

    def encode(self, pictures: Sequence[Picture]) -> list[bytes]:
        """The features of each picture. Splitting, which would make up to 17 of one, is off."""
        images = [[picture.image()] for picture in pictures]
        inputs = self.processor.image_processor(images, do_image_splitting=False, return_tensors="pt")
        features = self.model.get_image_features(**inputs.to(self.model.device)).pooler_output
        return [safetensors.torch.save({"features": one.cpu().clone()}) for one in features]

    def tokenize(self, request: Request, features: Sequence[bytes]) -> Prompt:
        messages = request.messages(lambda _: {"type": "image"})
        text = self.processor.apply_chat_template(messages, add_generation_prompt=True)
        digests = (picture.digest for _, picture in request.shown)
        marks: list[int | str] = []
        for token_id in self.tokenizer.encode(text, add_special_tokens=False):
            if token_id == self._image_id:
                digest = next(digests)
                marks += [digest if part == self._image_id else part for part in self._picture_ids]
            else:
                marks.append(token_id)
        if len(marks) + request.max_tokens > (limit := self.model.config.text_config.max_position_embeddings):
            raise RequestRefusedError(
                f"a call of {len(request.shown)} frames and {len(marks):,} tokens does not fit "
                f"in the model's {limit:,} positions"
            )
        return Prompt([self._image_id if isinstance(mark, str) else mark for mark in marks], marks, features)

    def embed(self, token_ids: Sequence[int], features: Sequence[bytes] = ()) -> torch.Tensor:
        """The tokens' embeddings, with the pictures' features in their places."""
        ids = torch.tensor(token_ids, device=self.model.device)
        embeddings: torch.Tensor = self.model.get_input_embeddings()(ids)
        if features:
            rows = torch.cat([safetensors.torch.load(blob)["features"] for blob in features])
            embeddings[ids == self._image_id] = rows.to(embeddings)
        return embeddings
