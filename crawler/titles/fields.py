"""The fields of an HTML page that a search result shows beside the title."""

import logging
import re
import warnings
from itertools import compress, islice
from operator import not_

import turbohtml
lazy import trafilatura.settings

from crawler.titles.dates import find_published_at
from crawler.titles.html_document import HtmlDocument
from crawler.titles.languages import select_language
from crawler.titles.result import ExtractionResult
from crawler.titles.text import collapse_whitespace, normalize_text

MAX_TEXT_LENGTH = 100_000
_MAX_DESCRIPTION_LENGTH = 500
_MAX_TEXT_SOURCE_LENGTH = 1_000_000  # Of markup without scripts and styles.
_DESCRIPTION_NAMES = ("description", "og:description", "twitter:description", "dc.description")
_LANGUAGE_NAMES = ("content-language", "og:locale", "dc.language")
_MARKUP = re.compile(r"&#?\w{2,8};|</(?:p|div|span|a|b|em|strong)>|<br\b")
_TEMPLATE_SYNTAX = re.compile(r"\{\{.*\}\}|\{dede:|\$\{|<%")
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f]")


def fill_fields(result: ExtractionResult, document: HtmlDocument) -> None:
    """`result` already has its title."""
    title = result.title or ""
    result.description = _find_description(document, title)
    result.language = select_language(_find_language_tag(document), title, _sample_text(document))
    result.published_at = find_published_at(document, title)


def extract_main_text(html: str) -> str | None:
    """Takes about ten times as long as the title."""
    body = HtmlDocument(html).body.remove("nav")
    logging.getLogger("trafilatura").setLevel(logging.CRITICAL)  # It warns of every empty page.
    with warnings.catch_warnings(action="ignore"):
        options = trafilatura.settings.Extractor(comments=False)
        options.min_extracted_size = 60  # The default of 250 characters is long for Chinese.
        source = f"<html>{body.html[:_MAX_TEXT_SOURCE_LENGTH]}</html>"
        text = trafilatura.extract(source, options=options) or ""
    # Tables arrive in Markdown, and many pages use one for their layout.
    lines = _CONTROL_CHARACTERS.sub("", text[: 2 * MAX_TEXT_LENGTH]).splitlines()
    lines = [" ".join(line.split()).strip("| ") for line in lines]
    return "\n".join([line for line in lines if line.strip("|- ")])[:MAX_TEXT_LENGTH] or None


def _find_description(document: HtmlDocument, title: str) -> str | None:
    """The first declared description that is more than the title, the keywords or a name."""
    meta = document.meta
    for name in _DESCRIPTION_NAMES:
        if name not in meta:
            continue
        text = collapse_whitespace(meta[name][0])
        if _MARKUP.search(text):
            text = collapse_whitespace(turbohtml.parse_fragment(text).to_text())
        key = normalize_text(text)
        others = [title, document.raw_title or "", *meta.get("keywords", ())[:1]]
        is_redundant = any(len(x) * 3 >= len(key) and key in normalize_text(x) for x in others)
        if len(key) >= 12 and not (is_redundant or _TEMPLATE_SYNTAX.search(text)):
            return text[:_MAX_DESCRIPTION_LENGTH].rstrip()
    return None


def _find_language_tag(document: HtmlDocument) -> str:
    root = document.tree.root
    tag = root and (root.attr("lang") or root.attr("xml:lang"))
    return tag or next((document.meta[x][0] for x in _LANGUAGE_NAMES if x in document.meta), "")


def _sample_text(document: HtmlDocument) -> str:
    """The longest texts outside links, or on a page with few of those, the first texts."""
    keys = document.plain_keys
    nodes = list(compress(document.nodes, map(not_, document.link_flags)))
    sizes = list(map(len, keys))
    longest = sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True)[:3]
    if sum([sizes[index] for index in longest]) > 150:
        return " ".join([nodes[index].data.strip()[:120] for index in longest])
    return " ".join([node.data.strip()[:60] for node in islice(document.nodes, 40)])
