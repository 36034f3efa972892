"""A parsed page: its `<title>`, its meta elements and its visible text nodes.

Most of a page lies below the headline, so only a prefix is parsed where that is sufficient. Work
that visits every node runs in the parser's C code or in one comprehension.
"""

import re
from hashlib import sha1
from html import escape
from itertools import compress, count, islice
from operator import mul, not_

import turbohtml
from turbohtml import Element, Namespace, NodeFilter, NodeIterator, Text

from crawler.titles.excerpt import find_excerpt, limit_tags
from crawler.titles.text import (
    ASCII_PUNCTUATION,
    DELIMITER,
    MAX_TITLE_CHARS,
    collapse_whitespace,
    join_lines,
    normalize_texts,
)

MAX_TAGS = 60_000  # A tag can cost microseconds and a kilobyte, however short it is.
_MAX_TEXT_NODES = 20_000
_MAX_NODE_CHARS = 170
_MAX_META_ELEMENTS = 300
_MIN_EXCERPT_TEXT_SIZE = 200

_XML_ONLY_SYNTAX = re.compile(
    r"<((?!br\b)[a-z][\w:]*+)((?:\s[^<>]*)?)/>|<!\[CDATA\[((?:(?!<!\[).)*?)\]\]>", re.S
)
_ASCII_WHITESPACE = re.compile(r"[\t\n\f\r ]+")
_LONG_NUMBER = re.compile(rb"[0-9][0-9]{4,}")  # A normalized date or time is one.
_TOKEN_CHARACTERS = bytes(  # Maps a digit to "0", a letter to "a", and the rest to a space.
    48 if code in b"0123456789" else 97 if bytes([code]).isalpha() or code in b"-_" else 32
    for code in range(256)
)
_TOKEN = re.compile(rb"^(?=.{8}).*?[0-9][A-Za-z]")
_MAX_TOKEN_CANDIDATES = _MAX_IMAGES = 20
_MAX_CAPTION_LENGTH = 600
_NON_TEXT = "script,style,noscript,template,title,svg,iframe,select,textarea,rt,rp,annotation"
# React streams finished content in hidden elements whose ids start with "S:".
_POSSIBLY_HIDDEN = "[hidden]:not([id^='S:']), [style*=none i], [style*=hidden i]"
_HIDING_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.I)
_DECORATIONS = (
    "button, [aria-hidden=true], [class*=sr-only], [class*=screen-reader], [class*=visually],"
    " .hidden, .hide, .d-none, .headerlink, .mw-editsection, [class*=material-icons]"
)
_BADGE_CLASS = re.compile(
    r"badge|\b(pill|chip|tag|label|lozenge|flag|status|flair|new|hot)\b", re.I
)


class HtmlDocument:
    def __init__(self, html: str, url: str | None = None, selector: str | None = None) -> None:
        self.url = url
        self.is_prefix = False
        self.source_length = len(html)
        html = limit_tags(html, MAX_TAGS)
        self.is_truncated = len(html) < self.source_length
        self.tree = turbohtml.parse(html, positions=False, scripting=True)
        """After construction, its body has no scripts and no hidden elements."""
        self.raw_title = self._read_title()
        self.meta: dict[str, list[str]] = {}
        """The contents of meta elements, by lowercase name, property, itemprop or http-equiv."""
        for element in islice(self.tree.iter_elements("meta"), _MAX_META_ELEMENTS):
            get = element.attr
            name = get("property") or get("name") or get("itemprop") or get("http-equiv")
            if name and (content := get("content")):
                self.meta.setdefault(name.lower(), []).append(content)
        link = self.tree.select_one("link[rel~=canonical i]")
        self.canonical = (link and link.attr("href")) or ""
        self.scripts = list(self.tree.iter_elements("script"))
        self.selected_text = self._select_text(selector) if selector else None
        self.body = self.tree.find("body") or Element("body")  # A frameset has none.
        _remove_invisible(self.body)
        self.read_text_nodes()

    def compute_fingerprint(self) -> str:
        """Equal for pages with the same `<title>` and text, apart from numbers and tokens."""
        # Short numbers count near the start: "Chapter 3" differs from "Chapter 4".
        start = DELIMITER.join(self.plain_keys[:30])
        words = self._plain_bytes + b"".join(self.keys)
        for token in _find_tokens(self._plain_text):
            start, words = (
                each.replace(token, b"").replace(token.lower(), b"") for each in (start, words)
            )
        data = (self.raw_title or "").encode() + _LONG_NUMBER.sub(b"", start)
        data += words.translate(None, b"0123456789")
        if self.text_length < _MAX_CAPTION_LENGTH:  # The pages of a gallery differ only in images.
            for image in islice(self.body.iter_elements("img"), _MAX_IMAGES):
                data += (image.attr("src") or "").partition("?")[0].encode()
        return sha1(data, usedforsecurity=False).hexdigest()[:16]

    def _read_title(self) -> str | None:
        """https://html.spec.whatwg.org/multipage/dom.html#document.title"""
        first = self.tree.find("title")  # Much faster than iterating, and nearly always enough.
        is_in_head = first and getattr(first.parent, "tag", None) == "head"
        for element in [first] if first and is_in_head else self.tree.iter_elements("title"):
            if element.namespace is Namespace.HTML and not element.closest("template"):
                title = _ASCII_WHITESPACE.sub(" ", element.text).strip(" ")
                self.is_truncated |= len(title) > MAX_TITLE_CHARS
                return title[:MAX_TITLE_CHARS]
        return None

    def read_text_nodes(self) -> None:
        """Fill parallel lists, with one item for each text node that has a letter or a digit."""
        texts = list(map(str.strip, islice(self.body.strings, _MAX_TEXT_NODES)))
        nodes = compress(NodeIterator(self.body, NodeFilter.SHOW_TEXT), texts)
        texts = list(filter(None, texts))
        starts = [text[:_MAX_NODE_CHARS] for text in texts]
        keys = normalize_texts(starts)
        self.nodes: list[Text] = list(compress(nodes, keys))  # type: ignore[arg-type]
        self.texts, self.keys = list(compress(starts, keys)), list(filter(None, keys))
        """These have only the first _MAX_NODE_CHARS characters of each node."""
        self.link_flags = [node.closest("a[href]") is not None for node in self.nodes]
        plain_flags = list(map(not_, self.link_flags))
        self.plain_keys = list(compress(self.keys, plain_flags))
        self.plain_sizes = list(map(mul, map(len, self.keys), plain_flags, strict=True))
        self._plain_text = " ".join(compress(compress(texts, keys), plain_flags)).encode()
        self._plain_bytes = self._plain_text.translate(None, ASCII_PUNCTUATION)
        self.text_length = len(self._plain_bytes)
        self._index_by_id: dict[int, int] = {}

    def find_node_index(self, node: Text) -> int:
        """The index of `node` in `nodes`, or -1."""
        self._index_by_id = self._index_by_id or dict(zip(map(id, self.nodes), count()))
        return self._index_by_id.get(id(node), -1)

    def _select_text(self, selector: str) -> str | None:
        for element in self.tree.select(selector)[:20]:
            _remove_invisible(element)
            if text := collapse_whitespace(element.attr("content") or "") or get_text(element):
                return text
        return None


