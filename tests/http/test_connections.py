"""Framing and keep-alive. These tests also cover the private names in aiohttp_compat."""

import asyncio
import gzip
import random
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawler.content.compression import decompress_body
from crawler.core.options import Options
from crawler.http.client import Client
from crawler.http.headers import normalize_headers
from tests.http.helpers import (
    close_after,
    make_request,
    make_server_context,
    reset_after,
    send_request,
    send_requests,
)
from tests.loopback import make_response, serve_in_sequence
from tests.running import wait_until

BODY = b"<title>Tides</title>"
OK = b"HTTP/1.1 200 OK\r\n"
LENGTH = b"Content-Length: %d\r\n" % len(BODY)
CHUNKS = b"%x\r\n%b\r\n0\r\n\r\n" % (len(BODY), BODY)
NONCONFORMING_RESPONSES = {
    "a space before the colon": OK + LENGTH.replace(b":", b" :") + b"\r\n" + BODY,
    "Chinese in a name": OK + "服务器: 一\r\n".encode("gbk") + LENGTH + b"\r\n" + BODY,
    "a space in a name": OK + b"Powered By: us\r\n" + LENGTH + b"\r\n" + BODY,
    "no colon": OK + b"nonsense\r\n" + LENGTH + b"\r\n" + BODY,
    "a folded value": OK + b"X-A: b\r\n c\r\n" + LENGTH + b"\r\n" + BODY,
    "a null byte": OK + b"X-A: b\0c\r\n" + LENGTH + b"\r\n" + BODY,
    "bare line feeds": (b"\n" + OK + LENGTH + b"\r\n").replace(b"\r", b"") + BODY,
    "the length twice": OK + LENGTH + LENGTH + b"\r\n" + BODY,
    "the length as a list": OK + LENGTH.replace(b"20", b"20, 20") + b"\r\n" + BODY,
    "a length beside chunked": OK + LENGTH + b"Transfer-Encoding: chunked\r\n\r\n" + CHUNKS,
    "chunked twice": OK + b"Transfer-Encoding: Chunked\r\n" * 2 + b"\r\n" + CHUNKS,
    "stray bytes after the body": OK + LENGTH + b"\r\n" + BODY + b"<!-- 0.1 s -->",
    "stray bytes after the chunks": OK + b"Transfer-Encoding: chunked\r\n\r\n" + CHUNKS + b"\0x",
    "after early hints": b"HTTP/1.1 103 Early Hints\r\n\r\n" + OK + LENGTH * 2 + b"\r\n" + BODY,
}


@pytest.mark.parametrize("fault", NONCONFORMING_RESPONSES)
def test_nonconforming_response_is_parsed_as_in_browsers(http_server, fault):
    responses = send_requests(http_server.site(default=NONCONFORMING_RESPONSES[fault]).urls(2))
    assert [(item.status, item.body, item.is_incomplete) for item in responses] == [
        (200, BODY, False)
    ] * 2


def test_headers_are_normalized_across_reads(http_server):
    async def send_bytewise(request):
        for byte in NONCONFORMING_RESPONSES["after early hints"]:
            request.writer.write(bytes([byte]))
            await asyncio.sleep(0.001)
        return b""

    assert send_request(http_server.site(default=send_bytewise).url()).body == BODY


def test_invalid_content_length_is_ignored(http_server):
    site = http_server.site(default=close_after(make_response(BODY, content_length=-1)))
    assert send_request(site.url()).body == BODY


