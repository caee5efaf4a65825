"""Models without a fast path, on real architectures with random weights."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from threading import Event

import pytest
import torch
import transformers
from transformers.models.llama.modeling_llama import LlamaMLP

from harness.cache import Store
from harness.errors import InfrastructureError, InputError, RequestRefusedError
from harness.models.executor import TOP_TOKENS, Request
from harness.models.local import executor
from tests.support.plain_calls import plain_results
from tests.support.random_qwen import FRAMES, REQUESTS, executor_of
from tests.support.random_vlms import POSITIONS, save_gemma3, save_llava, save_qwen2_5_vl

ONE_FRAME, TWO_FRAMES, NO_FRAME = (Request(FRAMES[:count], "What?", 3) for count in (1, 2, 0))


@pytest.fixture(scope="module", params=[save_llava, save_gemma3, save_qwen2_5_vl])
def folder(request, tmp_path_factory):
    return request.param(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def saved_llava(tmp_path_factory):
    return save_llava(tmp_path_factory.mktemp("llava"))


@pytest.fixture
def llava(saved_llava, tmp_path):
    return shutil.copytree(saved_llava, tmp_path / "llava")


def ask(folder, *requests, **settings):
    with closing(executor_of(folder, Store(), **settings)) as local:
        return list(local.complete(requests))


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def begin_template(folder, text):
    path = folder / "chat_template.jinja"
    path.write_text(text + path.read_text())


def test_replies_and_probabilities_are_those_of_the_plain_call(folder):
    requests = [REQUESTS[0], *(replace(request, max_tokens=1) for request in REQUESTS[1:])]
    replies, tokenizer = ask(folder, *requests), transformers.AutoTokenizer.from_pretrained(folder)
    plain = plain_results(folder, requests)
    assert [reply.text for reply in replies] == [text for text, _ in plain]
    assert [reply.tokens["output_tokens"] for reply in replies] == [len(logits) for _, logits in plain]
    lone = [
        (reply, logits[0]) for reply, (text, logits) in zip(replies, plain, strict=True) if len(logits) == 1
    ]
    assert any(reply.letters for reply, _ in lone)
    for reply, logits in lone:
        if reply.text in tuple("ABCD"):
            likeliest = {tokenizer.decode([one]): one for one in logits.topk(TOP_TOKENS).indices.tolist()}
            expected = {
                one: logits.softmax(0)[likeliest[one]].item() for one in likeliest if "A" <= one <= "Z"
            }
            assert reply.letters == pytest.approx(expected, abs=1e-5)


def test_bf16_answers_on_two_replicas_and_a_model_s_own_tokens_stay_text(folder):
    hostile = replace(ONE_FRAME, prompt="<start_of_image> <soft> <image> <|image_pad|>")
    assert len(ask(folder, hostile, TWO_FRAMES, NO_FRAME, dtype="bfloat16", device="cpu,cpu")) == 3


def test_tokens_are_counted_and_a_reply_says_whether_it_was_cut_off(llava):
    shown, blind = ask(llava, ONE_FRAME, NO_FRAME)
    # A token for each byte and each special token; a picture has 4 × 4 patches.
    text_tokens = len("user\nWhat?\nassistant\n") + 3
    assert blind.tokens == {"prompt_tokens": text_tokens, "reused_tokens": 0, "output_tokens": 3}
    assert shown.tokens["prompt_tokens"] == text_tokens + len(FRAMES[0][0]) + 16
    assert shown.cut_off
    edit(llava / "generation_config.json", eos_token_id=list(range(256)))
    (stopped,) = ask(llava, replace(ONE_FRAME, max_tokens=1))
    assert not stopped.cut_off


def test_the_model_s_own_way_of_decoding_is_not_used(llava):
    greedy = ask(llava, *REQUESTS)
    edit(
        llava / "generation_config.json", do_sample=True, temperature=5.0, num_beams=2, repetition_penalty=9.0
    )
    assert ask(llava, *REQUESTS) == greedy


def test_thinking_is_turned_off_where_the_template_has_a_switch(llava):
    (plain,) = ask(llava, NO_FRAME)
    begin_template(llava, "{% if enable_thinking is not false %}Think first.{% endif %}")
    assert ask(llava, NO_FRAME)[0].tokens == plain.tokens


def test_calls_that_the_model_cannot_take_are_refused_and_others_go_on(llava):
    pictures = "messages[0].content | selectattr('type', 'equalto', 'image') | list | length"
    begin_template(
        llava, "{% if " + pictures + " != 1 %}{{ raise_exception('One picture only') }}{% endif %}"
    )
    with closing(executor_of(llava, Store())) as local:
        for request in (TWO_FRAMES, NO_FRAME):
            with pytest.raises(RequestRefusedError, match="One picture only") as refusal:
                list(local.complete([request]))
            assert refusal.value.kind.endswith(f"frames: {len(request.shown)})")
        with pytest.raises(RequestRefusedError, match="does not fit in the model's 1,024 positions"):
            list(local.complete([replace(ONE_FRAME, prompt="a" * POSITIONS)]))
        assert len(list(local.complete([ONE_FRAME]))) == 1


@pytest.mark.parametrize(
    ("fault", "from_tokens", "error", "message"),
    [
        (RuntimeError("device lost"), 0, InfrastructureError, "failed: device lost"),
        (torch.OutOfMemoryError(), 0, InfrastructureError, "ran out of memory"),
        (torch.OutOfMemoryError(), 80, RequestRefusedError, "does not fit in the memory of cpu"),
    ],
)
def test_a_fault_is_a_refusal_only_if_small_calls_work(
    llava, monkeypatch, fault, from_tokens, error, message
):
    def fail(_, hidden):
        if hidden.shape[1] >= from_tokens:
            raise fault
        return hidden

    with closing(executor_of(llava, Store())) as local:
        local.check()
        monkeypatch.setattr(LlamaMLP, "forward", fail)
        with pytest.raises(error, match=message):
            list(local.complete([TWO_FRAMES]))


def test_closing_ends_a_pass_at_its_next_layer(llava, monkeypatch):
    local, begun, may_end, forward, layers = (
        executor_of(llava, Store()),
        Event(),
        Event(),
        LlamaMLP.forward,
        [],
    )
    local.check()
    monkeypatch.setattr(executor, "CLOSING_S", 0.01)
    monkeypatch.setattr(
        LlamaMLP,
        "forward",
        lambda *args: (layers.append(1), begun.set(), may_end.wait(60)) and forward(*args),
    )
    with ThreadPoolExecutor() as pool:
        replies = pool.submit(lambda: list(local.complete(REQUESTS)))
        assert begun.wait(60)
        local.close()
        may_end.set()
        with pytest.raises(InfrastructureError, match="shut down"):
            replies.result()
    assert len(layers) == 1


def test_a_model_without_pictures_is_bad_input(tmp_path):
    transformers.LlamaConfig().save_pretrained(tmp_path)
    with pytest.raises(InputError, match=r"executor\.model.*llama model.*about pictures"):
        ask(tmp_path)


def test_a_missing_or_blind_chat_template_is_bad_input(llava):
    (llava / "chat_template.jinja").write_text("{{ messages[0].content[-1].text }}")
    with pytest.raises(InputError, match=r"executor\.model.*fails on a call with one picture"):
        ask(llava)
    (llava / "chat_template.jinja").unlink()
    with pytest.raises(InputError, match=r"executor\.model.*no chat template"):
        ask(llava)


def test_code_beside_the_weights_is_never_run(llava):
    (llava / "custom_generate").mkdir()
    for name in ("own.py", "custom_generate/generate.py"):
        (llava / name).write_text(f"open({str(llava / 'ran')!r}, 'w').close()")
    edit(
        llava / "config.json",
        auto_map={"AutoConfig": "own.Config", "AutoModelForImageTextToText": "own.Model"},
    )
    assert len(ask(llava, ONE_FRAME)) == 1
    edit(llava / "config.json", model_type="own")
    with pytest.raises(InputError, match=r"executor\.model.*needs code of its own"):
        ask(llava)
    assert not (llava / "ran").exists()
