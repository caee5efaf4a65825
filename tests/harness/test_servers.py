"""Rate limits, quotas, hostile replies and proxies, for the executor's client and the proposer's alike."""

import datetime
import gzip
import ipaddress
import json
import os
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import chain, repeat

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import InfrastructureError, InputError, ToolkitError
from harness.models.endpoint.client import ChatClient
from harness.models.endpoint.errors import CallError, StatusError
from harness.models.endpoint.executor import EndpointExecutor
from harness.models.endpoint.rate_limiter import RateLimiter
from harness.models.executor import Request
from harness.settings import ExecutorSettings
from stages.proposers.llm import check_llm
from stages.proposers.settings import ProposerSettings
from tests.support.faulty import FaultyServer, skip_waits

KEY = "sk-planted/for+the-test0123456789"
REQUEST = Request((), "Which?", 8)
ANSWER = {"choices": [{"message": {"content": "B"}}]}
FAR = "http://model.invalid/v1"  # only ever named to a proxy of the test's own
OK = b"HTTP/1.1 200 OK\r\n"


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("SERVER_KEY", KEY)


@pytest.fixture
def clock(monkeypatch):
    return skip_waits(monkeypatch)


@pytest.fixture
def start():
    with ExitStack() as stack:

        def start():
            server = stack.enter_context(FaultyServer())
            server.complete = lambda body: ANSWER
            return server

        yield start


@pytest.fixture
def server(start):
    return start()


def executor_at(*urls, **settings):
    settings = {"api_key_env": "SERVER_KEY", "retries": 0, **settings}
    return closing(EndpointExecutor(ExecutorSettings(base_url=list(urls), **settings)))


def proposer_at(url, **settings):
    return ProposerSettings(
        backend="llm", model="m", base_url=url, api_key_env="SERVER_KEY", retries=0, **settings
    )


def executor_checks(url, **settings):
    with executor_at(url, **settings) as executor:
        executor.check()


def executor_calls(url, **settings):
    with executor_at(url, **settings) as executor:
        assert [reply.text for reply in executor.complete([REQUEST])] == ["B"]


def proposer_checks(url, **settings):
    check_llm(proposer_at(url, **settings))


def proposer_calls(url, **settings):
    with closing(ChatClient(proposer_at(url, **settings), "proposer", "tool calls")) as client:
        try:
            assert client.complete({"messages": []}, lambda: False).message == {"content": "B"}
        except CallError as error:
            raise InfrastructureError(client.diagnose(error)) from None


every_call = pytest.mark.parametrize(
    "call", [executor_checks, executor_calls, proposer_checks, proposer_calls]
)
both_clients = pytest.mark.parametrize("call", [executor_calls, proposer_checks])


def inside(error):
    return 200, json.dumps({"error": error})


@every_call
@pytest.mark.parametrize(
    "limit",
    [
        (429, "Slow down.", {}),
        (429, "You exceeded your current quota, please check your plan and billing details. PerMinute", {}),
        (529, "", {}),
        (503, "The model is overloaded.", {}),
        inside({"code": 429}),
        inside({"type": "rate_limit_error"}),
        (200, json.dumps({"choices": [{"error": {"code": "429"}, "message": {"content": "A"}}]})),
    ],
)
def test_ten_minutes_of_a_rate_limit_are_waited_out(server, clock, caplog, call, limit):
    server.fault = lambda body: limit if clock.now < 600 else None
    call(server.url)
    assert 600 <= clock.now <= 630
    assert len(server.bodies) < 40
    assert sum("asks for fewer calls" in message for message in caplog.messages) == 2


@both_clients
def test_an_hour_of_nothing_else_stops_with_the_true_cause(server, clock, call):
    server.fault = lambda body: (429, "Slow down.", {"Retry-After": "0"})
    with pytest.raises(InfrastructureError, match="rate limited or overloaded for 60 minutes") as failure:
        call(server.url)
    assert 3600 <= clock.now <= 3630
    assert len(server.bodies) < 180
    assert "base_url" not in str(failure.value) and "URL" not in str(failure.value)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "600"}, 600),
        ({"Retry-After": "Wed, 21 Oct 2015 07:38:00 GMT", "Date": "Wed, 21 Oct 2015 07:28:00 GMT"}, 600),
        ({"Retry-After": "Wed, 21 Oct 2015 07:38:00 GMT"}, 0),
        ({"Retry-After": "1", "Retry-After-Ms": "250"}, 0.25),
        *[
            ({"Retry-After": absurd}, None)
            for absurd in ("-5", "nan", "inf", "soon", f"1 Jan {'9' * 30} 0:00 GMT")
        ],
    ],
)
def test_retry_after_is_read(headers, seconds):
    assert StatusError(429, "", headers).retry_after_s == seconds


