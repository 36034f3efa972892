"""The sets of pages that are served. Every page is stored gzipped, as it is sent."""

import gzip
import json
import random
import re
import struct
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from w3lib.encoding import html_to_unicode

HUGE_PAGE_BYTES = 2_000_000
TINY_PAGE_COUNT = 4_999  # A prime, so that a host serves every page before it repeats one.
MANUAL_DIRECTORIES = {  # Debian's packages, and their HTML directories.
    "python3.11-doc": "/usr/share/doc/python3.11/html",
    "postgresql-doc-15": "/usr/share/doc/postgresql-doc-15/html",
    "openjdk-17-doc": "/usr/share/doc/openjdk-17-doc/api",
    "libeigen3-doc": "/usr/share/doc/libeigen3-dev/html",
}

# A meta refresh, frame, base URL or script could redirect a crawler to the page's real site.
_REDIRECT_PATTERNS = (
    re.compile(rb"""http-equiv\s*=\s*["']?\s*refresh"""),
    re.compile(rb"<frame(?=\s)"),
    re.compile(rb"<iframe\b[^<>]*?\ssrc"),
    re.compile(rb"<base\b[^<>]*?\shref"),
    re.compile(rb"location(?=(?:\.href)?\s*(?:=|\.(?:replace|assign)\s*\()\s*[a-z_$`])"),
    re.compile(rb"""location(?=(?:\.href)?\s*(?:=|\.\w+\s*\()\s*["'](?:http|\\?/\\?/))"""),
)
_CHARSET_DECLARATION = re.compile(r"""(<meta[^>]+charset\s*=\s*["']?)[\w-]+""", re.IGNORECASE)
_TITLE = re.compile(r"<title[^>]*>([^<]*)", re.IGNORECASE)
_HAN = re.compile(r"[\u4e00-\u9fff]")
_KANA = re.compile(r"[\u3040-\u30ff]")


def read_pages(directory: Path, max_count: int | None = None) -> list[bytes]:
    """The pages in `directory`, shuffled so that a short list is a representative sample."""
    paths = sorted([*directory.rglob("*.html"), *directory.rglob("*.html.gz")])
    random.Random(0).shuffle(paths)
    return [_read_page(path) for path in paths[:max_count]]


def read_sites(directory: Path) -> list[list[bytes]]:
    """Each host's pages. labels.jsonl gives the `host` of each `id` in pages/."""
    sites = defaultdict(list)
    for label in map(json.loads, (directory / "labels.jsonl").read_bytes().splitlines()):
        sites[label["host"]].append(_read_page(directory / "pages" / f"{label['id']}.html.gz"))
    return list(sites.values())


def generate_distinct_pages(pages: Sequence[bytes], count: int) -> Iterator[bytes]:
    """`count` unique pages: each repetition of a page has a different last sentence."""
    yield from pages[:count]
    # Each page is compressed once, as an unterminated gzip stream; only the suffixes differ.
    prefixes = []
    for html in map(gzip.decompress, pages[: max(0, count - len(pages))]):
        stream = zlib.compressobj(6, wbits=31)
        prefix = stream.compress(html) + stream.flush(zlib.Z_SYNC_FLUSH)
        prefixes.append((prefix, zlib.crc32(html), len(html)))
    for number in range(len(pages), count):
        prefix, checksum, size = prefixes[number % len(pages)]
        suffix = f"<p>Filed under {_spell_number(number)}.</p>".encode()
        trailer = struct.pack("<II", zlib.crc32(suffix, checksum), size + len(suffix))
        yield prefix + zlib.compress(suffix, wbits=-15) + trailer


def create_gbk_pages(pages: list[bytes]) -> list[bytes]:
    texts = (html_to_unicode(None, gzip.decompress(page))[1] for page in pages)
    return [
        _compress_page(_CHARSET_DECLARATION.sub(r"\1gbk", text).encode("gbk", "xmlcharrefreplace"))
        for text in texts
        if (title := _TITLE.search(text)) and _HAN.search(title[1]) and not _KANA.search(title[1])
    ]


def create_tiny_pages() -> list[bytes]:
    html = (
        "<!doctype html><meta charset=utf-8><title>{0} bridge reopens | Town News</title>"
        "<h1>{0} bridge reopens</h1><p>Traffic is moving again after a month of repairs."
    )
    names = (_spell_number(number).title() for number in range(TINY_PAGE_COUNT))
    return [_compress_page(html.format(name).encode()) for name in names]


def create_huge_pages(pages: list[bytes]) -> list[bytes]:
    """A sample of the pages, each with its body repeated until it has HUGE_PAGE_BYTES."""
    huge_pages = []
    for html in map(gzip.decompress, pages[:50]):
        body = html[max(html.lower().find(b"<body"), 0) :] or b" "
        huge_pages.append(
            _compress_page((html + body * (HUGE_PAGE_BYTES // len(body) + 1))[:HUGE_PAGE_BYTES])
        )
    return huge_pages


def _spell_number(number: int) -> str:
    """Spell the digits as syllables: pages that differ only in digits would count as duplicates."""
    syllables = ("ba", "de", "fi", "go", "ku", "la", "me", "ni", "ro", "tu")
    return "".join(syllables[int(digit)] for digit in f"{number:04}")


def _read_page(path: Path) -> bytes:
    file_bytes = path.read_bytes()
    html = bytearray(gzip.decompress(file_bytes) if path.suffix == ".gz" else file_bytes)
    lowercase_html = html.lower()
    match_ends = [
        match.end() for pattern in _REDIRECT_PATTERNS for match in pattern.finditer(lowercase_html)
    ]
    for end in match_ends:
        html[end - 1] = ord("x")  # Corrupting the keyword disables the redirect.
    return file_bytes if path.suffix == ".gz" and not match_ends else _compress_page(bytes(html))


def _compress_page(html: bytes) -> bytes:
    return gzip.compress(html, compresslevel=6)
