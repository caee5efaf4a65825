"""The local executor on one GPU beside the plain loop: Qwen3-VL-8B's architecture, random weights, bf16.

Random weights neither stop nor steer a harness, so both sides repeat the calls of a recorded search, with
their reply lengths. Both have a cache of identical calls, and get their frames as JPEG. Loading, a short
warm-up, decoding video and running harness code are not timed. It needs 18 GB of temporary disk space.

Usage: python -m tests.benchmarks.gpu   (prints nothing without a GPU)
"""

import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import torch

from harness.cache import DiskStore, Store
from harness.models.executor import CachedExecutor
from harness.models.local import LocalExecutor
from harness.models.local.features import DeviceFeatures, StoredFeatures
from harness.models.local.qwen3_vl import Qwen3VL
from harness.models.weights import Weights
from harness.settings import ExecutorSettings
from tests.benchmarks.gpu_calls import Call, picture, read_calls
from tests.benchmarks.gpu_model import language_flop, save_8b, vision_flop
from tests.benchmarks.plain_loop import PlainExecutor
from tests.benchmarks.rows import Row, show

DEVICE = "cuda:0"
_DATA_SHEET_TFLOPS = {"H100 80GB HBM3": 989, "H200": 989, "A100": 312}  # dense bf16
_FRAME = (640, 360)  # 230,400 pixels
_UNSHARED = {16: 32, 50: 8, 140: 3}  # calls of each number of frames
_PAPER_ANSWERS = 156 * 450


@dataclass(frozen=True)
class Run:
    seconds: float
    replies: dict  # by request; identical calls have one

    @property
    def tokens(self):
        return sum((Counter(reply.tokens) for reply in self.replies.values()), Counter())

    @property
    def prefill(self):
        return self.tokens["prompt_tokens"] - self.tokens["reused_tokens"]

    @property
    def tflops(self):
        """Each distinct picture counts once, however often it was encoded."""
        pictures = {one for request in self.replies for _, one in request.shown}
        flop = sum(language_flop(reply.tokens) for reply in self.replies.values())
        return (flop + sum(vision_flop(*one.image().size) for one in pictures)) / self.seconds / 1e12


class _Keeping:
    """Keeps the replies of an executor with their tokens, which the cache of identical calls drops."""

    identity = "kept"

    def __init__(self, executor):
        self._executor = executor
        self.replies = {}

    def complete(self, requests):
        replies = list(self._executor.complete(requests))
        self.replies.update(zip(requests, replies, strict=True))
        return replies


def run(executor, rounds, threads):
    """Rounds of answers, each a list of requests. A round waits for the last, and so does a call."""
    with tempfile.TemporaryDirectory() as folder, closing(DiskStore(Path(folder), 1)) as store:
        cached = CachedExecutor(keeping := _Keeping(executor), store)
        with ThreadPoolExecutor(threads) as pool:
            started = time.perf_counter()
            for answers in rounds:
                list(pool.map(lambda requests: [cached.complete([one]) for one in requests], answers))
            return Run(time.perf_counter() - started, keeping.replies)


def workloads(calls, rounds):
    first_round = {}
    for number, answers in enumerate(rounds):
        first_round |= {call: number for answer in answers for call in answer if call not in first_round}

    def search(variant_of):
        requests = [call.request(variant_of(number)) for number, call in enumerate(calls)]
        return [[[requests[call] for call in answer] for answer in answers] for answers in rounds]

    def unshared(n_frames, count, variant):
        shown = [(f"<{7.5 * number:.1f} seconds>", number, *_FRAME) for number in range(n_frames)]
        return [[[Call(shown, calls[0].prompt, 2).request(variant + number)] for number in range(count)]]

    return {
        "warm-up": unshared(16, 4, 100),
        "replay": search(lambda _: 0),
        "apart": search(lambda call: 1 + first_round[call]),
        "short of memory": [*unshared(16, 4, 200), *unshared(16, 4, 210), *unshared(16, 4, 220)],
    } | {n_frames: unshared(n_frames, count, 1000 * n_frames) for n_frames, count in _UNSHARED.items()}


def run_ours(settings, work):
    with closing(LocalExecutor(settings, Store())) as executor:
        runs = {
            name: run(executor, work[name], settings.concurrency)
            for name in ("warm-up", "replay", "apart", *_UNSHARED)
        }
        before = torch.cuda.memory_stats(DEVICE)["num_ooms"]
        runs["short of memory"] = run(executor, starved(work["short of memory"]), settings.concurrency)
        return runs, torch.cuda.memory_stats(DEVICE)["num_ooms"] - before


def starved(rounds):
    """Before each round, take all but 128 MB of the memory that is free."""
    taken = []
    for answers in rounds:
        torch.cuda.empty_cache()
        size = max(0, torch.cuda.mem_get_info(DEVICE)[0] - 2**27)
        taken.append(torch.empty(size, dtype=torch.uint8, device=DEVICE))
        yield answers


def run_plain(settings, work):
    torch.cuda.empty_cache()
    # Both sides get the flash kernel. cuDNN's makes a plan for each shape, and each new token is one.
    torch.backends.cuda.enable_cudnn_sdp(False)
    executor = PlainExecutor.load(settings)
    return {name: run(executor, rounds, 1) for name, rounds in work.items() if name != "apart"}