@given(st.integers(201, 599), st.text(), st.text("0123456789.:-+ ,JanGMT"))
def test_no_header_makes_a_wait_negative_or_longer_than_an_hour(status, text, header):
    fault = StatusError(status, text, {"Retry-After": header, "Date": text})
    assert 0 <= (fault.retry_after_s or 0) <= (3600 if fault.rate_limited else float("inf"))


def test_calls_in_flight_halve_once_and_grow_again(clock):
    limiter = RateLimiter(lambda fault: None)

    def room():
        return int(limiter.allowed)

    with pytest.raises(StatusError), ExitStack() as together:
        for _ in range(16):
            together.enter_context(limiter.turn())
        raise StatusError(429, "", {})
    assert (room(), limiter.paused) == (8, True)
    for _ in range(32):
        with limiter.turn():
            assert not limiter.paused
    assert room() == 16


def test_a_server_that_takes_few_calls_at_once_gets_no_stampede(server, clock):
    places = threading.Semaphore(3)

    def fault(body):
        if not places.acquire(blocking=False):
            return 429, "", {}
        threading.Event().wait(0.003)
        places.release()
        return None

    server.fault = fault
    with executor_at(server.url, concurrency=32) as executor:
        assert [reply.text for reply in executor.complete([REQUEST] * 150)] == ["B"] * 150
    assert len(server.bodies) < 250


def test_other_replicas_go_on_and_closing_ends_a_wait(start):
    limited, free, asked = start(), start(), threading.Event()
    limited.fault = lambda body: asked.set() or (429, "", {"Retry-After": "3000"})
    with ThreadPoolExecutor() as pool, executor_at(limited.url, free.url, concurrency=1) as executor:
        assert len(list(executor.complete([Request((), str(number), 8) for number in range(40)]))) == 40
        assert len(limited.bodies) == 1
        with executor_at(limited.url) as alone:
            asked.clear()
            waiting = pool.submit(lambda: list(alone.complete([REQUEST])))
            assert asked.wait(30)
        with pytest.raises(InfrastructureError, match="closed"):
            waiting.result(30)


@every_call
@pytest.mark.parametrize(
    "spent",
    [
        (429, '{"error": {"code": "insufficient_quota"}}'),
        (429, '"quotaId": "GenerateRequestsPerDayPerProjectPerModel-FreeTier"'),
        (429, "", {"Retry-After": "9" * 400}),
        (402, ""),
        inside({"code": 402}),
    ],
)
def test_a_spent_quota_stops_at_once_and_is_named(server, call, spent):
    server.fault = lambda body: spent
    with pytest.raises(InfrastructureError, match=r"quota (or credit )?is spent"):
        call(server.url)
    assert len(server.bodies) == 1


@pytest.mark.parametrize(
    ("fault", "everywhere", "words"),
    [
        (401, False, "SERVER_KEY"),
        (inside({"code": 401}), False, "SERVER_KEY"),
        (403, True, "SERVER_KEY"),
        (402, False, "credit is spent"),
        ((400, "Your credit balance is too low"), True, "credit is spent"),
    ],
)
def test_a_lost_key_or_credit_drops_no_question(server, fault, everywhere, words):
    with executor_at(server.url) as executor:
        executor.check()
        server.fault = lambda body: fault if everywhere or body["max_tokens"] == 8 else None
        with pytest.raises(InfrastructureError, match=words):
            executor.ask_replica(server.url, [REQUEST])


@both_clients
@pytest.mark.parametrize("status", [302, 307])
def test_no_redirect_is_followed(start, call, status):
    server, other = start(), start()
    server.fault = lambda body: (status, "", {"Location": other.url})
    with pytest.raises(ToolkitError, match=f"redirects to {other.url}.*No redirect is followed"):
        call(server.url)
    assert other.bodies == []


def slowly(piece):
    while not threading.Event().wait(0.01):
        yield piece


BOMB = gzip.compress(b" " * 2**20)


@both_clients
@pytest.mark.parametrize(
    ("pieces", "words"),
    [
        (lambda: chain([OK + b"\r\n"], repeat(b" " * 2**16)), "longer than"),
        (lambda: chain([OK + b"Content-Encoding: gzip\r\n\r\n"], repeat(BOMB)), "longer than"),
        (lambda: chain([b"HTTP/1.1 500 No\r\n\r\n"], repeat(b"no " * 2**14)), "HTTP 500"),
        (lambda: iter([OK + b"Content-Length: 999999999999999\r\n\r\n{}"]), "IncompleteRead"),
        (lambda: iter([OK + b"\r\n" + b"[" * 100_000]), "no chat completion"),
    ],
)
def test_a_huge_reply_is_not_read_to_its_end(server, clock, call, pieces, words):
    server.fault = lambda body: pieces()
    with pytest.raises(ToolkitError, match=words):
        call(server.url)


