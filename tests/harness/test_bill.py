"""The cap on dollars, against an executor that keeps its own bill."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from harness.bill import Bill, CapReachedError
from harness.cache import Store
from harness.errors import InfrastructureError
from harness.models.executor import CachedExecutor, Reply, Request
from harness.models.metering import CallMeter
from harness.prices import Price
from harness.video.picture import Picture

PRICE = Price(input=2, output=8)
PICTURES = [Picture.of(Image.new("RGB", size)) for size in [(32, 32), (448, 252), (600, 100)]]


class Thinker:
    """It uses all the room that it has, and a token for each byte."""

    identity, reply_room = "thinker", 500

    def __init__(self, bill, saved):
        self.dollars, self._lock, self._bill, self._saved = 0, threading.Lock(), bill, saved

    def complete(self, requests):
        for request in requests:
            sizes = [picture.image().size for _, picture in request.shown]
            read = 20 + len(request.prompt.encode()) + sum(85 + 170 * -(-width // 512) for width, _ in sizes)
            written = request.max_tokens + self.reply_room
            with self._lock:
                self.dollars += PRICE.of(read, written)
                assert self.dollars <= min(self._bill.cap - self._bill.kept, self._saved[-1]) + 1e-12
            yield Reply("A", {}, {"prompt_tokens": read, "output_tokens": written})


def metered(executor, bill):
    store = Store()
    store.meter = CallMeter(bill, PRICE, tries=3)
    return CachedExecutor(executor, store)


requests = st.builds(
    Request,
    st.lists(st.sampled_from(PICTURES).map(lambda picture: ("", picture)), max_size=8).map(tuple),
    st.text(st.characters(codec="utf-8"), max_size=300),
    st.integers(1, 500),
)


@given(
    st.floats(0.001, 1), st.floats(0, 0.5), st.lists(st.lists(requests, min_size=1, max_size=3), max_size=30)
)
def test_no_call_passes_the_cap_or_the_saved_figure(cap, kept, batches):
    bill, saved = Bill(cap), []
    bill.kept = kept * cap
    bill.save_with(saved.append)
    executor = metered(thinker := Thinker(bill, saved), bill)

    def ask(batch):
        with suppress(CapReachedError):
            executor.complete(batch)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(ask, batches))
    assert bill.total == pytest.approx(thinker.dollars)


def test_a_call_that_fails_or_counts_nothing_stays_charged():
    class Silent:
        identity = "silent"

        def complete(self, requests):
            if requests[0].prompt == "fail":
                raise InfrastructureError("timed out")
            return [Reply("" if requests[0].prompt == "mute" else "A", {})]

    executor = metered(Silent(), bill := Bill(1))
    executor.complete([Request((), "pass", 10)])
    assert (once := bill.total) > PRICE.of(4, 10)
    with pytest.raises(InfrastructureError):
        executor.complete([Request((), "fail", 10)])
    assert bill.total == pytest.approx(2 * once)
    executor.complete([Request((), "mute", 10)])
    assert bill.total == pytest.approx(5 * once)
