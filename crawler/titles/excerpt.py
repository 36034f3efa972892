"""Selects the part of a page's source that is worth parsing.

String searches decide only how much is parsed. Everything that is believed comes from the tree.
"""

import re
from typing import NamedTuple

# The excerpt's extent around the headline. Counting characters would make its text depend on the
# URLs that the markup repeats.
_PARAGRAPHS_BELOW, _MIN_TAGS_BELOW, _MAX_TAGS_BELOW, _TAGS_ABOVE = 5, 60, 600, 24
_MAX_H1_DISTANCE = 40_000
_MIN_HEADLINE_BYTES = 24

_TITLE_START = re.compile(r"\s*([^&<'\"‘’“”–—|_\n-]{4,14})")
_HEADING = re.compile(r"<h[1-3][^<>]*>(.{8,800}?)</h", re.S)
_TAG = re.compile(r"<[^<>]*>")
_METADATA = re.compile(r"<(?:(?i:meta|link) |script[^>]{0,80}ld\+json)")
_RAW_TEXT_DELIMITERS = (("<script", "</script"), ("<style", "</style"), ("<!--", "-->"))


class Excerpt(NamedTuple):
    source: str  # The head, and the markup around the headline.
    end: int  # Its end offset in the page.
    has_headline: bool  # Whether a heading displays a long start of <title>.


def find_excerpt(html: str) -> Excerpt | None:
    if (title_end := html.find("</title>")) < 0:
        return None
    title = html[html.rfind(">", 0, title_end) + 1 : title_end].lstrip()
    start = head_end = max(title_end, html.find("</head>", title_end))
    offset = end = _find_headline_offset(html, title, head_end)
    if offset < 0:
        return None
    heading = _HEADING.match(html, html.rfind("<h", head_end, offset))
    text = _TAG.sub("", heading[1]).strip() if heading else ""
    has_headline = len(text.encode()) >= _MIN_HEADLINE_BYTES and title.startswith(text[:12])
    if heading and has_headline and head_end > title_end:
        start = _skip_menus(html, head_end, heading.start())
    for _ in range(_PARAGRAPHS_BELOW):
        end = html.find("</p>", end + 1) % (len(html) + 1)
    if end - offset > 10_000:
        end = _skip_tags(html, offset, end, _MAX_TAGS_BELOW // (1 + has_headline))
    else:
        end = max(end, _skip_tags(html, offset, offset + 8_000, _MIN_TAGS_BELOW))
    if start - head_end + len(html) - end < 0.1 * len(html):
        return None
    return Excerpt(html[:head_end] + html[start:end], end, has_headline)


def limit_tags(html: str, max_count: int) -> str:
    """`html` itself, or its start if it has more than `max_count` tags."""
    if len(html) <= 3 * max_count or html.count("<") <= max_count:
        return html
    return "<".join(html.split("<", max_count)[:-1])


def _skip_tags(html: str, start: int, end: int, count: int) -> int:
    """The offset of the last of `count` tags in `html[start:end]`, or `end` if it has fewer."""
    pieces = html[start:end].split("<", count)
    return min(end, len(html)) - (len(pieces[-1]) + 1 if len(pieces) > count else 0)


def _find_headline_offset(html: str, title: str, head_end: int) -> int:
    """The offset where the start of `title` is first displayed, or of the next h1; else -1."""
    if start := _TITLE_START.match(title):
        offset = head_end
        for _ in range(12):
            if (offset := html.find(start[1].rstrip(), offset + 1)) < 0:
                break
            if html[max(offset - 80, 0) : offset].rstrip().endswith(">"):
                return max(offset, html.find("</h1>", offset, offset + _MAX_H1_DISTANCE))
    return html.find("</h1>", head_end)


def _skip_menus(html: str, head_end: int, heading_start: int) -> int:
    """An offset a few tags above the heading, unless that would skip metadata."""
    window = html[max(heading_start - 4_000, head_end) : heading_start]
    start = heading_start - len(window) + len(window.rsplit("<", _TAGS_ABOVE)[0])
    for opening, closing in _RAW_TEXT_DELIMITERS:
        opened = html.rfind(opening, head_end, start)
        if opened >= 0 and html.find(closing, opened, start) < 0:
            start = opened
    return head_end if _METADATA.search(html, head_end, start) else start
