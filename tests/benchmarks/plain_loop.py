"""The baseline: one candidate after another, one call at a time, through the processor and `generate`.

It has the paper's cache of identical calls, and pays once for each caption, embedding and detection.
Harnesses run in the toolkit's own runtime, so it also gets the cache of decoded frames for nothing.
"""

from contextlib import contextmanager

import torch

from harness.models.executor import TOP_TOKENS, Reply
from harness.models.probabilities import letter_of, letter_probabilities
from harness.models.weights import Weights, choose_device
from harness.runtime import Task
from toolkit.evaluation.context import open_context
from toolkit.progress import Progress


def precision():
    """The faster one on this processor, by name."""
    return "bfloat16" if torch.cpu._is_avx512_bf16_supported() else "float32"


def load_processor(settings):
    processor = Weights.find("executor.model", settings.model, settings.revision).load("AutoProcessor")
    if hasattr(processor.image_processor, "do_image_splitting"):
        processor.image_processor.do_image_splitting = False
    return processor


def model_inputs(processor, request):
    messages = request.messages(lambda picture: {"type": "image", "image": picture.image()})
    return processor.apply_chat_template(
        messages, add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
    )


class PlainExecutor:
    """The library's own way to ask a model."""

    identity = "plain"

    def __init__(self, processor, model):
        self._processor = processor
        self._model = model

    @classmethod
    def load(cls, settings):
        """`settings.dtype` must name a precision, so that both sides of a comparison use the same."""
        weights = Weights.find("executor.model", settings.model, settings.revision)
        model = weights.load("AutoModelForImageTextToText", dtype=getattr(torch, settings.dtype))
        return cls(load_processor(settings), model.to(choose_device(settings.device)).eval())

    def complete(self, requests):
        return map(self._ask, requests)

    def check(self):
        pass

    def close(self):
        pass

    @torch.inference_mode()
    def _ask(self, request):
        inputs = model_inputs(self._processor, request).to(self._model.device, self._model.dtype)
        output = self._model.generate(
            **inputs,
            max_new_tokens=request.max_tokens,
            do_sample=False,
            output_logits=True,
            return_dict_in_generate=True,
        )
        n_prompt = inputs["input_ids"].shape[1]
        token_ids = output.sequences[0, n_prompt:].tolist()
        text = self._processor.decode(token_ids, skip_special_tokens=True).strip()
        tokens = {"prompt_tokens": n_prompt, "output_tokens": len(token_ids)}
        return Reply(text, self._letters(token_ids, output.logits), tokens)

    def _letters(self, token_ids, all_logits):
        decode = self._processor.decode
        for token_id, logits in zip(token_ids, all_logits, strict=True):
            if letter_of(decode([token_id])):
                logprobs, ids = logits[0].float().log_softmax(0).topk(TOP_TOKENS)
                tokens = [decode([other]) for other in ids.tolist()]
                return letter_probabilities(zip(tokens, logprobs.tolist(), strict=True))
        return {}


@contextmanager
def loaded_context(config, models):
    """A workbench whose models are all in memory, so that neither side's time includes loading."""
    with open_context(config, ("validation",), (), Progress(), models) as context:
        context.runtime.services.retriever.check()
        context.runtime.services.detector.check()
        yield context


def plain_loop(context, rounds):
    """Each candidate's prediction for each validation question, by name and id."""
    return {
        proposal.name: {
            question.id: context.runtime.run(
                proposal.source, Task(question.path, question.text, question.options, question.end_s)
            ).prediction
            for question in context.dataset.side("validation")
        }
        for one in rounds
        for proposal in one.proposals
    }