@pytest.mark.parametrize(
    ("head", "piece"),
    [(OK + b"\r\n", b" "), (OK + b"Slow: ", b"x"), (b"", b"HTTP/1.1 100 Continue\r\n\r\n")],
)
def test_a_trickle_ends_at_the_timeout(server, clock, head, piece):
    server.fault = lambda body: chain([head], slowly(piece))
    with pytest.raises(InfrastructureError, match=r"no reply came in time.*executor\.timeout_s"):
        executor_calls(server.url, timeout_s=0.1)


@pytest.mark.parametrize(
    "message", [{"content": json.loads("[" * 200 + "]" * 200)}, {"tool_calls": 5}, "hello"]
)
def test_a_proposer_s_message_that_cannot_be_used_is_garbled(server, clock, message):
    server.complete = lambda body: {"choices": [{"message": message}]}
    with pytest.raises(InputError, match="no chat completion"):
        proposer_checks(server.url)


@pytest.mark.parametrize("count", [-1, 10**30, True, 1.5, "7", None])
def test_impossible_token_counts_are_left_out(server, count):
    server.complete = lambda body: ANSWER | {"usage": {"prompt_tokens": count, "completion_tokens": 2}}
    with executor_at(server.url) as executor:
        assert [reply.tokens for reply in executor.complete([REQUEST])] == [{"output_tokens": 2}]


@both_clients
def test_a_server_s_words_hold_no_key_and_no_control_character(server, clock, caplog, call):
    escaped = KEY.replace("/", "\\/")
    text = f"\x1b]0;title\x07\x9b2J\r\n\u202e {KEY} {escaped} {KEY[:-3]}..."
    server.fault = lambda body: (429 if len(server.bodies) == 1 else 401, text)
    with pytest.raises(ToolkitError) as failure:
        call(server.url)
    (warning,) = caplog.messages
    for shown in (warning, str(failure.value)):
        assert shown.isprintable() and "title" in shown
        assert "planted" not in shown and "0123456" not in shown


@pytest.fixture
def dead_address():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@both_clients
@pytest.mark.parametrize(("variable", "scheme"), [("http_proxy", "http"), ("ALL_PROXY", "socks5")])
def test_a_server_on_this_machine_is_reached_directly(
    server, dead_address, monkeypatch, call, variable, scheme
):
    monkeypatch.setenv(variable, f"{scheme}://{dead_address}")
    call(server.url)
    call(server.url.replace("127.0.0.1", "localhost"))
    assert len(server.bodies) == 2


@both_clients
def test_the_environment_s_proxy_is_used(server, monkeypatch, call):
    monkeypatch.setenv("http_proxy", server.url.removesuffix("/v1"))
    call(FAR)
    assert len(server.bodies) == 1


@both_clients
@pytest.mark.parametrize("scheme", ["socks5", "socks5h"])
def test_a_socks_proxy_is_used(server, monkeypatch, call, scheme):
    names = []

    class Socks(server.RequestHandlerClass):
        """It answers for the server that it is asked to reach."""

        def handle(self):
            self.rfile.read(self.rfile.read(2)[1])
            self.wfile.write(b"\5\0")
            names.append(self.rfile.read(self.rfile.read(5)[4] + 2)[:-2])
            self.wfile.write(b"\5\0\0\1" + bytes(6))
            super().handle()

    server.RequestHandlerClass = Socks
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://127.0.0.1:{server.server_port}")
    call(FAR)
    assert names == [b"model.invalid"]


@both_clients
@pytest.mark.parametrize(
    ("scheme", "words"),
    [
        ("http", "through the proxy http://127"),
        ("socks5", "through the proxy socks5://127"),
        ("ftp", "ALL_PROXY"),
    ],
)
def test_a_proxy_that_fails_is_named_without_its_password(
    clock, dead_address, monkeypatch, call, scheme, words
):
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://me:hunter2@{dead_address}")
    with pytest.raises(ToolkitError, match=f"{words}.*no_proxy") as failure:
        call(FAR)
    assert "hunter2" not in str(failure.value)


def test_the_hub_s_client_starts_under_a_socks_proxy(dead_address, monkeypatch):
    from huggingface_hub.utils._http import default_client_factory

    monkeypatch.setenv("ALL_PROXY", f"socks5://{dead_address}")
    with default_client_factory() as client:
        assert not client.is_closed


@both_clients
@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
def test_a_private_authority_works_or_is_named(server, tmp_path, monkeypatch, call, variable):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(1)
    host = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    pem, path = serialization.Encoding.PEM, tmp_path / "authority.pem"
    path.write_bytes(
        draft.add_extension(host, critical=False).sign(key, hashes.SHA256()).public_bytes(pem)
        + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    url = server.url.replace("http:", "https:")
    with pytest.raises(ToolkitError, match=r"certificate verify failed.*SSL_CERT_FILE"):
        call(url)
    monkeypatch.setenv(variable, str(tmp_path / "missing.pem"))
    with pytest.raises(InputError, match=f"{variable} names .*missing.pem"):
        call(url)
    monkeypatch.setenv(variable, str(path))
    call(url)
    assert len(server.bodies) == 1
