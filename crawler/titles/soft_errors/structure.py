"""The structure of a page with little content. All other pages exit early, in `parse_thin_page`."""

import re
from copy import copy
from itertools import islice
from typing import NamedTuple

import turbohtml

from crawler.titles.excerpt import limit_tags
from crawler.titles.html_document import MAX_TAGS, HtmlDocument
from crawler.titles.soft_errors.lexicon import match_lexicon
from crawler.titles.text import normalize_text

# Sizes are in UTF-8 bytes, so that a Chinese character counts as three letters.
SENTENCE_SIZE = 60
MOUNT_POINT = "#app, #root, #__next, #__nuxt, app-root, [ng-app], [ng-view], [ui-view], router-view"
_MAX_TEXT_SIZE = 1000
_MAX_TEXT_SIZE_UNDER_ERROR = 3500  # If the title, a first heading or the URL suggests an error.
_LONG_REST_LENGTH = 10_000
_INVISIBLE = "script, style, noscript, template, title, svg, select, textarea, noframes"
_HIDDEN = (
    "[hidden]:not([id^='S:']), [style*='display:none' i], [style*='display: none' i],"
    " [style*='visibility:hidden' i], [style*='visibility: hidden' i]"
)
_BOILERPLATE = (
    "nav, footer, aside, [role=navigation], .nav, .menu, .footer, .sidebar, #nav, #menu, #footer,"
    " #sidebar"
)
_MISSING_CONTENT = ".noarticletext, :is(article, main, #content, #article, #app, #root):empty"
_CONTAINER = f"main, article, h1, {MOUNT_POINT}, " + ", ".join(
    f"div[{attribute}*={name} i]"
    for attribute in ("id", "class")
    for name in ("content", "article", "detail", "post", "story", "main", "zoom")
)
_INLINE = "a, b, strong, i, em, u, span, font, small, big, code, tt, sub, sup, abbr, mark, time"
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_COPYRIGHT = re.compile(r"©|copyright|rights reserved|powered by|版[权權]所有|icp[备证]", re.I)
_SEPARATOR = re.compile(
    r"\s[-–—·»/:]+\s|^(\w+): |[|_｜－]|(?<![ -~])[-–—]|[-–—](?![ -~])|(?<=\d)-(?=\D)"
)
_URL = re.compile(r"(?:[^/]*//(?:www\.)?([^/?#]*)([^?#]*)(.*))?")
_HOME_PATH = re.compile(r"(/[a-z]{2}([-_][a-z]{2})?(?=/))?/?((index|default|home)(\.\w+)?)?", re.I)
_RETURN_PARAMETER = re.compile(
    r"[?&](next|continue|re(turn|dir)\w*|service|goto|url|dest\w*)=", re.I
)
_TEMPLATE_SYNTAX = re.compile(r"\{\{|\{%|\$\{|<%|^\[\[.*\]\]$|^%\w+%$|^\{[\w.$]+\}$")
_ALERT = re.compile(r"""(?s)(?=.{,500}$).*?\b(?:alert|document\.write)\(\s*["']([^"']{4,200})""")
_MAX_SCRIPT_LENGTH = 32 * 1024  # A longer script is an application, with code for any event.
_GATE_CAUSES = ("login", "consent", "challenge")


class TextLine(NamedTuple):
    text: str
    size: int
    is_heading: bool = False