def _find_tokens(text: bytes) -> list[bytes]:
    """Request ids and the like: long ASCII words that mix digits and letters."""
    shape, end, tokens = text.translate(_TOKEN_CHARACTERS) + b" ", 0, []
    for _ in range(_MAX_TOKEN_CANDIDATES):
        if (offset := shape.find(b"0a", end)) < 0:
            break
        start, end = shape.rfind(b" ", 0, offset) + 1, shape.find(b" ", offset)
        if _TOKEN.search(word := text[start:end]):
            tokens.append(word.translate(None, ASCII_PUNCTUATION))
    return tokens


def parse_html_prefix(html: str, url: str | None) -> HtmlDocument:
    """Parse an excerpt around the headline, or all of `html` if the excerpt has little text."""
    if excerpt := find_excerpt(html):
        document = HtmlDocument(excerpt.source, url)
        prose_size = sum([size for size in document.plain_sizes if size > 40])
        size = document.text_length if excerpt.has_headline else prose_size
        if document.raw_title and size >= _MIN_EXCERPT_TEXT_SIZE:
            document.is_prefix, document.source_length = True, excerpt.end
            return document
    return HtmlDocument(html, url)


def convert_xhtml(source: str) -> str:
    """Rewrite empty-element tags and CDATA sections, which an HTML parser misreads."""
    return _XML_ONLY_SYNTAX.sub(
        lambda match: match.expand(r"<\1\2></\1>") if match[1] else escape(match[3], quote=False),
        source,
    )


def get_text(element: Element) -> str:
    """The text of `element` on one line. Removes permalinks, icons and badges from the tree."""
    if len(element) == 1 and type(child := element[0]) is Text:
        return collapse_whitespace(child.data)
    element.remove(_DECORATIONS)
    size = len(element.text.strip())
    for inner in list(islice(element.iter_elements(), 30)):
        if inner is element:
            continue
        if inner.tag in ("br", "div", "p"):
            inner.insert_before(Text("\r"))  # The parser leaves no carriage return in the source.
        elif len(text := inner.text.strip()) < 20 and len(text) < size:
            is_permalink = inner.tag == "a" and len(text) < 3 and not any(map(str.isalnum, text))
            if is_permalink or (2 * len(text) < size + 4 and _is_badge(inner)):
                inner.extract()
    return join_lines(element.text.split("\r", 20))


def _is_badge(element: Element) -> bool:
    return bool(_BADGE_CLASS.search(element.attr("class") or element.tag))


def _remove_invisible(root: Element) -> None:
    root.remove(_NON_TEXT)
    root_size = 0
    for element in root.select(_POSSIBLY_HIDDEN)[:2000]:
        if element.attr("hidden") is not None or _HIDING_STYLE.search(element.attr("style") or ""):
            # Many pages hide all of their content until a script has run.
            if len(element) > 1 and (size := sum(map(len, element.stripped_strings))) > 300:
                root_size = root_size or sum(map(len, root.stripped_strings))
                if size * 2 > root_size:
                    return
            if not (len(element) == 1 and getattr(element[0], "tag", None) == "math"):
                element.extract()