@torch.inference_mode()
def features_row(settings, folder):
    vlm = Qwen3VL(Weights.find("executor.model", settings.model), DEVICE, torch.bfloat16)
    pictures = [picture(300, number, *_FRAME) for number in range(32)]
    material = DeviceFeatures(vlm, 0).gather(pictures)
    with closing(DiskStore(folder / "features", 1)) as store:
        stored = StoredFeatures(vlm, store, "")
        stored.gather(pictures)
        encode = _seconds(lambda: vlm.encode(list(material.values())))
        read = _seconds(lambda: [rows.to(DEVICE) for rows in stored.rows(stored.gather(pictures)).values()])
    encode_ms, read_ms = (1000 * seconds / len(pictures) for seconds in (encode, read))
    work = "A frame's features: encoded again, or read from a file in the page cache"
    return Row(work, f"{encode_ms:.1f} ms", f"{read_ms:.1f} ms", f"{read / encode:.1f}×")


def _seconds(work, times=5):
    work()
    torch.cuda.synchronize(DEVICE)
    started = time.perf_counter()
    for _ in range(times):
        work()
    torch.cuda.synchronize(DEVICE)
    return (time.perf_counter() - started) / times


def _differing(ours, plain):
    """Of first tokens."""
    count = sum(
        reply.text.split()[:1] != plain.replies[key].text.split()[:1] for key, reply in ours.replies.items()
    )
    return f"{count} of {len(ours.replies)} ({count / len(ours.replies):.0%})"


def _time_row(work, ours, plain, target=None):
    ratio = plain.seconds / ours.seconds
    texts = (
        f"{one.seconds:.1f} s, {one.prefill / one.seconds:,.0f} prefill tokens/s" for one in (ours, plain)
    )
    return Row(work, *texts, f"{ratio:.2f}×", f"{target}×" if target else "", target and ratio >= target)


def _token_row(work, ours, plain):
    return Row(work, f"{ours.prefill:,}", f"{plain.prefill:,}", f"{plain.prefill / ours.prefill:.2f}× fewer")


def _peak_row(work, ours, card):
    square = torch.randn(8192, 8192, dtype=torch.bfloat16, device=DEVICE)
    measured = 2 * 8192**3 / _seconds(lambda: square @ square, 1000) / 1e12
    peak = next((tflops for name, tflops in _DATA_SHEET_TFLOPS.items() if name in card), None)
    shares = [f"{ours.tflops / peak:.0%} of the data sheet's {peak}"] if peak else []
    shares.append(f"{ours.tflops / measured:.0%} of the product's")
    return Row(
        work, f"{ours.tflops:.0f} TFLOP/s", f"{measured:.0f} in a large matrix product", ", ".join(shares)
    )


def compare(ours, plain, shortages, rounds):
    card, replay = torch.cuda.get_device_name(DEVICE), ours["replay"]
    n_answers, n_calls = sum(map(len, rounds)), len(replay.replies)
    frames = sum(len(one.shown) for answers in rounds for answer in answers for one in answer) / n_answers
    work = f"{n_answers} answers at {frames:.0f} frames, in {n_calls} distinct calls"
    yield _time_row(f"Replay on {card}, random 8B weights: {work}", replay, plain["replay"], 5)
    yield _token_row("The same in prefill tokens", replay, plain["replay"])
    yield _peak_row("The same in arithmetic", replay, card)
    yield Row("First tokens that differ from the plain call's", _differing(replay, plain["replay"]), "", "")
    # With hundreds of videos, a round finds nothing of the last one on the card.
    yield _time_row("Replay with no prefix or feature kept between rounds", ours["apart"], plain["replay"])
    yield _token_row("The same in prefill tokens", ours["apart"], plain["replay"])
    for n_frames, count in _UNSHARED.items():
        yield _time_row(
            f"{count} calls of {n_frames} frames that share nothing", ours[n_frames], plain[n_frames]
        )
        yield _peak_row("The same in arithmetic", ours[n_frames], card)
    short = ours["short of memory"]
    yield Row(
        "Calls while the card's free memory is taken away three times",
        f"{len(short.replies)} answered in {short.seconds:.1f} s, after {shortages} failed allocations",
        "",
        f"{_differing(short, plain['short of memory'])} first tokens differ",
    )
    projected = {f"as in the replay ({frames:.0f} frames)": (ours["apart"], plain["replay"], n_answers)}
    projected |= {
        f"one unshared call of {n} frames each": (ours[n], plain[n], _UNSHARED[n]) for n in (50, 140)
    }
    for how, (*runs, count) in projected.items():
        hours = (f"{one.seconds / count * _PAPER_ANSWERS / 3600:.1f} GPU-hours" for one in runs)
        yield Row(f"Projected: 156 candidates on 450 questions, {how}", *hours, "")


def rows():
    if not torch.cuda.is_available():
        return []
    calls, rounds = read_calls()
    work = workloads(calls, rounds)
    with tempfile.TemporaryDirectory() as folder:
        save_8b(folder, [f"user\nassistant\n<0 seconds>\n{call.prompt}" for call in calls], DEVICE)
        settings = ExecutorSettings(backend="transformers", model=folder, device=DEVICE, dtype="bfloat16")
        ours, shortages = run_ours(settings, work)
        plain = run_plain(settings, work)
        return [*compare(ours, plain, shortages, work["replay"]), features_row(settings, Path(folder))]


if __name__ == "__main__":
    show(rows())
