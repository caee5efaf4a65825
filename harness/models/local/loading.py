"""Loading a model and its processor, or saying why it cannot be the executor."""

from typing import Any

import torch
import transformers

from harness.errors import InputError
from harness.models.weights import Weights

USE_A_SERVER = "serve it, with vLLM for example, and set executor.backend to openai"


def model_type_of(weights: Weights) -> str:
    """Raises InputError, before any weights are downloaded, unless the model takes pictures and text."""
    try:
        config = weights.load("AutoConfig")
    except InputError as error:
        if "trust_remote_code" not in str(error.__cause__):
            raise
        raise InputError(
            f"executor.model: {weights.name} needs code of its own, which is never run here. Use a version "
            f"made for the transformers library (its name often ends in -hf), or {USE_A_SERVER}."
        ) from error
    if type(config) not in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        raise InputError(
            f"executor.model: {weights.name} is a {config.model_type} model, which does not answer in text "
            "about pictures. Name an image-text-to-text model, such as Qwen/Qwen3-VL-8B-Instruct."
        )
    return str(config.model_type)


def load(weights: Weights, device: str, dtype: torch.dtype) -> tuple[Any, Any]:
    """The processor and the model."""
    processor = weights.load("AutoProcessor")
    if not hasattr(processor, "image_processor"):
        raise InputError(
            f"executor.model: {weights.name} has no processor for pictures. "
            "Save the model's processor beside its weights."
        )
    processor.chat_template = processor.chat_template or processor.tokenizer.chat_template
    if not processor.chat_template:
        raise InputError(
            f"executor.model: {weights.name} has no chat template, so there is no way to ask it a question. "
            "Use its instruction-tuned version, or put a chat_template.jinja beside its weights."
        )
    return processor, weights.load("AutoModelForImageTextToText", dtype=dtype).to(device).eval()
