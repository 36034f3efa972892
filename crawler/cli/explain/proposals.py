"""The rule keys and URL patterns that might give a page a certain title."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import turbohtml
from turbohtml import Element

from crawler.core.messages import ExtractionRequest
from crawler.core.url_patterns import make_url_pattern
from crawler.extraction.read import read_content
from crawler.titles.purifier import parse_page
from crawler.titles.text import collapse_whitespace

type RuleKeys = dict[str, Any]
type ElementTexts = list[tuple[str, Element]]

_MAX_ELEMENTS = 4
_MAX_SELECTOR_DEPTH = 4
_MAX_AFFIX_LENGTH = 60
_STABLE_NAME = re.compile(r"[A-Za-z][A-Za-z_-]*\d?")  # A longer number identifies one page.
_VALID_SELECTOR = re.compile(r"(?:[a-z][a-z\d-]*(?:[#.][\w-]+)?(?: > |$))+|meta\[\w+='[\w:.-]+']")
_SECTION_NUMBER = re.compile(r"(?:\b[A-Z](?=\\\.)|\d+)(?:\\\.\d+)*")  # In an escaped string.
_ID_DIRECTORY = re.compile(r"/[^/a-zA-Z]*\d[^/]*/\*$|/[a-z]{0,2}\d{4}[^/]*/\*$")


def list_patterns(url: str) -> list[str]:
    """The patterns that match `url`, from that URL alone to its whole host."""
    exact = make_url_pattern(url)
    path, has_query, _ = exact.partition("?")
    patterns = [exact, f"{path}?*"] if has_query else [exact]
    if name_prefix := re.fullmatch(r"(.*/[a-zA-Z]+[-_.]?)[^/]*\d[^/]*", path):  # thread-12.html
        patterns.append(name_prefix[1] + "*")
    while path := path.rpartition("/")[0]:
        patterns.append(path + "/*")
    return patterns


def is_section(pattern: str) -> bool:
    """True for a named directory or a script, and false for a date, an id or a name's prefix."""
    return pattern.endswith(("/*", "?*")) and not _ID_DIRECTORY.search(pattern)


def list_element_texts(request: ExtractionRequest) -> ElementTexts:
    """Each element with the text that a selector would give. Headings are first, links last."""
    media, data, _ = read_content(request.response)
    tree = turbohtml.parse(parse_page(request, data)[0] if media.is_page else "")
    elements = tree.select("meta[content], body *:not(script, style)")
    elements = sorted(elements, key=lambda it: {"a": 3, "meta": 2}.get(it.tag, it.tag[0] != "h"))
    return [(collapse_whitespace(each.attr("content") or each.text), each) for each in elements]


def propose_keys(
    title: str, current_titles: list[str], raw_title: str, texts: ElementTexts
) -> Iterator[RuleKeys]:
    """In order of preference. The caller has to try each on the page."""
    for element in islice((each for text, each in texts if text == title), _MAX_ELEMENTS):
        yield from ({"selector": selector} for selector in _list_selectors(element))
    for current_title in current_titles:
        yield from _propose_strips(title, current_title)
    longer = (
        (text, each)
        for text, each in texts
        if title in text and 0 < len(text) - len(title) < _MAX_AFFIX_LENGTH
        if not each.select("div, p, li, td, h1, h2, h3")
    )
    for text, element in islice(longer, _MAX_ELEMENTS):
        for selector in _list_selectors(element):
            yield {"selector": selector}  # The rest of the text may be hidden.
            yield from ({"selector": selector} | keys for keys in _propose_strips(title, text))
    raw_title = collapse_whitespace(raw_title)
    if raw_title == title:
        yield {"clean": False}
    yield from ({"clean": False} | keys for keys in _propose_strips(title, raw_title))


def format_selector_step(element: Element) -> str:
    if element.tag == "meta":
        key = next(filter(element.attr, ("property", "itemprop")), "name")
        return f"meta[{key}='{element.attr(key)}']"
    classes = (element.attr("class") or "").split()
    names = (f"#{element.attr('id') or ''}", *(f".{name}" for name in classes))
    return element.tag + next((name for name in names if _STABLE_NAME.fullmatch(name, 1)), "")


def _list_selectors(element: Element) -> list[str]:
    """Those with a class or an id are first, since they match less on other templates."""
    path = [each for each in (element, *element.ancestors) if isinstance(each, Element)]
    steps = [format_selector_step(each) for each in path[:_MAX_SELECTOR_DEPTH]]
    selectors = [" > ".join(reversed(steps[:depth])) for depth in range(1, len(steps) + 1)]
    if not re.fullmatch(r"h\d|.*[#.[].*", selectors[0]):  # A bare `b` or `div` matches anything.
        del selectors[0]
    selectors = list(filter(_VALID_SELECTOR.fullmatch, selectors))
    return sorted(selectors, key=lambda selector: not re.search(r"[#.[]", selector))


def _propose_strips(title: str, text: str) -> Iterator[RuleKeys]:
    """Removes what surrounds `title` in `text`: literally, with any numbers, or by separator."""
    prefix, is_found, suffix = text.partition(title)
    if not (is_found and (prefix or suffix)):
        return
    if not re.search(r"\d", prefix + suffix):
        yield {"strip": tuple(filter(None, (prefix, suffix)))}
    start, end = (
        _SECTION_NUMBER.sub(
            lambda _: r"(?:\d+|[A-Z])(?:\.\d+)*", re.escape(affix).replace("\\ ", " ")
        )
        for affix in (prefix, suffix)
    )
    yield {"strip_regex": tuple(filter(None, (prefix and f"^{start}", suffix and f"{end}$")))}
    before, after = re.search(r"[\W_]*$", prefix), re.match(r"[\W_]*", suffix)
    assert before and after
    if bool(before[0].strip()) == bool(prefix) and bool(after[0].strip()) == bool(suffix):
        start, end = (re.escape(each[0]).replace("\\ ", " ") for each in (before, after))
        patterns = prefix and "^" + f".*?{start}" * prefix.count(before[0]), suffix and f"{end}.*"
        yield {"strip_regex": tuple(filter(None, patterns))}
