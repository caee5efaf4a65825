"""Any image-text model of the library, through its processor and `generate`, one call at a time."""

import re
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from threading import Event
from typing import Any

import torch
from PIL import Image
from transformers import GenerationConfig

from harness.errors import InfrastructureError, InputError, RequestRefusedError, ToolkitError
from harness.models.executor import TOP_TOKENS, Reply, Request
from harness.models.local.loading import USE_A_SERVER, load
from harness.models.local.replica import thread_for
from harness.models.local.replies import reply_of, spell
from harness.models.local.vlm import CLOSED, too_long
from harness.models.weights import Weights
from harness.video.picture import Picture

_TILING = ("do_image_splitting", "crop_to_patches", "do_pan_and_scan")  # each makes many pictures of one
_TRIAL = Request((("<0.0 seconds>", Picture.of(Image.new("RGB", (224, 224), "grey"))),), "What is this?", 1)


@dataclass(frozen=True)
class Call:
    request: Request
    reply: Future[Reply] = field(default_factory=Future)


class GeneralReplica:
    """Pictures become tensors only when their call's turn has come, so waiting calls hold little memory."""

    def __init__(self, weights: Weights, device: str, dtype: torch.dtype) -> None:
        self._processor, self._model = load(weights, device, dtype)
        self._tokenizer = self._processor.tokenizer
        self._model.generation_config = _greedy(self._model.generation_config, self._tokenizer)
        self._max_positions = getattr(self._model.config.get_text_config(), "max_position_embeddings", None)
        self._options = _template_options(self._processor)
        special = [token.content for token in self._tokenizer.added_tokens_decoder.values() if token.special]
        self._special = re.compile("|".join(map(re.escape, special)) or "(?!)")
        self._thread = thread_for(self._model.device)
        self._closed = _stop_between_layers(self._model)
        self._most_tokens = 0  # of the calls that it has served
        if fault := self._trial_fault():
            raise InputError(
                f"executor.model: {weights.name} fails on a call with one picture ({fault}). "
                f"Check that its chat template shows pictures, or {USE_A_SERVER}."
            )

    def prepare(self, request: Request) -> Call:
        return Call(request)

    def submit(self, calls: Sequence[Call]) -> None:
        for call in calls:
            self._thread.submit(self._serve, call)

    def close(self) -> Future[None]:
        self._closed.set()
        return self._thread.submit(lambda: None)

    def _serve(self, call: Call) -> None:
        try:
            call.reply.set_result(self._answer(call.request))
        except Exception as error:  # whatever it is, the thread that waits for the reply must hear of it
            call.reply.set_exception(error.with_traceback(None))

    def _answer(self, request: Request) -> Reply:
        """Models turn calls down with errors of any kind. The call is at fault if the trial passes."""
        try:
            return self._generate(request)
        except ToolkitError:
            raise
        except Exception as error:
            cause = _cause(error)
        if self._trial_fault():
            raise InfrastructureError(CLOSED if self._closed.is_set() else f"The local model failed: {cause}")
        frames = len(request.shown)
        text = f"the model does not take this call of {frames} frames ({cause})"
        raise RequestRefusedError(text, f"the model does not take it; frames: {frames}")

    def _trial_fault(self) -> str | None:
        try:
            self._generate(_TRIAL)
        except Exception as error:
            return _cause(error)
        return None

    @torch.inference_mode()
    def _generate(self, request: Request) -> Reply:
        if self._closed.is_set():
            raise InfrastructureError(CLOSED)
        inputs = self._inputs(request)
        read, steps = inputs["input_ids"].shape[1], []
        size = read + request.max_tokens
        if self._max_positions and size > self._max_positions:
            raise too_long(len(request.shown), size, f"the model's {self._max_positions:,} positions")

        def record(_: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
            logprobs, token_ids = logits[0].float().log_softmax(0).topk(TOP_TOKENS)
            steps.append(dict(zip(token_ids.tolist(), logprobs.tolist(), strict=True)))
            return logits

        try:
            (output,) = self._model.generate(
                **inputs.to(self._model.device, self._model.dtype),
                max_new_tokens=request.max_tokens,
                logits_processor=[record],
            )
        except (RuntimeError, MemoryError) as error:
            if not (isinstance(error, torch.OutOfMemoryError | MemoryError) or "allocate" in str(error)):
                raise
            output = None  # so that the error lets go of the pass's tensors before the trial
        if output is None:
            raise self._out_of_memory(len(request.shown), size)
        token_ids = output[1 if self._model.config.is_encoder_decoder else read :].tolist()
        self._most_tokens = max(self._most_tokens, size)
        said = [spell(self._tokenizer, *step) for step in zip(token_ids, steps, strict=False)]
        cut_off = token_ids[-1] not in self._model.generation_config.eos_token_id
        return reply_of(self._tokenizer, token_ids, said, read, 0, cut_off=cut_off)

    def _inputs(self, request: Request) -> Any:
        # A zero-width space keeps one of this model's own tokens in a question from being read as such.
        prompt = self._special.sub(lambda token: f"{token[0][0]}\u200b{token[0][1:]}", request.prompt)
        messages = replace(request, prompt=prompt).messages(
            lambda picture: {"type": "image", "image": picture.image().convert("RGB")}
        )
        tiling = {name: False for name in _TILING if hasattr(self._processor.image_processor, name)}
        return self._processor.apply_chat_template(messages, processor_kwargs=tiling, **self._options)

    def _out_of_memory(self, n_frames: int, size: int) -> ToolkitError:
        if not self._most_tokens:
            return InputError(f"the weights leave too little memory on {self._model.device}")
        if size > self._most_tokens and not self._trial_fault():
            return too_long(n_frames, size, f"the memory of {self._model.device}")
        return InfrastructureError(
            f"The local model ran out of memory on {self._model.device}, even on a call of a size that it "
            "has served. Stop whatever else has taken that memory."
        )


def _greedy(published: GenerationConfig, tokenizer: Any) -> GenerationConfig:
    """Only the special tokens are kept: sampling, beams and penalties would change the answer."""
    stops = published.eos_token_id if isinstance(published.eos_token_id, list) else [published.eos_token_id]
    kept = ("bos_token_id", "pad_token_id", "decoder_start_token_id")
    return GenerationConfig(
        do_sample=False,
        eos_token_id=[stop for stop in dict.fromkeys([*stops, tokenizer.eos_token_id]) if stop is not None],
        **{name: getattr(published, name) for name in kept},
    )


def _template_options(processor: Any) -> dict[str, object]:
    """Thinking is turned off where the template has a switch, since it would use up the reply's tokens."""
    thinking = {"enable_thinking": False} if "enable_thinking" in str(processor.chat_template) else {}
    return {
        "add_generation_prompt": True,
        "tokenize": True,
        "return_dict": True,
        "return_tensors": "pt",
    } | thinking


def _stop_between_layers(model: torch.nn.Module) -> Event:
    """Setting the event ends a pass at its next layer. A whole pass can take minutes on a CPU."""
    closed = Event()

    def check(*_: object) -> None:
        if closed.is_set():
            raise InfrastructureError(CLOSED)

    for module in model.modules():
        for layer in module if isinstance(module, torch.nn.ModuleList) else ():
            layer.register_forward_pre_hook(check)
    return closed


def _cause(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300] or type(error).__name__
