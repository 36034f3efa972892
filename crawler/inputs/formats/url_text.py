"""Extracts the URLs from a line, a cell or a JSON value, in every list format."""

import re
from contextlib import suppress
from enum import IntEnum
from urllib.parse import urljoin

from crawler.core.urls import MAX_URL_LENGTH, find_credentials_end

# White space, control characters, byte-order marks and invisible formatting characters.
BLANKS = "".join(map(chr, [*range(0x21), *range(0x2000, 0x2010), *range(0x2028, 0x2030)]))
BLANKS += "\x85\xa0\u2060\u3000\ufeff"
_STRIPPED = BLANKS + '"“”‘’'
_QUOTE_PAIRS = {"'": "'", "<": ">", "`": "`", "「": "」"}  # Stripped only in pairs.
_ZERO_WIDTH = dict.fromkeys(map(ord, "\u200b\u2060\ufeff"))

# A row may begin with a spreadsheet's error value, such as #N/A or #DIV/0!.
_COMMENT = re.compile(r"#(?!(?:N/A|[A-Z/0]+[!?])[,;\t|])|//\s|```\w*\s*$")
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*://\S|//[\w-]+[.:]\w", re.I)  # Not XPath.
_SCHEMELESS_URL = re.compile(
    r"(?:(?:[\w-]+\.)+(?!url\b)(?:[^\W\d_]{2,}|xn--[\w-]+)\.?"
    r"|\d{1,3}(?:\.\d{1,3}){3}|\[[0-9a-f:]+\]|localhost|[a-z][\w-]*(?=:\d))"
    r"(?::\d+)?(?:[/?#]|$)",
    re.IGNORECASE,
)

_PLAIN_URL = re.compile(r"https?://[!#-~]*|[a-z0-9./-]*")  # The fast path.
_OPAQUE_URL = re.compile(r"(?:javascript|data|blob|mailto|view-source):\S|(?!http)[a-z]+://", re.I)
_MARKDOWN = re.compile(r"^(?:[-*+•]|\d+[.)、])\s+|!\[[^][]*]\([^()]*\)|\[[^][]*](?=\()")
_URL_START = re.compile(r"https?://|(?<![\w.@/-])www\.|^(?://)?[\w.-]+\.\w+(?::\d+)?/", re.I)
# In prose, a URL ends at punctuation, or at a bracket that it did not open.
_CHARACTER = r"[^][\s()<>\"`|“”‘’，。、；！？…【】《》「」（）]"
_URL = re.compile(rf"(?:{_CHARACTER}|\({_CHARACTER}*\)|\[{_CHARACTER}*])+")
_TRAILING_CHINESE = re.compile(r"(?<=[a-zA-Z0-9])[\u4e00-\u9fff].*")
_SUFFIX = (
    r"\.(?i:pdf|docx?|pptx?|xlsx?|od[tps]|rtf|epub|[sx]?html?|php|aspx?|jsp|txt|md|csv|xml"
    r"|json|zip|rar|gz|png|gif|jpe?g|mp[34])\b"
)
# A space belongs to a URL if its path has no extension yet and the following words complete it.
_ORIGIN, _WORDS = r"(?:https?://)?+[^\s/]{1,300}+", r"(?:[ ]+(?!\S*://)\S+?){1,12}?"
_URL_WITH_SPACES = re.compile(
    rf"""{_ORIGIN} / (?![^\s(]*\)) \S*+ (?<!/) {_WORDS} (?: {_SUFFIX} (?:[?\#/]\S*)? | [?&]\w+=\S* )
    | \A {_ORIGIN} (?:/\S*)? (?:  # Only if the text contains nothing else.
        /[^\s/]+ (?:[ ][\w-]+){{1,2}} /(?!/)\S*  # /my files/2024
      | /[A-Z][a-z]+ (?:[ ][\w()]+)+             # /wiki/New York
      | /[a-z]+ [ ] (?:[a-z]+|\d+)               # /annual report
      | /[\u4e00-\u9fff]+ [ ] \w+
      | [?&] (?:q|s|query|search|wd|kw|keywords?) = [^\s&]+ {_WORDS}
    )$""",
    re.VERBOSE,
)
_FILE_URL = re.compile(rf"{_ORIGIN}/\S*{_SUFFIX}[,;.]?\s")


class UrlMatch(IntEnum):
    """How closely a text resembles a URL. Used for detection, never to reject an entry."""

    NONE = 0
    SCHEMELESS = 1
    FULL_URL = 2


def classify_url(text: str) -> UrlMatch:
    url = strip_url(text)
    if _SCHEME.match(url):
        return UrlMatch.FULL_URL
    return UrlMatch.SCHEMELESS if _SCHEMELESS_URL.match(url) else UrlMatch.NONE


def find_urls(text: str) -> list[str]:
    """Return the URLs in `text`, or `text` itself, which then gets an `invalid_url` record."""
    if _PLAIN_URL.fullmatch(text) or _PLAIN_URL.fullmatch(text := strip_url(text)):
        return [text]
    is_one_url = " " not in text and text.isprintable() and classify_url(text)
    if is_one_url or len(text) > MAX_URL_LENGTH or _OPAQUE_URL.match(text):
        return [text]
    prose, urls, end = _MARKDOWN.sub("", text), [], 0
    while start := _URL_START.search(prose, end):
        index = start.start()
        if length := find_credentials_end(prose[index : index + 300]):  # They may contain spaces.
            match = _URL.match(prose, index + length)
            url = prose[index : match.end() if match else index + length].rstrip(".,;:!?'*")
        elif not _FILE_URL.match(prose, index) and (match := _URL_WITH_SPACES.match(prose, index)):
            url = match[0]
        else:
            url = (_URL.match(prose, index) or start)[0].rstrip(".,;:!?'*")
            if not prose[index - 1 : index].isascii():  # Chinese needs no spaces around a URL.
                url = _TRAILING_CHINESE.sub("", url)
        urls.append(url)
        end = index + len(url)
    stripped = strip_url(prose).strip("()")
    return list(dict.fromkeys(urls)) or [stripped if classify_url(stripped) else text]


def strip_url(text: str) -> str:
    """Remove surrounding spaces and quotes, and zero-width characters."""
    text = text.strip(_STRIPPED)
    if text and text[0] in _QUOTE_PAIRS and text[-1] == _QUOTE_PAIRS[text[0]]:
        text = text[1:-1].strip(_STRIPPED)
    return text if text.isascii() else text.translate(_ZERO_WIDTH)


def is_comment(line: str) -> bool:
    """Blank lines and Markdown code fences count as comments."""
    line = line.lstrip(BLANKS)
    return not line or (line[0] in "#/`" and bool(_COMMENT.match(line)))


def resolve_link(base_url: str, url: str) -> str:
    with suppress(ValueError):
        if url and not url.startswith(("http://", "https://", "www.")):
            return urljoin(base_url, url)
    return url
