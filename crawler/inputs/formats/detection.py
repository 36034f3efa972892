"""Detects a list's format from its first bytes. Parses nothing."""

import re
from typing import Literal

from crawler.core.errors import UsageError
from crawler.inputs.formats.streams import CHUNK_BYTES, PeekableChunks
from crawler.inputs.formats.url_text import BLANKS, classify_url

type XmlFormat = Literal["sitemap", "sitemap_index", "xml_feed", "outline", "html_links"]
type JsonFormat = Literal["json_array", "json_feed", "json_bookmarks"]
# "lines" is plain text, a table or JSON Lines. In "url_lines", the first line is only a URL.
type ListFormat = XmlFormat | JsonFormat | Literal["lines", "url_lines", "workbook"]

FEED_FORMATS = ("xml_feed", "json_feed")
SITEMAP_FORMATS = ("sitemap", "sitemap_index", *FEED_FORMATS)
XML_ROOTS: dict[str, XmlFormat] = {"urlset": "sitemap", "sitemapindex": "sitemap_index"}
XML_ROOTS |= {"rss": "xml_feed", "rdf": "xml_feed", "feed": "xml_feed", "opml": "outline"}

_ARCHIVE = "is a bzip2, xz, zstd, 7z, RAR or LZ4 file: unpack it first (only gzip is read directly)"
_UNSUPPORTED_SIGNATURES = {
    (b"%PDF",): "is a PDF: copy its URLs into a text file, one a line",
    (b"{\\rt",): "is rich text (RTF): save it as plain text",
    (b"PAR1",): "is a Parquet file: export it as CSV",
    (b"BZh9", b"\xfd7zX", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf", b"Rar!", b"mozL"): _ARCHIVE,
}
_COMMENTS = r"\A[\s\ufeff]*+(?:(?:#|//\s|```).*\n\s*+)*+"
_XML_ROOT = rf"(?<![^\s>\ufeff\0])(?<!\w )<(?:[\w.-]+:)?({'|'.join(XML_ROOTS)})[\s/>]"
# A pipe is sampled up to its root element, or its first line that opens no markup or JSON object.
_PIPE_SAMPLE_END = re.compile(rf"{_XML_ROOT}|{_COMMENTS}(?!<(?!https?:)|\{{\s*\n).+\n", re.I)
# Before a root element, these show that it is embedded in a page, an image, a table or JSON.
_OTHER_CONTENT = re.compile(
    r"(?ims)<(?:html|head|body|title|svg|\w+:x[am]pmeta|\?xpacket)\b"
    r"|\A[\[{]\s*[\[{\"]|\A(?!<).*(?:^|[,;\t|])\"?https?://"
)
_FORMAT_PATTERNS: dict[ListFormat, str] = {
    "url_lines": r"https?://\S+[^\S\n]*(?:\n|$)",
    "json_array": r'\[(?![^][]*]\()\s*(?:[{"]|\[\s*["\d]|(?m:]?$))',  # Not [a](b).
    "lines": r"\{.*\}\s*\n\s*\{",  # JSON Lines, whatever its keys.
    "json_feed": r'\{(?s:.*"version"\s*:\s*"https?:[\\/]+jsonfeed\.org'
    r'|(?=.*"items"\s*:\s*\[).*"(?:feed_url|content_html|content_text)"\s*:)',
    "json_bookmarks": r'\{(?s:.*)(?:"roots"\s*:\s*\{|"text\\?/x-moz-place-container")',
}


class NotAListError(UsageError):
    """The content is in no list format."""


def is_workbook(name: str, signature: bytes) -> bool:
    """Raise NotAListError if the four bytes of `signature` mark an unsupported binary format."""
    for signatures, message in _UNSUPPORTED_SIGNATURES.items():
        if signature in signatures:
            raise NotAListError(f"{name} {message}")
    return signature in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def detect_text_format(name: str, text: PeekableChunks[str], is_pipe: bool) -> ListFormat:
    sample = text.peek(CHUNK_BYTES, until=_PIPE_SAMPLE_END if is_pipe else None).lstrip(BLANKS)
    markup = re.sub(r"(?s)<!--.*?(?:-->|\Z)", " ", sample)
    root = re.search(_XML_ROOT, markup, re.I)
    if root and not _OTHER_CONTENT.search(preamble := markup[: root.start()]):
        if "<!ENTITY" in preamble:
            raise UsageError(f"{name}: XML entities are not expanded; remove the <!DOCTYPE>")
        is_index = root[1] == "urlset" and "<sitemap>" in markup
        return "sitemap_index" if is_index else XML_ROOTS[root[1].lower()]
    if re.match(r"<(?:[?!]|[\w:]+(?:\s|/?>))", sample) and not classify_url(sample):
        if _is_link_export(markup.lower()):
            return "html_links"
        advice = "for a saved web page's title, use `python -m crawler purify`"
        raise NotAListError(f"{name} is not a sitemap, a feed or a link export; {advice}")
    sample = re.sub(_COMMENTS, "", sample)
    for list_format, pattern in _FORMAT_PATTERNS.items():
        if re.match(pattern, sample):
            return list_format
    if re.match(r"\{\s*$", sample, re.M):
        raise NotAListError(f"{name} is one JSON object: extract its array, as `jq .urls` would")
    if len(re.findall(r"[\x00-\x08\x0e-\x19]", sample[:4096])) > 3:
        raise NotAListError(f"{name} is a binary file: give a text file, a CSV or a sitemap")
    return "lines"


def _is_link_export(html: str) -> bool:
    """An export has no site navigation, and most of its links are absolute and outside prose."""
    if re.search(r"<!doctype netscape-bookmark|<a\s[^<>]*(?:time_added|add_date)=", html):
        return True
    item_start = r"(?m)(?:<(?:li|d[td]|td)\b[^<>]*>[^<]{0,40}|(?:>|^)[^\S\n]*)"
    item_count = len(re.findall(item_start + r"<a\s[^<>]*?href=\W?https?://", html))
    return not re.search(r"<(?:script|nav|form)\b", html) and item_count > html.count("<a ") / 2
