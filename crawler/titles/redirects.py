"""Client-side redirects: the URL to which an otherwise empty page sends the browser."""

import re
from contextlib import suppress
from urllib.parse import urljoin

from turbohtml import Element

from crawler.titles.soft_errors.lexicon import match_lexicon
from crawler.titles.soft_errors.structure import PageStructure

_MAX_DELAY_SECONDS = 10
_MAX_TEXT_SIZE = 70
_MAX_TEXT_SIZE_IF_ANNOUNCED = 300
# https://html.spec.whatwg.org/multipage/semantics.html#shared-declarative-refresh-steps
_REFRESH = re.compile(
    r"""\s*+(\d{0,6}+)[\d.]*+(?:\s*+[;,]\s*+|\s++)(?:url\s*=\s*)?+(["']?)(.+)""", re.I | re.S
)
_STRING_LITERAL = r"""(?P<quote>["'`])(?P<url>[^"'`\s$]+)(?P=quote)\s*+(?!\+)"""
_NAVIGATION = re.compile(
    r"\blocation(?:\.href)?\s*(?:=|\.(?:replace|assign)\s*\()\s*"
    rf"(?:{_STRING_LITERAL}|(?P<variable>[A-Za-z_$][\w$]*+)[ \t]*+(?![^;)}}\n\"']))"
)
_ANNOUNCEMENT = re.compile("redirect|moved|weiterleit|跳转|跳轉|转到|重定向", re.I)
_MAIN_FRAME_NAME = re.compile("main|content(?!s)|body", re.I)
_FRAME_SIZE = re.compile(r"(?:^|,)\s*(\d{0,6})[\d.]*\s*([%*]?)")
_PIXELS_PER_UNIT = {"": 1, "%": 10, "*": 0}  # In a window of 1,000. `*` shares the remainder.


def find_redirect_target(page: PageStructure, refresh_header: str | None = None) -> str | None:
    """The target may be relative to the page's URL."""
    is_announced = _ANNOUNCEMENT.search(f"{page.title} {page.text}")
    max_size = _MAX_TEXT_SIZE_IF_ANNOUNCED if is_announced else _MAX_TEXT_SIZE
    if page.size >= max_size or (not is_announced and page.content.find("h1")):
        return None
    title = match_lexicon(page.title)
    is_untitled = not page.title or (title.coverage > 0.6 and title.is_placeholder)
    refreshes = page.tree.select("meta[http-equiv=refresh i]")
    target = next(filter(None, (_parse_refresh(each.attr("content")) for each in refreshes)), None)
    # A refresh in <noscript> leads to a warning, but shows that the script's redirect is meant.
    has_fallback = any("refresh" in each.text.lower() for each in page.tree.select("noscript"))
    if not target and (is_announced or is_untitled or has_fallback):
        target = _find_script_target(page.code)
    if not target and is_untitled:
        target = _find_frame_target(page)
    if target and (base := page.tree.select_one("base[href]")):
        with suppress(ValueError):
            target = urljoin(urljoin(page.url, (base.attr("href") or "").strip()), target)
    return _parse_refresh(refresh_header) or target


def _validate_target(target: str) -> str | None:
    target = target.strip()
    is_local = target.lower().startswith(("javascript:", "about:", "data:", "#"))
    return None if is_local else target or None


def _parse_refresh(value: str | None) -> str | None:
    match = _REFRESH.match(value or "")
    if not match or int(match[1] or 0) > _MAX_DELAY_SECONDS:
        return None
    return _validate_target(match[3].partition(match[2])[0] if match[2] else match[3])


def _find_script_target(code: str) -> str | None:
    match = _NAVIGATION.search(code)
    if match and match["variable"]:  # Its value is known only if it is assigned exactly once.
        assignment = rf"(?<![\w$.]){re.escape(match['variable'])}\s*\+?=(?!=)\s*"
        is_constant = len(re.findall(assignment, code)) == 1
        match = re.search(assignment + _STRING_LITERAL, code) if is_constant else None
    return match and _validate_target(match["url"].replace("\\/", "/"))


def _find_frame_target(page: PageStructure) -> str | None:
    """A frameset's main or largest frame, or the only iframe of a page without text."""
    frames = page.tree.select("frame[src]")
    named = (frame for frame in frames if _MAIN_FRAME_NAME.match(frame.attr("name") or ""))
    frame = next(named, None) or page.tree.select_one("frameset")
    while frame is not None and frame.tag == "frameset":
        frame = _find_largest_frame(frame)
    iframes = page.tree.select(
        "iframe[src]:not([hidden], [width='0'], [width='1'], [height='0'], [height='1'],"
        " [style*='display:none' i], [style*='display: none' i])"
    )
    if len(iframes) == 1 and not (page.lines or page.link_count):
        frame = iframes[0]
    return None if frame is None else _validate_target(frame.attr("src") or "")


def _find_largest_frame(frameset: Element) -> Element | None:
    frames = [x for x in frameset.children if isinstance(x, Element) and x.tag != "noframes"]
    layout = max((frameset.attr(x) or "" for x in ("rows", "cols")), key=lambda x: x.count(","))
    sizes = _FRAME_SIZE.findall(layout)[: len(frames)] or [("", "*")]
    fixed = [int(number or 0) * _PIXELS_PER_UNIT[unit] for number, unit in sizes]
    weights = [int(number or 1) * (unit == "*") for number, unit in sizes]
    pixels_per_weight = (1000 - sum(fixed)) / (sum(weights) or 1)
    pixels = [
        size + weight * pixels_per_weight for size, weight in zip(fixed, weights, strict=True)
    ]
    return frames[pixels.index(max(pixels))] if frames else None
