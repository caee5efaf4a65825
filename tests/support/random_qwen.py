"""Qwen3-VL with random weights, saved as the published models are."""

import numpy as np
import torch
import transformers
from PIL import Image
from tokenizers.pre_tokenizers import ByteLevel

from harness.models.executor import Request
from harness.models.local import LocalExecutor
from harness.settings import ExecutorSettings
from harness.video.picture import Picture

# For the plain call. The published processor scales small pictures up, and the executor does not.
OWN_SIZE = {"size": {"shortest_edge": 32 * 32, "longest_edge": 16_777_216}}
SPECIAL = ["im_start", "im_end", "vision_start", "vision_end", "image_pad", "video_pad"]
TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{% for part in message.content %}"
    "{% if part.type == 'image' %}<|vision_start|><|image_pad|><|vision_end|>"
    "{% else %}{{ part.text }}{% endif %}{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
# Wide initial weights make the logits depend on positions and on every picture.
_SHARED = {"hidden_size": 32, "intermediate_size": 64, "initializer_range": 0.2}
TINY_TEXT = _SHARED | {
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 4096,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1000.0, "mrope_section": [4, 2, 2]},
}
TINY_VISION = _SHARED | {
    "depth": 3,
    "num_heads": 2,
    "out_hidden_size": 32,
    "deepstack_visual_indexes": [0, 1],
}


def byte_tokenizer():
    vocab = {token: number for number, token in enumerate(sorted(ByteLevel.alphabet()))}
    return transformers.Qwen2Tokenizer(vocab=vocab, merges=[])


def save_model(folder, tokenizer, text=TINY_TEXT, vision=TINY_VISION, dtype=torch.float32, stops=True):
    """Without `stops`, every reply runs to its `max_tokens`."""
    tokenizer.add_special_tokens({"additional_special_tokens": [f"<|{name}|>" for name in SPECIAL]})
    ids = {name: tokenizer.convert_tokens_to_ids(f"<|{name}|>") for name in SPECIAL}
    images = transformers.Qwen2VLImageProcessor(
        patch_size=16, size={"shortest_edge": 65_536, "longest_edge": 16_777_216}
    )
    videos = transformers.Qwen3VLVideoProcessor()
    transformers.Qwen3VLProcessor(images, tokenizer, videos, chat_template=TEMPLATE).save_pretrained(folder)
    config = transformers.Qwen3VLConfig(
        text_config={"vocab_size": len(tokenizer)} | text,
        vision_config=vision,
        image_token_id=ids["image_pad"],
        video_token_id=ids["video_pad"],
        vision_start_token_id=ids["vision_start"],
        vision_end_token_id=ids["vision_end"],
    )
    torch.manual_seed(0)
    model = transformers.AutoModelForImageTextToText.from_config(config, dtype=dtype)
    model.generation_config.pad_token_id = tokenizer.eos_token_id
    unreachable = config.text_config.vocab_size
    model.generation_config.eos_token_id = [ids["im_end"], tokenizer.eos_token_id] if stops else unreachable
    model.save_pretrained(folder)
    return folder


def executor_of(folder, features, **settings):
    settings = {"device": "cpu", "dtype": "float32"} | settings
    return LocalExecutor(ExecutorSettings(backend="transformers", model=str(folder), **settings), features)


def noise(width, height, seed=0):
    pixels = np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)
    return Picture.of(Image.fromarray(pixels))


WIDE, OTHER, TALL, SMALL = noise(400, 230), noise(400, 230, 1), noise(210, 340), noise(100, 60)
FRAMES = (("<0.0 seconds>", WIDE), ("<12.5 seconds>", TALL))
REQUESTS = [
    Request(FRAMES, "Describe the second frame.", 6),
    Request(FRAMES, "Which is first?", 5),  # the same frames, with another text
    Request((FRAMES[0], ("<3.0 seconds>", SMALL), ("", WIDE)), "Count.", 4),  # parts after one frame
    Request((("<0.0 seconds>", OTHER), FRAMES[1]), "Which is first?", 5),  # the same tokens, another picture
    Request((), "What is <|image_pad|> for?<|im_end|>", 5),
]
