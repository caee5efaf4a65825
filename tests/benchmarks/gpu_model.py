"""Qwen3-VL-8B's architecture with random weights, and the arithmetic that a call costs it."""

import json

import torch
import transformers
from tokenizers import trainers
from tokenizers.pre_tokenizers import ByteLevel

from tests.support.random_qwen import SPECIAL, byte_tokenizer, save_model

# With these it has the published model's 8,767,123,696 parameters.
TEXT = {
    "vocab_size": 151_936,
    "hidden_size": 4096,
    "intermediate_size": 12_288,
    "num_hidden_layers": 36,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "max_position_embeddings": 262_144,
    "rope_parameters": {"rope_type": "default", "rope_theta": 5e6, "mrope_section": [24, 20, 20]},
}
VISION = {
    "depth": 27,
    "hidden_size": 1152,
    "intermediate_size": 4304,
    "num_heads": 16,
    "out_hidden_size": 4096,
    "num_position_embeddings": 2304,
    "deepstack_visual_indexes": [8, 16, 24],
}


def save_8b(folder, texts, device):
    """Its tokenizer is learnt from the texts, so a word is about one token, as with the published one."""
    learner = byte_tokenizer().backend_tokenizer
    learner.train_from_iterator(
        texts, trainers.BpeTrainer(initial_alphabet=ByteLevel.alphabet(), show_progress=False)
    )
    learnt = json.loads(learner.to_str())["model"]
    tokens = [token for token in learnt["vocab"] if token != "<|endoftext|>"]
    # The other ids read as words of their own, so that replies can be compared as text.
    tokens += [f"Ġ#{number}" for number in range(len(tokens), TEXT["vocab_size"] - len(SPECIAL) - 1)]
    tokenizer = transformers.Qwen2Tokenizer(
        vocab={token: number for number, token in enumerate(tokens)},
        merges=list(map(tuple, learnt["merges"])),
    )
    with torch.device(device):
        save_model(folder, tokenizer, TEXT, VISION, torch.bfloat16, stops=False)
    torch.cuda.empty_cache()


def language_flop(tokens):
    """The matrix products behind a reply, by its `tokens`. Attention counts only what the causal mask keeps.

    Of the last layer, the part after attention counts only for tokens that give logits.
    """
    hidden, layers = TEXT["hidden_size"], TEXT["num_hidden_layers"]
    queries, keys = (
        TEXT["head_dim"] * TEXT[heads] for heads in ("num_attention_heads", "num_key_value_heads")
    )
    before, after = hidden * (queries + 2 * keys), hidden * (queries + 3 * TEXT["intermediate_size"])
    start, stop = tokens.get("reused_tokens", 0), tokens["prompt_tokens"] + tokens["output_tokens"] - 1
    return 2 * (
        (stop - start) * (layers * before + (layers - 1) * after)
        + layers * queries * (stop**2 - start**2)
        + tokens["output_tokens"] * (after + hidden * TEXT["vocab_size"])
    )


def vision_flop(width, height):
    hidden, tokens = VISION["hidden_size"], round(width / 32) * round(height / 32)
    block = hidden * (4 * hidden + 2 * VISION["intermediate_size"] + 2 * 4 * tokens)
    merger = 4 * hidden * (4 * hidden + VISION["out_hidden_size"])
    mergers = 1 + len(VISION["deepstack_visual_indexes"])
    return 2 * tokens * (4 * (2 * 3 * 16 * 16 * hidden + VISION["depth"] * block) + mergers * merger)
