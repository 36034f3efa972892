"""Streaming, recovering parsers for sitemaps (sitemaps.org), RSS, Atom, OPML and HTML exports.

They share html.parser's tokenizer. Expat stops at the first error, and libxml2's recovery mode
silently turns `?a=1&size=4` into `?a=1=4`.
"""

import html
import re
from collections.abc import Iterable, Iterator
from html.parser import HTMLParser
from operator import itemgetter
from typing import NamedTuple

from crawler.core.errors import UsageError
from crawler.core.record import InputRow
from crawler.inputs.formats.detection import XML_ROOTS
from crawler.inputs.formats.streams import MAX_LINE_CHARS, check_length
from crawler.inputs.formats.url_text import resolve_link, strip_url

MAX_DEPTH = 100
_MEDIA = ("image", "video")
_ESCAPE = re.compile(r"(&(?:amp|lt|gt|quot|apos|#\d{1,7}|#x[0-9a-fA-F]{1,6});)|[\0-\x1f]")
_ENTRY_END_TAG = re.compile(r"</(?:\w+:)?(?:loc|link|item|entry)>|\s<outline\s")


class SitemapReference(InputRow, gc=False):
    """An entry that names another sitemap instead of a page."""


class _Element(NamedTuple):
    name: str  # Lowercase, without the namespace prefix.
    prefix: str
    attributes: dict[str, str | None]
    base_url: str
    line: int


class LinkParser(HTMLParser):
    """Reads links from attributes (HTML, OPML). Subclasses read them from element text."""

    def __init__(self, name: str, base_url: str = "") -> None:
        super().__init__()
        self._name, self._base_url = name, base_url
        self._stack, self._rows = list[_Element](), list[InputRow]()
        self._text: str | None = None  # Not None while the innermost element's text is collected.
        self._is_root_open, self._error = False, ""

    def read_rows(self, texts: Iterable[str]) -> Iterator[InputRow]:
        """Yield every recoverable entry, then raise UsageError if others may be missing."""
        for text in texts:
            self.feed(text.replace("&", "&amp;"))  # Disables HTML entities: "&copy=1" is a query.
            yield from self._rows
            self._rows.clear()
            check_length(self._name, self.getpos()[0], self._text or "")
            check_length(self._name, self.getpos()[0], self.rawdata, 8 * MAX_LINE_CHARS)
        self.close()
        yield from self._rows
        if self._is_root_open:
            self._error = f"line {self.getpos()[0]}: truncated XML; the root element is not closed"
        if self._error:
            raise UsageError(f"{self._name}, {self._error}")

    def set_cdata_mode(self, *_: object, **__: object) -> None:
        """XML has no raw text elements, such as HTML's <title> and <script>."""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._flush_text()
        (prefix, _, name), line = tag.rpartition(":"), self.getpos()[0]
        base_url = self._stack[-1].base_url if self._stack else self._base_url
        if attributes := dict(attrs):
            base_url = resolve_link(base_url, attributes.get("xml:base") or "") or base_url
            if _ENTRY_END_TAG.search(self.get_starttag_text() or ""):
                self._error = f"line {line}: malformed XML; an unclosed tag or quote hides entries"
        if name in XML_ROOTS and not self._is_inside("item", "entry"):
            self._is_root_open, self._stack = True, []
        self._start_element(element := _Element(name, prefix, attributes, base_url, line))
        if "href" not in attributes:  # Links are void elements, and often left unclosed.
            self._stack[MAX_DEPTH:] = [element]  # Past the limit, it replaces the innermost one.

    def handle_endtag(self, tag: str) -> None:
        self._flush_text()
        prefix, _, name = tag.rpartition(":")
        if (name, prefix) in map(itemgetter(0, 1), reversed(self._stack)):
            while (element := self._stack.pop())[:2] != (name, prefix):
                self._end_element(element)
            self._end_element(element)
        if name in XML_ROOTS and not self._is_inside("item", "entry"):
            self._is_root_open = False

    def handle_data(self, data: str) -> None:
        if self._text is not None:
            self._text += data

    def unknown_decl(self, data: str) -> None:
        self.handle_data(data.removeprefix("CDATA["))

    def _flush_text(self) -> None:
        text, self._text = self._text, None
        if text is not None:
            self._handle_text(self._stack[-1], _unescape_url(text))

    def _is_inside(self, *names: str) -> bool:
        return not {*map(itemgetter(0), self._stack)}.isdisjoint(names)

    def _start_element(self, element: _Element) -> None:
        if element.name in ("a", "outline"):
            values = [*map(element.attributes.get, ("href", "url", "htmlurl", "xmlurl"))]
            label = element.attributes.get("text") or ""
            url = next(filter(None, values), label if re.match("https?://", label) else "")
            if url and not url.startswith("#"):
                self._rows.append(InputRow(_unescape_url(url), self._name, element.line))

    def _handle_text(self, element: _Element, url: str) -> None: ...

    def _end_element(self, element: _Element) -> None: ...


class SitemapParser(LinkParser):
    def _start_element(self, element: _Element) -> None:
        # Some generators omit the <loc>. Those of images and videos are not pages.
        is_link = element.name == "loc" or (element.name == "url" and not self._is_inside("url"))
        if is_link and element.prefix not in _MEDIA and "href" not in element.attributes:
            self._text = None if self._is_inside(*_MEDIA) else ""

    def _handle_text(self, element: _Element, url: str) -> None:
        if url or element.name == "loc":
            names = (parent.name for parent in reversed(self._stack))
            parent = next((n for n in names if n in ("url", "sitemap", "sitemapindex")), "url")
            url = resolve_link(element.base_url, url) if url.startswith("/") else url
            row_type = InputRow if parent == "url" else SitemapReference
            self._rows.append(row_type(url, self._name, element.line))


class FeedParser(LinkParser):
    _item: _Element | None = None
    _best_link: tuple[tuple[bool, ...], InputRow] | None = None  # With its rank; lowest wins.

    def _start_element(self, element: _Element) -> None:
        name, prefix, attributes, *_ = element
        if name in ("item", "entry") and (not self._item or self._item[:2] == (name, prefix)):
            self._end_element(self._item or element)  # The previous item may lack its end tag.
            self._item = element
        elif self._item and name in ("link", "guid", "id") and not self._is_inside("source"):
            relation = attributes.get("rel") or attributes.get("ispermalink") or "true"
            if relation.lower() in ("alternate", "true") and "href" in attributes:
                self._handle_text(element, _unescape_url(attributes["href"] or ""))
            elif relation.lower() in ("alternate", "true"):
                self._text = ""

    def _handle_text(self, element: _Element, url: str) -> None:
        if self._item and url and (element.name == "link" or url.startswith(("http", "/"))):
            media_type = element.attributes.get("type") or ""
            rank = (
                [each for each in self._stack[-2:] if each is not element][-1:] != [self._item],
                element.name != "link",
                bool(media_type) and "html" not in media_type.lower(),
                element.prefix != self._item.prefix,
                not media_type,
            )
            if not self._best_link or rank < self._best_link[0]:
                url = resolve_link(element.base_url, url)
                self._best_link = rank, InputRow(url, self._name, element.line)

    def _end_element(self, element: _Element) -> None:
        if self._item and (element is self._item or not self._stack):
            empty_row = InputRow("", self._name, self._item.line)
            self._rows.append(self._best_link[1] if self._best_link else empty_row)
            self._item = self._best_link = None


def _unescape_url(text: str) -> str:
    return text and strip_url(_ESCAPE.sub(lambda match: html.unescape(match[1] or ""), text))