@given(st.lists(st.sampled_from([b"\r\n", b"\n", b" ", b":", b"\0", b"a", b"\xb7", LENGTH])))
def test_normalize_headers_is_idempotent(fragments):
    head = (OK + b"".join(fragments) + b"\r\n\r\n").replace(b"\n\n", b"\n\r\n")
    normalized = normalize_headers(head[: head.index(b"\n\r\n") + 3])
    assert normalize_headers(normalized) == normalized
    assert normalized.count(b"\nContent-Length") <= 1
    assert b"\0" not in normalized


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (b"SSH-2.0-OpenSSH\r\n", "it does not begin with a status line"),
        (OK + LENGTH + b"Content-Length: 5\r\n\r\n" + BODY, "duplicate Content-Length"),
        (make_response(BODY, x="x" * 70_000), "a header is too long"),
        (make_response(BODY, headers=[(f"X-{n}", "1") for n in range(600)]), "too many headers"),
        (OK + b"Transfer-Encoding: chunked\r\n\r\n" + BODY, "chunk size"),
    ],
    ids=range(5),
)
def test_malformed_response_error_names_the_cause(http_server, response, cause):
    error = send_request(http_server.site(default=response).url())
    assert error.error == "protocol"
    assert cause in error.detail


def test_connections_are_reused_and_idle_ones_are_bounded(http_server, monkeypatch):
    monkeypatch.setattr("crawler.http.pool._MIN_IDLE_CONNECTIONS", 2)
    sites = [http_server.site() for _ in range(6)]

    def report_connections(request):
        return make_response(str([site.connections for site in sites]))

    async def wait_for_eviction(request):
        await asyncio.to_thread(wait_until, lambda: sum(s.connections for s in sites) <= 2, 3)
        return report_connections(request)

    urls = [url for site in sites for url in site.urls(2)]
    *_, count = send_requests(
        [*urls, http_server.site(default=wait_for_eviction).url()], concurrency=2
    )
    assert count.body == b"[0, 0, 0, 0, 1, 1]"
    assert all(site.log[0].writer is site.log[1].writer for site in sites)


def echo_path(request):
    return make_response(request.path)


STRAY_RESPONSES = [
    make_response("stray"),
    make_response("stray", 408),
    make_response("stray")[:20],
    b"<!-- stray -->",
]


@pytest.mark.parametrize("stray", STRAY_RESPONSES, ids=range(4))
@pytest.mark.parametrize("is_chunked", [False, True])
def test_data_that_arrives_with_a_response_is_discarded(http_server, run, stray, is_chunked):
    chunked = OK + b"Transfer-Encoding: chunked\r\n\r\n2\r\n/1\r\n0\r\n\r\n"
    site = http_server.site(
        {"/1": (chunked if is_chunked else make_response("/1")) + stray}, echo_path
    )
    bodies = [response.body for response in send_requests(site.urls(4), run=run)]
    assert bodies == [b"/0", b"/1", b"/2", b"/3"]


@pytest.mark.parametrize("stray", STRAY_RESPONSES, ids=range(4))
@pytest.mark.parametrize("is_loop_blocked", [False, True])
@pytest.mark.parametrize("is_tls", [False, True])
def test_data_on_idle_connection_closes_it(
    http_server, authority, run, stray, is_loop_blocked, is_tls
):
    context = make_server_context(authority.issue_cert("127.0.0.1")) if is_tls else None
    stray_request, events = threading.Event(), []

    async def send_stray_when_idle(request):
        request.writer.write(echo_path(request))
        await asyncio.to_thread(stray_request.wait, 5)
        request.writer.write(stray)
        events.append("sent")
        return b""

    site = http_server.site({"/0": send_stray_when_idle}, echo_path, context, host="127.0.0.1")

    async def fetch_around_stray():
        async with Client(Options()) as client:
            await client.fetch(make_request(site.url("/0")))
            stray_request.set()
            if is_loop_blocked:
                wait_until(lambda: events)
            else:
                await asyncio.to_thread(wait_until, lambda: not site.connections)
            return await client.fetch(make_request(site.url("/1")))

    assert run(fetch_around_stray()).body == b"/1"
    assert site.log[0].writer is not site.log[1].writer


