import gzip
import shutil
import subprocess
import threading
import tracemalloc
from http.server import BaseHTTPRequestHandler
from socketserver import TCPServer

import pytest

from crawler.content.media_types import MAX_DOCUMENT_BYTES, MAX_PAGE_BYTES
from crawler.core.record import InputRow
from crawler.inputs.saved import SavedPage, read_saved

pytest.importorskip("warcio")

URL = "https://a.example/1"
HTML = "<title>候鸟</title>".encode("gbk")
GZIPPED = gzip.compress(HTML)


def encode_chunked(body: bytes, size: int = 7) -> bytes:
    pieces = [body[start : start + size] for start in range(0, len(body), size)]
    return b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in [*pieces, b""])


def make_response(body: bytes, *headers: str, status: str = "200 OK") -> bytes:
    return "\r\n".join([f"HTTP/1.1 {status}", *headers, "", ""]).encode() + body


def make_record(block: bytes, *headers: str, kind: str = "response", url: str = URL) -> bytes:
    fields = [f"WARC-Type: {kind}", f"WARC-Target-URI: {url}", f"Content-Length: {len(block)}"]
    return "\r\n".join(["WARC/1.0", *fields, *headers, "", ""]).encode() + block + b"\r\n\r\n"


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "crawl.warc"


@pytest.fixture
def read_archive(archive):
    def read_archive(content: bytes) -> list[SavedPage]:
        archive.write_bytes(content)
        return list(read_saved([str(archive)]))

    return read_archive


@pytest.mark.skipif(not shutil.which("wget"), reason="needs wget")
@pytest.mark.parametrize("options", [[], ["--no-warc-compression"]])
def test_wget_archive(tmp_path, options):
    responses = {
        "/plain": make_response(
            HTML, "Content-Type: text/html", 'ETag: "1"', "Last-Modified: today"
        ),
        "/chunked": make_response(
            encode_chunked(GZIPPED), "Transfer-Encoding: chunked", "Content-Encoding: gzip"
        ),
        "/gone": make_response(b"no", "Content-Length: 2", status="404 Not Found"),
    }

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(responses[self.path])

    with TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        urls = [f"http://127.0.0.1:{server.server_address[1]}{path}" for path in responses]
        wget = ["wget", "-q", "--no-config", "--no-proxy", "--no-http-keep-alive", "-O", ".out"]
        subprocess.run([*wget, "--warc-file=crawl", *options, *urls], cwd=tmp_path, timeout=30)
        server.shutdown()

    pages = list(read_saved([str(tmp_path)]))
    assert [(page.entry.url, page.status, page.body) for page in pages] == list(
        zip(urls, [200, 200, 404], [HTML, GZIPPED, b"no"], strict=True)
    )
    plain, compressed, _ = pages
    assert (plain.content_type, plain.etag, plain.last_modified) == ("text/html", '"1"', "today")
    assert compressed.content_encoding == "gzip"
    assert all(page.fetched_at.endswith("Z") and not page.is_incomplete for page in pages)


@pytest.mark.parametrize(
    "compress",
    [
        b"".join,
        lambda records: b"".join(map(gzip.compress, records)),
        lambda records: gzip.compress(b"".join(records)),
    ],
)
def test_common_crawl_archive(read_archive, archive, compress):
    renamed = ["X-Crawler-Content-Encoding: gzip", "X-Crawler-Transfer-Encoding: chunked"]
    records = [
        make_record(b"software: x", kind="warcinfo", url=""),
        make_record(b"GET /1 HTTP/1.1\r\n\r\n", kind="request"),
        make_record(
            make_response(HTML, *renamed),
            "WARC-Date: 2025-03-05T08:00:01.5Z",
            "WARC-Truncated: length",
        ),
        make_record(b"fetchTimeMs: 1", kind="metadata"),
        make_record(make_response(b""), kind="revisit"),
        make_record(b"a.example. 1 IN A", url="dns:a.example"),
    ]
    entry = InputRow(URL, str(archive), 3)
    assert read_archive(compress(records)) == [
        SavedPage(200, HTML, entry=entry, fetched_at="2025-03-05T08:00:01Z", is_incomplete=True)
    ]


def test_resource_record_has_no_status(read_archive):
    [page] = read_archive(make_record(HTML, "Content-Type: text/html", kind="resource"))
    assert (page.body, page.status, page.content_type) == (HTML, 0, "text/html")


def test_body_shorter_than_content_length_is_incomplete(read_archive):
    [page] = read_archive(make_record(make_response(HTML, "Content-Length: 5000")))
    assert (page.body, page.is_incomplete) == (HTML, True)


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_truncated_archive_keeps_earlier_records(read_archive, compress):
    first, second = (compress(make_record(make_response(HTML))) for _ in range(2))
    for length in range(1, len(second) - 4):
        complete, *partial, failure = read_archive(first + second[:length])
        assert (complete.body, complete.is_incomplete) == (HTML, False)
        assert all(page.is_incomplete or page.body == HTML for page in partial)
        assert failure.problem.startswith("the WARC file is")


@pytest.mark.parametrize("tail", [b"junk\r\n", b"\0" * 3_000_000], ids=["junk", "zeros"])
def test_corrupt_archive(read_archive, tail):
    page, failure = read_archive(make_record(make_response(HTML)) + tail)
    assert page.body == HTML
    assert failure.problem == "the WARC file is corrupt; nothing after record 1 can be read"


def test_oversized_chunk_is_truncated_in_bounded_memory(archive):
    size = 4 * MAX_DOCUMENT_BYTES
    huge = make_response(encode_chunked(b"x" * size, size), "Transfer-Encoding: chunked")
    archive.write_bytes(gzip.compress(make_record(huge) + make_record(make_response(HTML)), 1))
    tracemalloc.start()
    try:
        truncated, following = read_saved([str(archive)])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (len(truncated.body), truncated.is_incomplete, following.body) == (
        MAX_PAGE_BYTES + 1,
        True,
        HTML,
    )
    assert peak < 3 * MAX_DOCUMENT_BYTES


def test_interim_responses_are_skipped(read_archive):
    hints = make_response(b"", "Link: </a.css>; rel=preload", status="103 Early Hints")
    interim = make_response(b"", status="100 Continue") + hints
    final = make_response(HTML, 'ETag: "1"')
    page, failure = read_archive(make_record(interim + final) + make_record(interim))
    assert (page.status, page.etag, page.body) == (200, '"1"', HTML)
    assert failure.problem == "the WARC record has no final response"
