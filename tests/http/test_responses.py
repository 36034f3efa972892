import asyncio
import gzip
import zlib

import brotli
import pytest

from crawler.content.compression import zstd
from tests.http.helpers import close_after
from tests.loopback import delay_response, hang, html, make_response, serve_in_sequence
from tests.running import fetch, fetch_one

HEADLINE = "Why there are two tides a day"
PAGE = html(HEADLINE).encode()


def test_record_fields_of_successful_response(http_server):
    site = http_server.site(
        {"/a": make_response(PAGE, etag='"v1"', last_modified="Mon, 04 Jan 2027 10:00:00 GMT")}
    )
    record = fetch_one(site.url("/a"))
    assert (record.raw_title, record.title) == (f"{HEADLINE} | Harbour Gazette", HEADLINE)
    assert (record.removed, record.title_source) == (["Harbour Gazette"], "title")
    assert (record.status, record.final_url, record.etag) == (200, site.url("/a"), '"v1"')
    assert (record.error, record.truncated, record.change) == (None, False, "new")
    assert record.fetched_at.endswith("Z")
    assert site.requests[0].headers["user-agent"].startswith("title-crawler/")
    assert site.requests[0].headers["accept-encoding"] == "gzip, deflate, br, zstd"


NONCONFORMING_RESPONSES = {
    "huge header": make_response(PAGE, content_security_policy="x" * 40_000),
    "many headers": make_response(PAGE, headers=[(f"X-{n}", "1") for n in range(150)]),
    "doubled header": make_response(PAGE, headers=[("Server", "a"), ("Server", "b")]),
    "doubled length": make_response(PAGE, headers=[("Content-Length ", len(PAGE))]),
    "status in lower case": make_response(PAGE).replace(b"HTTP/1.1", b"http/1.1"),
    "status after two spaces": make_response(PAGE).replace(b"HTTP/1.1", b"HTTP/1.1 "),
    "status of another version": make_response(PAGE).replace(b"HTTP/1.1", b"HTTP/2"),
    "no type": make_response(PAGE, content_type=None),
    "wrong type": make_response(PAGE, content_type="text/plain"),
    "no length": close_after(make_response(PAGE, content_length=None)),
    "gzip": make_response(gzip.compress(PAGE), content_encoding="gzip"),
    "a list of codings": make_response(gzip.compress(PAGE), content_encoding="identity, gzip"),
    "plain labelled gzip": make_response(PAGE, content_encoding="gzip"),
    "plain labelled gbk": make_response(PAGE, content_encoding="gbk"),
    "deflate": make_response(zlib.compress(PAGE), content_encoding="deflate"),
    "raw deflate": make_response(zlib.compress(PAGE)[2:-4], content_encoding="deflate"),
    "brotli": make_response(brotli.compress(PAGE), content_encoding="br"),
    "zstd": make_response(zstd.compress(PAGE), content_encoding="zstd"),
}


def test_nonconforming_responses_yield_title(http_server):
    records = fetch(
        [
            http_server.site(default=response).url("/a")
            for response in NONCONFORMING_RESPONSES.values()
        ]
    )
    outcomes = [(record.title, record.status, record.truncated) for record in records]
    assert dict(zip(NONCONFORMING_RESPONSES, outcomes, strict=True)) == dict.fromkeys(
        NONCONFORMING_RESPONSES, (HEADLINE, 200, False)
    )


def test_parse_error_has_no_status(http_server):
    site = http_server.site(
        {"/cookie": make_response(PAGE, set_cookie="a=\x01"), "/noise": b"SSH-2.0\r\n\r\n"}
    )
    cookie, noise = fetch([site.url("/cookie"), site.url("/noise")])
    assert (cookie.title, cookie.status) in [(HEADLINE, 200), (None, None)]
    assert (noise.error, noise.status) == ("protocol", None)


def test_decompression_error_is_retried_with_identity(http_server):
    garbage = make_response(b"\x8b\x02\x80" * 50, content_encoding="br")
    site = http_server.site(
        {"/recovered": serve_in_sequence(garbage, make_response(PAGE)), "/persistent": garbage}
    )
    normalized, persistent = fetch([site.url("/recovered"), site.url("/persistent")])
    assert (normalized.title, persistent.error) == (HEADLINE, "protocol")
    codings = [
        item.headers["accept-encoding"] for item in site.requests if item.path == "/persistent"
    ]
    assert codings == ["gzip, deflate, br, zstd", "identity"]


def test_incomplete_body_keeps_complete_title(http_server):
    site = http_server.site(default=close_after(make_response(PAGE, content_length=5000)))
    record = fetch_one(site.url())
    assert (record.title, record.truncated) == (HEADLINE, True)


