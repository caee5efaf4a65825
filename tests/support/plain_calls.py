"""Comparing the local executor, step by step, with the library's processor and `generate`."""

import torch
from transformers import AutoModelForImageTextToText, AutoProcessor

from harness.models.local.packed import PackedDecoder


def plain_results(name, requests, device="cpu", dtype=torch.float32, **processing):
    """For each request, the text and each step's logits."""
    processor = AutoProcessor.from_pretrained(name, **processing)
    model = AutoModelForImageTextToText.from_pretrained(name, dtype=dtype).to(device)
    results = []
    for request in requests:
        messages = request.messages(lambda picture: {"type": "image", "image": picture.image()})
        inputs = processor.apply_chat_template(
            messages, add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
        )
        output = model.generate(
            **inputs.to(model.device),
            max_new_tokens=request.max_tokens,
            do_sample=False,
            output_logits=True,
            return_dict_in_generate=True,
        )
        text = processor.decode(output.sequences[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        results.append((text.strip(), torch.cat(output.logits).cpu()))
    return results


def record_passes(monkeypatch):
    """A list that gets, for each pass of the model, each stream, the tokens it read and any logits."""
    record, advance = [], PackedDecoder.advance

    def recording(self, reads, memory):
        logits = advance(self, reads, memory)
        record.append([(s, count, logits[s].cpu() if count == s.unread else None) for s, count in reads])
        return logits

    monkeypatch.setattr(PackedDecoder, "advance", recording)
    return record


def assert_plain_logits(passes, expected, tolerance):
    steps = {}
    for stream, _, row in (entry for one in passes for entry in one):
        if row is not None:
            steps.setdefault(stream, []).append(row)
    assert len(steps) == len(expected)
    for _, logits in expected:
        errors = [
            (torch.stack(rows) - logits).abs().max() for rows in steps.values() if len(rows) == len(logits)
        ]
        assert min(errors) < tolerance


def tokens_read_twice(executor, requests, plain, passes, tolerance):
    """Ask twice, asserting batches with the plain results. Returns the tokens that each time read."""
    tokens_read = []
    for _ in range(2):
        passes.clear()
        assert [reply.text for reply in executor.complete(requests)] == [text for text, _ in plain]
        assert_plain_logits(passes, plain, tolerance)
        assert max(map(len, passes)) > 1
        tokens_read.append(sum(count for one in passes for _, count, _ in one))
    return tokens_read


def record_pictures(monkeypatch, architecture):
    """A list that gets each picture that is made ready for the encoder."""
    record, prepare = [], architecture.prepare
    monkeypatch.setattr(architecture, "prepare", lambda self, new: record.append(new) or prepare(self, new))
    return record
