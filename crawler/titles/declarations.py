"""The titles and site names that a page declares in its markup and its URL."""

import json
import re
from itertools import islice
from urllib.parse import unquote

import turbohtml

from crawler.titles.html_document import HtmlDocument
from crawler.titles.segments import split_title
from crawler.titles.text import (
    Key,
    classify_label,
    collapse_whitespace,
    is_similar,
    is_site_like,
    normalize_text,
    normalize_texts,
)

_SOCIAL_TITLES = ("og:title", "twitter:title")
_OTHER_TITLES = ("articletitle", "citation_title", "headline", "dc.title", "parsely-title", "title")
_SITE_NAMES = ("og:site_name", "sitename", "application-name", "apple-mobile-web-app-title")
_OWNERS = ("author", "publisher", "copyright", "twitter:site", "article:section", "columnname")

# JSON-LD is read by pattern, because much of it is invalid and its nesting varies.
_JSON_VALUE = r'\s*:\s*("(?:[^"\\]|\\.){1,400}+")'
_HEADLINE = re.compile('"headline"' + _JSON_VALUE)
_PUBLISHER = re.compile(r'"(?:\w*Organization|WebSite)"[^{}]{0,300}?"name"' + _JSON_VALUE)
_WECHAT_TITLE = re.compile(r"""msg_title\s*=\s*(["'])(.{1,600}?)\1""")
_PLACEHOLDER = re.compile(
    r"(untitled( document| page)?|document|loading|(react|vue|vite) app|vite \+ .{1,12}|undefined"
    r"|null|new page \d|\{\{.*\}\}|微信公众平台|无标题(文档)?|(正在)?加载中?)[.…]*",
    re.I,
)
_DOUBLY_ESCAPED = re.compile(r"&#?\w{2,8};|</(?:em|i|b|strong|span|font|su[bp])>", re.I)
# A count of unread messages, or the identifier of a paper.
_PREFIX = re.compile(
    r"[(（]\d{1,3}\+?\s?(?:[条封][\w /]{1,12})?[)）] "
    r"|\[[\w.:/-]{0,20}\d{4}[./]\d{3}[\w./-]{0,20}\] "
)
_URL = re.compile(r"(?:https?:)?//(?:[^/@]*@)?([^/:?#]*)([^#]*)", re.I)
_HOME_PATH = re.compile(
    r"(:\d+)?(/(en|zh|cn|de|fr|ja|es|ru)(-\w\w)?)?/?((index|default|home)\.\w+)?"
)
_GENERIC_LABELS = frozenset({"www", "com", "org", "net", "gov", "edu", "localhost"})


class Declarations:
    def __init__(self, document: HtmlDocument) -> None:
        self._document = document
        self.title = self._read_title()
        self.segments = split_title(self.title)
        self.title_key = b"".join([segment.key for segment in self.segments])
        self.social_titles = self._read_meta(_SOCIAL_TITLES)
        self.other_titles = self._read_meta(_OTHER_TITLES)
        self.site_names = self._read_meta(_SITE_NAMES)
        self._read_scripts()
        self.site_keys = set(normalize_texts(self.site_names)) - {b""}
        self._owner_keys = set(normalize_texts(self._read_meta(_OWNERS)))
        self.logo_keys: set[Key] = set()
        for image in islice(document.body.iter_elements("img"), 3):
            if (alt := image.attr("alt")) and "logo" in f"{image.attr('src')}".lower():
                self.logo_keys.add(normalize_text(alt[:200]))
        self._host_keys: set[Key] = set()
        self.path_key, self.is_home = b"", False
        for url in {document.url or "", *document.meta.get("og:url", ())[:1]}:
            if match := _URL.match(url[:500].encode(errors="ignore").decode()):
                labels = set(match[1].lower().split(".")[:-1]) - _GENERIC_LABELS
                self._host_keys.update([normalize_text(x) for x in labels if not x.isdigit()])
                if url == document.url or not document.url:
                    self.path_key = normalize_text(unquote(match[2]))
                self.is_home |= url == document.url and bool(_HOME_PATH.fullmatch(match[2]))

    def score_site_name(self, text: str, key: Key) -> int:
        """The strength of the evidence that `text` is the site's name, from 0 to 5."""
        if key in self.site_keys:
            return 5
        host_keys = [each for each in self._host_keys if 2 * len(each) >= len(key)]
        if is_similar(key, self.site_keys) or is_similar(key, host_keys):
            return 4
        if key in self.logo_keys:
            return 3
        if key in self._owner_keys:
            return 2
        return int(is_site_like(text) and not (key.isascii() and classify_label(text)))

    def _read_title(self) -> str:
        title = self._unescape_text(self._document.raw_title or "")
        if (prefix := _PREFIX.match(title)) and not self._is_in_heading(prefix[0].strip()):
            title = title[prefix.end() :]
        return "" if _PLACEHOLDER.fullmatch(title) else title

    def _read_meta(self, names: tuple[str, ...]) -> list[str]:
        meta = self._document.meta
        return list(map(self._unescape_text, {meta[x][0]: None for x in names if x in meta}))

    def _read_scripts(self) -> None:
        scripts = self._document.scripts
        linked_data = "".join([x.text for x in scripts if x.attr("type") == "application/ld+json"])
        for pattern, texts in (_HEADLINE, self.other_titles), (_PUBLISHER, self.site_names):
            if linked_data and (match := pattern.search(linked_data, 0, 20_000)):
                texts.append(self._unescape_text(_decode_json_string(match[1])))
        if not (self.title or self.social_titles):
            matches = filter(None, (_WECHAT_TITLE.search(script.text) for script in scripts))
            self.other_titles += [self._unescape_text(match[2]) for match in islice(matches, 1)]

    def _unescape_text(self, text: str) -> str:
        """Undo a second escaping, unless a heading displays the same markup as its subject."""
        text = collapse_whitespace(text)
        markup = ("&" in text or "</" in text) and _DOUBLY_ESCAPED.search(text)
        if markup and not self._is_in_heading(markup[0]):
            return collapse_whitespace(turbohtml.parse_fragment(text).text)
        return text

    def _is_in_heading(self, text: str) -> bool:
        headings = self._document.body.iter_elements(("h1", "h2", "h3"))
        return any(text in heading.text for heading in islice(headings, 5))


def _decode_json_string(literal: str) -> str:
    try:
        text: str = json.loads(literal, strict=False)
    except ValueError:
        return ""
    return text.encode(errors="ignore").decode()  # JSON can encode a lone surrogate.
