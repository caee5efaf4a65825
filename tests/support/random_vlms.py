"""Architectures that have no fast path, tiny and with random weights, saved as the published models are."""

import torch
import transformers

from tests.support.random_qwen import SPECIAL, TEMPLATE, byte_tokenizer

POSITIONS = 1024
_SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "initializer_range": 0.2}
_TEXT = _SIZES | {"num_attention_heads": 2, "num_key_value_heads": 1, "max_position_embeddings": POSITIONS}
_VISION = _SIZES | {"num_attention_heads": 2, "image_size": 32, "patch_size": 8}
_PICTURE = "<|vision_start|><|image_pad|><|vision_end|>"


def _tokenizer(**named):
    tokenizer = byte_tokenizer()
    tokenizer.add_special_tokens({"additional_special_tokens": [f"<|{name}|>" for name in SPECIAL]})
    tokenizer.add_tokens(list(named.values()), special_tokens=True)
    tokenizer._set_model_specific_special_tokens(named)
    return tokenizer


def _save(folder, processor, config):
    """Only capitals and spaces have weights, so replies hold lone letters."""
    processor.save_pretrained(folder)
    torch.manual_seed(0)
    model = transformers.AutoModelForImageTextToText.from_config(config)
    spoken = processor.tokenizer.encode("ABCD ", add_special_tokens=False)
    head = model.get_output_embeddings().weight.data
    head[[token for token in range(len(head)) if token not in spoken]] *= 0.01
    model.generation_config = transformers.GenerationConfig(eos_token_id=processor.tokenizer.eos_token_id)
    model.save_pretrained(folder)
    return folder


def save_llava(folder):
    tokenizer = _tokenizer(image_token="<image>")
    images = transformers.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32)
    template = TEMPLATE.replace(_PICTURE, "<image>")
    processor = transformers.LlavaProcessor(
        images, tokenizer, 8, "default", template, num_additional_image_tokens=1
    )
    config = transformers.LlavaConfig(
        vision_config=transformers.CLIPVisionConfig(**_VISION),
        text_config=transformers.LlamaConfig(vocab_size=len(tokenizer), **_TEXT),
        image_token_index=tokenizer.image_token_id,
    )
    return _save(folder, processor, config)


def save_gemma3(folder):
    tokenizer = _tokenizer(boi_token="<start_of_image>", eoi_token="<end_of_image>", image_token="<soft>")
    images = transformers.Gemma3ImageProcessor(size={"height": 32, "width": 32})
    processor = transformers.Gemma3Processor(
        images, tokenizer, TEMPLATE.replace(_PICTURE, "<start_of_image>"), 4
    )
    config = transformers.Gemma3Config(
        text_config=_TEXT | {"vocab_size": len(tokenizer), "head_dim": 16, "tie_word_embeddings": False},
        vision_config=_VISION,
        mm_tokens_per_image=4,
        boi_token_index=tokenizer.boi_token_id,
        eoi_token_index=tokenizer.eoi_token_id,
        image_token_index=tokenizer.image_token_id,
        tie_word_embeddings=False,
    )
    return _save(folder, processor, config)


def save_qwen2_5_vl(folder):
    tokenizer = _tokenizer()
    ids = {name: tokenizer.convert_tokens_to_ids(f"<|{name}|>") for name in SPECIAL}
    images, videos = transformers.Qwen2VLImageProcessor(), transformers.Qwen2VLVideoProcessor()
    processor = transformers.Qwen2_5_VLProcessor(images, tokenizer, videos, chat_template=TEMPLATE)
    rope = {"rope_type": "default", "rope_theta": 1000.0, "mrope_section": [4, 2, 2]}
    vision = {"depth": 2, "num_heads": 2, "hidden_size": 32, "intermediate_size": 64, "out_hidden_size": 32}
    config = transformers.Qwen2_5_VLConfig(
        text_config=_TEXT | {"vocab_size": len(tokenizer), "rope_parameters": rope},
        vision_config=vision | {"fullatt_block_indexes": [1], "initializer_range": 0.2},
        image_token_id=ids["image_pad"],
        video_token_id=ids["video_pad"],
        vision_start_token_id=ids["vision_start"],
        vision_end_token_id=ids["vision_end"],
    )
    return _save(folder, processor, config)