@pytest.mark.parametrize(
    "race_result", [None, make_response(status=408), make_response("stray") + make_response("/1")]
)
def test_request_is_resent_if_reused_connection_was_stale(http_server, race_result):
    site = http_server.site({"/1": serve_in_sequence(race_result, echo_path)}, echo_path)
    assert send_requests(site.urls(2))[1].body == b"/1"
    assert site.paths == ["/0", "/1", "/1"]


def test_post_is_never_resent(http_server):
    site = http_server.site({"/1": None})
    _, error = send_requests([site.url("/0"), make_request(site.url("/1"), method="POST")])
    assert (error.error, site.paths) == ("connect", ["/0", "/1"])


@pytest.mark.parametrize("delay", [0, 0.05])
@pytest.mark.parametrize("is_tls", [False, True])
def test_close_delimited_body_that_ends_in_reset_is_incomplete(
    http_server, authority, run, delay, is_tls
):
    context = make_server_context(authority.issue_cert("127.0.0.1")) if is_tls else None
    handler = reset_after(make_response(BODY, content_length=None, etag='"1"'), delay)
    site = http_server.site(default=handler, tls=context, host="127.0.0.1")
    for response in send_requests(site.urls(5), run=run):
        assert (response.body, response.is_incomplete, response.etag) == (BODY, True, None)


@pytest.mark.parametrize(
    ("status", "headers", "is_incomplete"),
    [
        (200, {}, False),
        (200, {"content_length": None}, False),
        (200, {"content_length": 21}, True),
        (206, {}, True),
        (206, {"content_range": "bytes 0-19/500"}, True),
        (206, {"content_range": "bytes 0-19/20"}, False),
    ],
)
def test_only_complete_response_has_validators(http_server, status, headers, is_incomplete):
    handler = close_after(make_response(BODY, status, etag="1", last_modified="2", **headers))
    response = send_request(http_server.site(default=handler).url())
    expected = (None, None) if is_incomplete else ("1", "2")
    assert (response.body, response.is_incomplete) == (BODY, is_incomplete)
    assert (response.etag, response.last_modified) == expected


def test_gzip_transfer_coding_is_decoded_before_content_coding(http_server):
    body = gzip.compress(gzip.compress(BODY))
    headers = b"Transfer-Encoding: gzip, chunked\r\nContent-Encoding: gzip\r\n\r\n"
    site = http_server.site(default=OK + headers + b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body))
    response = send_request(site.url())
    assert decompress_body(response.body, response.content_encoding, 100) == (BODY, False)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["application/json", "text/html"], "text/html"),
        (["text/html; charset=gbk", "text/html"], "text/html; charset=gbk"),
        (["text/html; charset=gbk", "text/html; charset=utf-8"], "text/html; charset=utf-8"),
        (["image/png, text/html;charset=gbk", ""], "text/html;charset=gbk"),
    ],
)
def test_repeated_content_type(http_server, values, expected):
    sent = make_response(
        BODY, content_type=None, headers=[("Content-Type", value) for value in values]
    )
    response = send_request(http_server.site(default=sent).url())
    assert (response.content_type, response.body) == (expected, BODY)


@pytest.mark.parametrize("status", [200, 302, 404])
def test_keeps_headers_returns_all_headers(http_server, status):
    site = http_server.site(default=make_response(status=status, server="test"))
    assert ("Server", "test") in send_request(make_request(site.url(), keeps_headers=True)).headers


def test_mutated_response_never_stops_the_run(http_server):
    generator = random.Random(0)
    insertions = [b"", b"\r\n", b"\0", b"\xff", b" ", b"9" * 30, b"0" * 5000, b":", LENGTH, OK]

    def send_mutated(request):
        data = bytearray(generator.choice(list(NONCONFORMING_RESPONSES.values())))
        for _ in range(2):
            start = generator.randrange(len(data))
            data[start : start + generator.randrange(4)] = generator.choice(insertions)
        request.writer.write(data)

    results = send_requests(http_server.site(default=send_mutated).urls(400))
    errors = {getattr(result, "error", None) for result in results}
    assert errors == {None, "protocol", "connect"}
