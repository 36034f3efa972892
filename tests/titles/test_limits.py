"""Broken and hostile input: always a result, in bounded time and memory."""

import subprocess
import sys
import time

import pytest

from crawler import purify
from crawler.content.media_types import MAX_PAGE_BYTES
from crawler.titles.text import MAX_TITLE_CHARS

TITLE = b"<title>Tide tables for June | Example</title>"
MILLION = 1_000_000

HOSTILE = {
    "giant title": lambda: b"<title>" + b"word " * MILLION,
    "giant h1": lambda: TITLE + b"<h1>" + b"word " * MILLION,
    "separators": lambda: b"<title>" + b"a - b | c_" * 100_000 + b"</title>",
    "only separators": lambda: b"<title>a" + b"- -- :: |" * 100_000 + b"b</title>",
    "dashes": lambda: b"<title>a" + b"-" * 900 + b"b</title>",
    "deep nesting": lambda: TITLE + b"<div>" * MILLION,
    "nested headings": lambda: TITLE + b"<h2 class=title><a><div>some words " * 100_000,
    "many h1s": lambda: TITLE + b"<h1>a</h1>" * 400_000,
    "many titles": lambda: b"<svg><title>a</title></svg>" * 150_000,
    "many attributes": lambda: (
        TITLE + b"<p " + b" ".join(b"a%d" % n for n in range(400_000)) + b">"
    ),
    "formatting": lambda: TITLE + b"".join(b"<p><b id=%d>x" % n for n in range(100_000)),
    "unclosed formatting": lambda: b"<h1>" + b"".join(b'<b x="<%d"><p>t' % n for n in range(6000)),
    "reopened formatting": lambda: (
        b"".join(b"<p><b id=%d>" % n for n in range(400)) + b"<p>x" * MILLION
    ),
    "hidden nesting": lambda: TITLE + b"<div hidden><i></i>some words " * 100_000,
    "deep lines": lambda: TITLE + b"<span>" * 500 + b"a<br>" * 200_000,
    "open comments": lambda: TITLE + b"<!--" * MILLION,
    "open tags": lambda: b"<html>" + b"<meta <link <svg <script " * 150_000,
    "brackets": lambda: b"<html>" + b"<" * (4 * MILLION),
    "linked data": lambda: (
        TITLE + b'<script type="application/ld+json">' + b'"headline":"' * 300_000
    ),
    "undeclared GBK": lambda: "<title>新闻".encode("gbk") + "新闻".encode("gbk") * MILLION,
}


@pytest.fixture(scope="module")
def reference_seconds():
    """The CPU time of an ordinary page of the maximum size, on this machine."""
    html = TITLE + b"<p>Some <b>words</b> in a paragraph of a long page.</p>" * 90_000
    purify(TITLE)
    start = time.process_time()
    purify(html)
    return time.process_time() - start


@pytest.mark.parametrize("method", ["best", "classic"])
@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_pages_take_bounded_time(name, method, reference_seconds):
    html = HOSTILE[name]()
    start = time.process_time()
    result = purify(html, method=method)
    assert time.process_time() - start < 40 * reference_seconds
    assert len(result.title or "") <= MAX_TITLE_CHARS
    assert bool(result.title) != bool(result.error)


def test_giant_title_is_capped_and_flagged():
    result = purify(b"<title>" + b"word " * 500_000 + b"</title>")
    assert (len(result.raw_title), result.truncated) == (MAX_TITLE_CHARS, True)


def test_title_beyond_cap_is_reported_as_cut():
    result = purify(b"<script>" + b" " * MAX_PAGE_BYTES + b"</script>" + TITLE)
    assert (result.error, result.truncated) == ("no_title", True)


def test_purifier_imports_no_network_or_numeric_library():
    code = "import sys, crawler.titles.purifier; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "turbohtml" in modules
    assert not modules & {"asyncio", "aiohttp", "numpy"}
