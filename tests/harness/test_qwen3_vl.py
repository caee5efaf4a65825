"""Qwen3-VL, tiny with random weights. In fp32 the fast path must give what the library's plain call gives."""

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from tokenizers.pre_tokenizers import ByteLevel

from harness.cache import DiskStore, Store
from harness.errors import InputError, RequestRefusedError
from harness.models.executor import Request
from harness.models.local import LocalExecutor
from harness.models.qwen3_vl import Qwen3VL
from harness.models.weights import Weights
from harness.settings import ExecutorSettings
from harness.video.picture import Picture
from tests.harness.plain_calls import plain_results, record_passes, tokens_read_twice

SPECIAL = ["im_start", "im_end", "vision_start", "vision_end", "image_pad", "video_pad"]
TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{% for part in message.content %}"
    "{% if part.type == 'image' %}<|vision_start|><|image_pad|><|vision_end|>"
    "{% else %}{{ part.text }}{% endif %}{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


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


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("qwen3_vl")
    vocab = {token: number for number, token in enumerate(sorted(ByteLevel.alphabet()))}
    tokenizer = transformers.Qwen2Tokenizer(vocab=vocab, merges=[])
    tokenizer.add_special_tokens({"additional_special_tokens": [f"<|{name}|>" for name in SPECIAL]})
    ids = {name: tokenizer.convert_tokens_to_ids(f"<|{name}|>") for name in SPECIAL}
    images = transformers.Qwen2VLImageProcessor(
        patch_size=16, size={"shortest_edge": 65_536, "longest_edge": 16_777_216}
    )
    videos = transformers.Qwen3VLVideoProcessor()
    transformers.Qwen3VLProcessor(images, tokenizer, videos, chat_template=TEMPLATE).save_pretrained(folder)
    # Wide initial weights make the logits depend on positions and on every picture.
    shared = {"hidden_size": 32, "intermediate_size": 64, "initializer_range": 0.2}
    config = transformers.Qwen3VLConfig(
        text_config=shared
        | {
            "vocab_size": len(tokenizer),
            "num_hidden_layers": 3,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "head_dim": 16,
            "max_position_embeddings": 1024,
            "rope_parameters": {"rope_type": "default", "rope_theta": 1000.0, "mrope_section": [4, 2, 2]},
        },
        vision_config=shared
        | {"depth": 3, "num_heads": 2, "out_hidden_size": 32, "deepstack_visual_indexes": [0, 1]},
        image_token_id=ids["image_pad"],
        video_token_id=ids["video_pad"],
        vision_start_token_id=ids["vision_start"],
        vision_end_token_id=ids["vision_end"],
    )
    torch.manual_seed(0)
    model = transformers.Qwen3VLForConditionalGeneration(config)
    model.generation_config.eos_token_id = [ids["im_end"], tokenizer.eos_token_id]
    model.save_pretrained(folder)
    return folder


def executor_of(folder, features, **settings):
    settings = {"device": "cpu", "dtype": "float32"} | settings
    return LocalExecutor(ExecutorSettings(backend="transformers", model=str(folder), **settings), features)


@pytest.fixture(scope="module")
def plain(folder):
    processor = transformers.AutoProcessor.from_pretrained(folder)
    processor.image_processor.size.shortest_edge = 32 * 32
    model = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)
    return plain_results(processor, model, REQUESTS)


@pytest.fixture(scope="module")
def vlm(folder):
    return Qwen3VL(Weights.find("executor.model", str(folder)), "cpu", torch.float32)


@pytest.mark.parametrize(("prefix_cache_mb", "batch_size"), [(0, 16), (4, 16), (4, 2)])
def test_batched_cached_and_shared_calls_give_the_plain_logits(
    folder, plain, tmp_path, monkeypatch, prefix_cache_mb, batch_size
):
    passes, encoded, encode = record_passes(monkeypatch), [], Qwen3VL.encode
    monkeypatch.setattr(Qwen3VL, "encode", lambda self, new: encoded.extend(new) or encode(self, new))
    executor = executor_of(
        folder, DiskStore(tmp_path, 1), prefix_cache_mb=prefix_cache_mb, batch_size=batch_size
    )
    tokens_read = tokens_read_twice(executor, REQUESTS, plain, passes, 1e-4)
    executor.close()
    assert encoded == [WIDE, TALL, SMALL, OTHER]
    assert (tokens_read[1] < tokens_read[0] / 4) == (prefix_cache_mb > 0)


def test_the_logits_depend_on_the_picture(plain):
    assert (plain[1][1][0] - plain[3][1][0]).abs().max() > 0.05


@torch.inference_mode()
def test_pictures_of_several_sizes_encode_together_as_they_do_alone(vlm):
    pictures = [WIDE, SMALL, TALL, OTHER]
    for picture, rows in zip(pictures, vlm.picture_rows(pictures), strict=True):
        torch.testing.assert_close(rows, vlm.picture_rows([picture])[0], atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("size", "n_tokens"),
    [((640, 360), 20 * 11), ((100, 60), 3 * 2), ((32, 32), 1), ((1, 1), 1), ((640, 1), 20), ((2, 9000), 200)],
)
@torch.inference_mode()
def test_a_picture_is_only_rounded_to_whole_tokens(vlm, size, n_tokens):
    picture = noise(*size)
    assert len(vlm.picture_ids(picture)) == len(vlm.picture_rows([picture])[0]) == n_tokens


def test_each_frame_follows_its_time(vlm):
    text = vlm.tokenizer.decode(vlm.tokenize(Request((("<12.5 seconds>", SMALL),), "Why?", 1), []).token_ids)
    assert "<12.5 seconds><|vision_start|>" + 6 * "<|image_pad|>" + "<|vision_end|>Why?" in text


def test_bf16_answers_and_an_overlong_call_is_refused(folder):
    executor = executor_of(folder, Store(), dtype="bfloat16")
    assert len(list(executor.complete(REQUESTS))) == len(REQUESTS)
    with pytest.raises(RequestRefusedError, match="does not fit"):
        executor.complete([Request((), "a" * 1024, 4)])
    executor.close()


def test_another_architecture_is_told_to_use_a_server(tmp_path):
    transformers.LlavaConfig().save_pretrained(tmp_path)
    with pytest.raises(InputError, match=r"is a llava.*executor\.backend to openai"):
        executor_of(tmp_path, Store()).check()
