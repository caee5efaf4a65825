"""lmms-eval's side of `lmms.py`. It runs in lmms-eval's own environment, in the folder of the videos.

Usage: python lmms_peer.py MODEL DTYPE DEVICE FRAMES   (reads docs.jsonl and writes replies.json)
"""

import json
import sys
from functools import partial
from pathlib import Path
from unittest.mock import patch

import torch
from lmms_eval.api.task import ConfigurableMessagesTask
from lmms_eval.evaluator import simple_evaluate
from lmms_eval.models.chat.async_hf_model import AsyncHFModel
from lmms_eval.models.model_utils.load_video import read_video
from lmms_eval.tasks import TaskManager
from PIL import Image
from transformers import AutoModel, AutoModelForImageTextToText


def load_model(name, dtype, device):
    """Its wrapper of any Hugging Face model. (The other one, `huggingface`, raises on every task.)

    Left alone, it loads SmolVLM in bf16 and without its head, splits each frame into many pictures,
    and hands the processor empty lists of videos and sounds, which transformers 5 refuses.
    """
    load = partial(AutoModelForImageTextToText.from_pretrained, dtype=dtype)
    with patch.object(AutoModel, "from_pretrained", load):
        wrapper = AsyncHFModel(name, device=device)
    (worker,) = wrapper._workers
    assert worker.model.dtype == dtype
    worker.processor.image_processor.do_image_splitting = False
    process = type(worker.processor).__call__
    type(worker.processor).__call__ = lambda self, videos, audios, **inputs: process(self, **inputs)
    return wrapper


def messages(n_frames, doc):
    frames = read_video(doc["video"], num_frm=n_frames)
    content = []
    for label, frame in zip(doc["labels"], frames, strict=True):
        content += [{"type": "text", "text": label}, {"type": "image", "url": Image.fromarray(frame)}]
    return [{"role": "user", "content": [*content, {"type": "text", "text": doc["prompt"]}]}]


def main(name, dtype, device, n_frames):
    task = {
        "task": "uniform",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": "docs.jsonl"}, "cache_dir": "datasets"},
        "test_split": "test",
        "output_type": "generate_until",
        "doc_to_messages": lambda doc: messages(int(n_frames), doc),
        "doc_to_text": "prompt",
        "doc_to_target": "answer",
        "generation_kwargs": {"max_new_tokens": 16},
        "metric_list": [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}],
    }
    results = simple_evaluate(
        load_model(name, getattr(torch, dtype), device),
        tasks=[ConfigurableMessagesTask(config=task)],
        task_manager=TaskManager(include_defaults=False),  # indexing its own tasks would take seconds
        bootstrap_iters=0,
    )
    replies = {sample["doc"]["id"]: sample["filtered_resps"][0] for sample in results["samples"]["uniform"]}
    Path("replies.json").write_text(json.dumps(replies))


if __name__ == "__main__":
    main(*sys.argv[1:])
