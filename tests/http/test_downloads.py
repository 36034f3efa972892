"""How much of a response the client reads, and where it stores the body."""

import errno
import gzip
import io
import random

import pytest

from crawler import CrawlerError
from crawler.content.compression import zstd
from crawler.content.media_types import MAX_DOCUMENT_BYTES
from crawler.http import responses
from tests.http.helpers import close_after, make_request, send_request
from tests.loopback import make_response

PDF = b"%PDF-1.7\n" + random.Random(0).randbytes(600_000)


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (PDF, {"content_type": "application/pdf"}),
        (PDF, {"content_type": "text/html"}),
        (PDF[:100], {"content_type": None}),
        (gzip.compress(PDF, 1), {"content_encoding": "gzip"}),
        (
            zstd.compress(PDF.hex().encode().replace(b"25504446", b"%PDF-", 1)),
            {"content_encoding": "zstd"},
        ),
    ],
    ids=["labelled", "mislabelled", "tiny", "gzip", "zstd"],
)
def test_document_is_written_to_file_still_compressed(http_server, body, headers):
    response = send_request(http_server.site(default=make_response(body, **headers)).url())
    with response.file as file:
        file.seek(0)
        assert (file.read() == body, response.body, response.length) == (True, b"", len(body))


@pytest.mark.parametrize("content_type", ["application/pdf", "application/octet-stream"])
@pytest.mark.parametrize(
    ("length", "options"), [(MAX_DOCUMENT_BYTES + 1, {}), (10**6, {"no_documents": True})]
)
def test_oversized_or_disabled_document_is_not_downloaded(
    http_server, content_type, length, options
):
    start = make_response(PDF[:2000], content_type=content_type, content_length=length)
    response = send_request(http_server.site(default=start).url(), **options)
    assert (response.status, response.file, response.length) == (200, None, length)


def test_document_without_length_is_truncated_at_limit(http_server):
    handler = close_after(make_response(PDF * 40, content_length=None))
    response = send_request(http_server.site(default=handler).url())
    with response.file as file:
        assert (file.tell(), response.is_truncated) == (MAX_DOCUMENT_BYTES + 1, True)


def test_failed_download_closes_its_file(http_server, monkeypatch):
    class FullDisk(io.BytesIO):
        def write(self, data):
            raise OSError(errno.ENOSPC, "No space left on device")

    files = [io.BufferedRandom(io.BytesIO()), io.BufferedRandom(FullDisk())]
    monkeypatch.setattr(responses, "TemporaryFile", iter(files).__next__)
    stalled = send_request(
        make_request(http_server.site(default=make_response(PDF, content_length=10**6)).url(), 0.3)
    )
    with pytest.raises(CrawlerError, match="TMPDIR: No space left on device"):
        send_request(http_server.site(default=make_response(PDF)).url())
    assert (stalled.error, stalled.status) == ("timeout", 200)
    assert all(file.closed for file in files)


def test_header_values_are_percent_encoded(http_server):
    repeated = [("X-Robots-Tag", "noindex"), ("X-Robots-Tag", "bot: none")]
    repeated += [("Content-Encoding", "identity"), ("Content-Encoding", "utf8")]
    sent = make_response(
        "<p>", headers=repeated, refresh="0;url=/NAME", content_disposition="filename=NAME"
    )
    response = send_request(
        http_server.site(default=sent.replace(b"NAME", "新".encode("gbk"))).url()
    )
    assert (response.refresh, response.content_disposition) == ("0;url=/%D0%C2", "filename=%D0%C2")
    assert response.robots_tags == ("noindex", "bot: none")
    assert (response.content_encoding, response.headers) == ("identity, utf8", ())


def test_max_bytes_reads_any_media_type_and_all_headers(http_server):
    async def echo(request):
        sent = await request.reader.readexactly(int(request.headers["content-length"]))
        return make_response(
            request.method.encode() + sent, 404, content_type="image/png", vary="Origin"
        )

    request = make_request(
        http_server.site(default=echo).url(), method="POST", body=b"12345", max_bytes=6
    )
    response = send_request(request)
    assert (response.status, response.body, response.is_truncated) == (404, b"POST123", True)
    assert ("Vary", "Origin") in response.headers
