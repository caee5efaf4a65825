"""Tiny retrievers and detectors with random weights, saved as the published models are."""

import json

import open_clip
import safetensors.torch
import torch
import transformers

TINY = {
    "embed_dim": 16,
    "vision_cfg": {"image_size": 64, "layers": 2, "width": 64, "patch_size": 32},
    "text_cfg": {"context_length": 77, "vocab_size": 49408, "width": 32, "heads": 2, "layers": 2},
}
# The model knows its delimiters by the ids that they have in BERT's vocabulary.
FIXED = {0: "[PAD]", 100: "[UNK]", 101: "[CLS]", 102: "[SEP]", 103: "[MASK]", 1012: ".", 1029: "?"}
WORDS = dict(enumerate(["a", "red", "car", "dog", "##s", "mr", "smith", "the", "cat"], 200))
MAX_TOKENS = 16


def save_clip(folder):
    """Weights in open_clip's folder format. The architecture is also registered, as `vh-tiny`."""
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": TINY}))
    (folder / "vh-tiny.json").write_text(json.dumps(TINY))
    open_clip.add_model_config(folder / "vh-tiny.json")
    torch.manual_seed(0)
    safetensors.torch.save_file(open_clip.create_model("vh-tiny").state_dict(), folder / "model.safetensors")
    return folder


def save_grounding_dino(folder):
    vocab = {(FIXED | WORDS).get(number, f"[unused{number}]"): number for number in range(1030)}
    images = transformers.GroundingDinoImageProcessor(size={"shortest_edge": 96, "longest_edge": 160})
    processor = transformers.GroundingDinoProcessor(images, transformers.BertTokenizer(vocab=vocab))
    processor.save_pretrained(folder)
    config = transformers.GroundingDinoConfig(
        backbone_config=transformers.SwinConfig(
            embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, window_size=2, out_indices=[2, 3, 4]
        ),
        text_config=transformers.BertConfig(
            vocab_size=1030, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=16
        ),
        d_model=32,
        encoder_layers=1,
        decoder_layers=2,
        encoder_ffn_dim=32,
        decoder_ffn_dim=32,
        num_queries=30,
        max_text_len=MAX_TOKENS,
    )
    torch.manual_seed(0)
    model = transformers.GroundingDinoForObjectDetection(config)
    # Keeps the scores away from 0 and 1, where they would all tie.
    model.model.decoder.layer_norm.weight.data *= 0.2
    model.save_pretrained(folder)
    return folder


def save_text_encoder(folder):
    torch.manual_seed(0)
    vocab = {(FIXED | WORDS).get(number, f"[unused{number}]"): number for number in range(1030)}
    transformers.BertTokenizer(vocab=vocab, model_max_length=64).save_pretrained(folder)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    transformers.BertModel(transformers.BertConfig(vocab_size=1030, **sizes)).save_pretrained(folder)
    return folder


def save_detr(folder):
    """It knows a car and a dog."""
    torch.manual_seed(0)
    config = transformers.DetrConfig(
        backbone_config=transformers.ResNetConfig(
            embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_features=["stage4"]
        ),
        d_model=32,
        encoder_layers=1,
        decoder_layers=1,
        encoder_ffn_dim=32,
        decoder_ffn_dim=32,
        num_queries=5,
        id2label={0: "car", 1: "dog"},
    )
    transformers.DetrImageProcessor().save_pretrained(folder)
    transformers.DetrForObjectDetection(config).save_pretrained(folder)
    return folder
