"""Documents through the commands and the library."""

import gzip
import os

import brotli
import pytest

import crawler
from crawler.content.media_types import MAX_PAGE_BYTES
from tests.document_files import (
    build_encrypted_pdf,
    build_scanned_pdf,
    build_titled_pdf,
    build_word_document,
    serialize_office_file,
)
from tests.loopback import get_headline, html, make_response
from tests.running import fetch

TIDES = build_titled_pdf("Tide tables", title="Draft")
PDF = "application/pdf"


def test_a_crawl(http_server):
    named = 'attachment; filename="停水通知.pdf"'
    routes = {
        "/plain": make_response(TIDES, content_type=PDF, x_robots_tag="noindex"),
        "/mislabelled": make_response(gzip.compress(TIDES), content_encoding="gzip"),
        "/large": make_response(
            build_titled_pdf("Tide tables", padding=MAX_PAGE_BYTES), content_type=None
        ),
        "/word": make_response(
            serialize_office_file(build_word_document(("Tide tables", "Title"))),
            content_type="application/msword",
        ),
        "/scan": make_response(build_scanned_pdf(), content_type=PDF, content_disposition=named),
        "/locked": make_response(build_encrypted_pdf(), content_type=PDF),
        "/huge": make_response(content_type=PDF, content_length=10**9),
    }
    site = http_server.site(routes)
    records = sorted(fetch([*map(site.url, routes), site.url("/1")]), key=lambda r: r.line)
    assert [record.title or record.cause for record in records] == [
        *["Tide tables"] * 4,
        *("停水通知", "encrypted", "too_large", get_headline("1")),
    ]
    first = records[0]
    assert (first.raw_title, first.content_type, first.noindex) == ("Draft", PDF, True)
    assert not any(record.truncated for record in records)


def test_no_documents(http_server):
    site = http_server.site(
        {"/a": make_response(TIDES, content_type=PDF), "/b": make_response(TIDES)}
    )
    records = fetch([site.url("/a"), site.url("/b")], no_documents=True)
    assert [(record.error, record.content_type) for record in records] == [("not_html", PDF)] * 2


def test_purify_takes_a_documents_bytes():
    assert crawler.purify(TIDES).title == "Tide tables"


def test_saved_documents_and_a_warc_file(cli_runner):
    pytest.importorskip("warcio")
    (directory := cli_runner.directory / "saved").mkdir()
    (directory / "a.pdf").write_bytes(TIDES)
    answers = [
        make_response(
            build_scanned_pdf(),
            content_type=PDF,
            content_disposition="inline; filename=Harbour_plan.pdf",
        ),
        make_response(brotli.compress(TIDES), content_encoding="br", x_robots_tag="none"),
        make_response(brotli.compress(html("The ferry is back").encode()), content_encoding="br"),
    ]
    head = b"WARC/1.0\r\nWARC-Type: response\r\nWARC-Target-URI: http://a.example/%d\r\n"
    head += b"Content-Length: %d\r\n\r\n%b\r\n\r\n"
    warc = b"".join(head % (number, len(one), one) for number, one in enumerate(answers))
    (directory / "b.warc").write_bytes(warc)
    cli_runner.run("purify", "saved", "-o", "saved.jsonl")
    records = cli_runner.records(cli_runner.directory / "saved.jsonl")
    assert [(record["title"], record["noindex"]) for record in records] == [
        ("Tide tables", False),
        ("Harbour plan", False),
        ("Tide tables", True),
        ("The ferry is back", False),
    ]


def test_the_demo_has_a_pdf_and_ignores_proxy_variables(cli_runner):
    proxies = {"ALL_PROXY": "socks5://127.0.0.1:1", "http_proxy": "ftp://127.0.0.1:1"}
    cli_runner.run("demo", env=os.environ | proxies)
    records = cli_runner.records(cli_runner.directory / "output" / "demo.jsonl")
    titles = [record["title"] for record in records if record["content_type"] == PDF]
    assert titles == ["关于开展节水型校园创建工作的通知"]


def test_explain(http_server, cli_runner):
    (cli_runner.directory / "a.pdf").write_bytes(TIDES)
    site = http_server.site({"/a": make_response(TIDES, content_type=PDF)})
    for place in ("a.pdf", site.url("/a")):
        told = cli_runner.run("explain", place).stdout
        assert "Tide tables" in told and "Draft" in told