class PageStructure:
    """Parses the complete source again, because an `HtmlDocument` has lost its invisible parts."""

    def __init__(self, html: str, url: str | None) -> None:
        self.html, self.url = html, url or ""
        self.host, self.path, self.query = _split_url(url)
        self.is_home = bool(
            self.host and _HOME_PATH.fullmatch(self.path) and self.query in ("", "?", "#", "#/")
        )
        self.tree = turbohtml.parse(html, positions=False, scripting=True)
        title = self.tree.select_one("title:not(svg title)")
        self.title = " ".join(title.text[:2000].split()) if title else ""
        self.scripts = self.tree.select("script:not([type*='ld+json'])")[:100]
        code = [each.attr("onload") or "" for each in self.tree.select("body[onload]")]
        code += [script.text for script in self.scripts]
        self.code = "\n".join([each for each in code if len(each) < _MAX_SCRIPT_LENGTH])[:100_000]
        # `content` is a copy of the body that is reduced to the page's own text.
        body = self.tree.find("body")
        self.content = copy(body) if body else turbohtml.Element("body")
        for frame in self.content.select("iframe")[:20]:  # Its container is not empty.
            frame.replace_with(turbohtml.Element("embed"))
        self.content.remove(_INVISIBLE)
        for element in self.content.select(_HIDDEN)[:200]:
            if len(element.text) < 2000:  # Many pages hide all content until a script has run.
                element.extract()
        self.link_count = len(self.content.select("a[href]"))
        self.content.remove(_BOILERPLATE)
        lines = self._extract_lines()
        self.lines = [line for line in lines if not _TEMPLATE_SYNTAX.search(line.text)]
        self.is_title_unfilled = bool(_TEMPLATE_SYNTAX.search(self.title))
        self.is_unfilled = self.is_title_unfilled or len(self.lines) < len(lines)
        if not lines:  # The message may be in a dialog.
            self.lines = [TextLine(x[1], 0) for x in map(_ALERT.match, code) if x]
        self.size = sum(line.size for line in self.lines)
        self.text = " ".join(line.text for line in self.lines)

    def has_script_content(self) -> bool:
        """Whether the page is empty, or a static frame around an empty container, with scripts."""
        if not self.scripts or self.size > 3 * SENTENCE_SIZE:
            return False
        if self.is_unfilled or not (self.lines or self.link_count > 8):
            return True
        return any(
            (not (text := element.text.strip()) or match_lexicon(text).is_placeholder)
            and not element.select_one("img, video, embed, object, a")
            for element in self.content.select(_CONTAINER)[:100]
        )

    def _extract_lines(self) -> list[TextLine]:
        root = copy(self.content).remove("a[href]:not(:is(h1, h2, h3) a, :has(h1))")
        root.strip_tags(_INLINE).normalize()
        headings = {
            text for each in root.iter_elements(_HEADINGS) for text in each.stripped_strings
        }
        lines = []
        for string in islice(root.stripped_strings, 500):
            text = " ".join(string.split())
            size = get_text_size(text) if any(map(str.isalnum, text)) else 0
            if size and (size > 4 * SENTENCE_SIZE or not _COPYRIGHT.search(text)):
                lines.append(TextLine(text, size, string in headings))
        return lines


def parse_thin_page(document: HtmlDocument, html: str) -> PageStructure | None:
    """None if the page plainly has content. `document` may be a prefix of `html`."""
    prose_size = document.text_length - sum([x for x in document.plain_sizes if x <= 80])
    # `text_length` includes boilerplate, and prose is the strongest sign of a real page.
    estimated_size = max(document.text_length / 1.5, prose_size * 1.6)
    if estimated_size > _MAX_TEXT_SIZE_UNDER_ERROR or document.is_truncated:
        return None
    title, keys = document.raw_title or "", document.keys
    parts = split_title(title)
    headings = [x.text.strip() for x in islice(document.body.iter_elements(("h1", "h2")), 2)]
    texts = parts + headings
    if headings and (key := normalize_text(headings[0])) in keys[:-1]:
        texts.append(document.nodes[keys.index(key) + 1].data.strip())
    suggests_error = is_gate_url(document.url) or any(
        len(text) < 80 and match_lexicon(text).is_error_message for text in texts
    )
    max_size = _MAX_TEXT_SIZE_UNDER_ERROR if suggests_error else _MAX_TEXT_SIZE
    if estimated_size > max_size:
        return None
    # An excerpt has a headline with text below it. Much source after that is the article's rest.
    is_continued = document.is_prefix and len(html) - document.source_length > _LONG_REST_LENGTH
    if is_continued and not suggests_error:
        return None
    # Inside a site's navigation, a long or displayed title, or many labels, show a real page.
    if parts and len(keys) > 25 and not (suggests_error or _TEMPLATE_SYNTAX.search(title)):
        is_displayed = normalize_text(parts[0]) in keys or max(parts, key=len) in headings
        is_specific = get_text_size(parts[0]) > 30 or (len(parts) > 1 and is_displayed)
        is_specific |= len(keys) > 100 and document.text_length > 600
        if is_specific and not document.body.select_one(_MISSING_CONTENT):
            return None
    page = PageStructure(limit_tags(html, MAX_TAGS), document.url)
    return page if page.size < max_size else None


def get_text_size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def split_title(title: str) -> list[str]:
    return [part.strip() for part in _SEPARATOR.split(title, 8) if part and part.strip()]


def is_gate_url(url: str | None) -> bool:
    """Such as consent.example.com/?id=7 or /login?next=/news."""
    if not url or "?" not in url:
        return False
    host, path, query = _split_url(url)
    subdomain = match_lexicon(host.partition(".")[0])
    causes = subdomain.causes if subdomain.coverage == 1 else []
    if _RETURN_PARAMETER.search(query):
        causes = causes + match_lexicon(path[-100:]).causes
    return any(cause in _GATE_CAUSES and category != "hints" for cause, category in causes)


def _split_url(url: str | None) -> tuple[str, ...]:
    """The host without "www.", the path, and the query with the fragment."""
    match = _URL.match(url or "")
    return match.groups("") if match else ("", "", "")