def test_incomplete_gzip_stream_has_no_validators(http_server):
    body = gzip.compress(PAGE)[:-20]
    response = make_response(body, content_length=None, content_encoding="gzip", etag="1")
    record = fetch_one(http_server.site(default=close_after(response)).url())
    assert (record.title, record.truncated, record.etag) == (HEADLINE, True, None)


def test_body_ending_inside_title_is_retried(http_server):
    cut = close_after(make_response(PAGE[:35], content_length=5000))
    record = fetch_one(http_server.site(default=serve_in_sequence(cut, make_response(PAGE))).url())
    assert (record.title, record.truncated) == (HEADLINE, False)


def test_title_is_independent_of_packet_boundaries(http_server):
    page = html("候鸟为什么不会迷路", "青芦网").encode("gbk")

    async def send_in_pieces(request):
        response = make_response(page)
        for start in range(0, len(response), 7):
            request.writer.write(response[start : start + 7])
            await asyncio.sleep(0.001)
        return b""

    site = http_server.site({"/whole": make_response(page), "/send_in_pieces": send_in_pieces})
    titles = [record.title for record in fetch([site.url("/whole"), site.url("/send_in_pieces")])]
    assert titles == ["候鸟为什么不会迷路"] * 2


def make_streaming_handler(start, piece, pause=0.0, **headers):
    async def stream(request):
        request.writer.write(make_response(start, content_length=None, **headers))
        for _ in range(2000):
            request.writer.write(piece)
            await request.writer.drain()
            await asyncio.sleep(pause)

    return stream


def test_unbounded_body_and_gzip_bomb_are_truncated(http_server):
    bomb = make_response(gzip.compress(PAGE + b" " * 30_000_000, 1), content_encoding="gzip")
    site = http_server.site(
        {"/endless": make_streaming_handler(PAGE, b"<p>more</p>" * 6000), "/bomb": bomb}
    )
    for record in fetch([site.url("/endless"), site.url("/bomb")]):
        assert (record.title, record.truncated) == (HEADLINE, True)


def test_slow_body_times_out(http_server):
    site = http_server.site(
        {"/slow_body": make_streaming_handler(b"<html>", b" ", 0.05), "/silent": hang}
    )
    slow_body, silent = fetch([site.url("/slow_body"), site.url("/silent")], timeout=0.5, retries=0)
    assert (slow_body.error, slow_body.status, silent.error, silent.status) == (
        "timeout",
        200,
        "timeout",
        None,
    )


@pytest.mark.parametrize(
    "content_type", ["application/pdf", "text/html", "application/octet-stream"]
)
def test_pdf_is_detected_from_its_prefix(http_server, content_type):
    pdf = make_streaming_handler(
        b"%PDF-1.7 <title>layout.indd</title>" + b"0" * 2000, b"0", 1, content_type=content_type
    )
    record = fetch_one(http_server.site(default=pdf).url(), timeout=5, no_documents=True)
    assert (record.error, record.status, record.raw_title) == ("not_html", 200, None)


def test_timeout_excludes_queue_time(http_server):
    site = http_server.site(default=delay_response(0.05))
    records = fetch(site.urls(30), concurrency=2, timeout=0.5, retries=0)
    assert [record.error for record in records] == [None] * 30
    assert site.peak_concurrency == 2


def test_error_pages_give_no_title(http_server):
    forbidden = "<html><head><title>403 Forbidden</title></head><body><h1>403 Forbidden</h1>nginx"
    challenge = "<title>Just a moment...</title><p>Enable JavaScript and cookies to continue"
    site = http_server.site(
        {
            "/0": make_response(PAGE, 404),
            "/1": make_response(forbidden, 403),
            "/2": make_response(challenge, 403),
            "/3": make_response(challenge),
            "/4": make_response("<html><body><img src=a.png></body></html>"),
            "/5": make_response(status=204),
            "/6": make_response(status=304),
        }
    )
    records = fetch(site.urls(7))
    assert [(record.error, record.status) for record in records] == [
        ("http_error", 404),
        ("http_error", 403),
        ("blocked", 403),
        ("blocked", 200),
        ("no_title", 200),
        ("no_title", 204),
        ("http_error", 304),
    ]
    assert not any(record.title for record in records)
    assert records[3].raw_title == "Just a moment..."


def test_body_ending_before_headline_is_retried_once(http_server):
    partial = close_after(make_response("<title>Harbour Gazette</title><p>", content_length=5000))
    once, always = (
        http_server.site(default=each)
        for each in (serve_in_sequence(partial, make_response(PAGE)), partial)
    )
    record = fetch_one(once.url())
    assert (record.title, record.truncated) == (HEADLINE, False)
    assert (fetch_one(always.url()).truncated, len(always.requests)) == (True, 2)
