"""What an element's tag, class and inline style suggest about its role on the page."""

import re
from functools import lru_cache

from turbohtml import Element

# An element's roles are a bit set.
TITLE, LOGO, CURRENT, BOLD, CENTERED, LARGE, NAVIGATION, HEADER, CONTENT, ITEM = (
    1 << bit for bit in range(10)
)
_ROLE_BY_TAG = {
    **dict.fromkeys(("b", "strong", "big", "th", "dt", "caption", "legend"), BOLD),
    **dict.fromkeys(("nav", "footer", "aside"), NAVIGATION),
    **{"center": CENTERED, "header": HEADER, "main": CONTENT, "article": CONTENT, "li": ITEM},
}
_ROLE_WORDS = {
    TITLE: b"(?<!sub)tit|headline|heading|subject|biaoti|^bt$",
    LOGO: b"logo|brand|slogan|tagline",
    CURRENT: b"^(?:active|cur|current|on|selected|hover|now)$",
    BOLD: b"bold",
    CENTERED: b"center",
    NAVIGATION: b"nav|menu|^toc$|side|widget|relate|recommend|comment|modal|popup|cookie|foot",
    HEADER: b"^header$|masthead|banner|^top$",
    CONTENT: b"article|^post$|entry|detail|story|main|content",
}
_ROLE_PATTERN = re.compile(b"|".join(b"(%b)" % words for words in _ROLE_WORDS.values()))
_ROLE_BY_GROUP = [0, *_ROLE_WORDS]
_SITE_TITLE = re.compile(rb"(?:site|blog|project) ?(?:title|name|desc)")
_WORD_SEPARATORS = bytes.maketrans(b"-_:", b"   ")
_LARGE_FONT = re.compile(r"font-size:\s*(?:1[6-9]|[2-9]\d)")


def describe_element(element: Element) -> tuple[bytes, int]:
    """The element's segment of a DOM path, such as b"div.title ", and its roles."""
    return _parse_names(element.tag, element.attr("class") or element.attr("id"))


def read_style_roles(element: Element) -> int:
    """The roles that the attributes `style`, `align` and `size` give."""
    if not (style := element.attr("style") or element.attr("align")):
        return LARGE if element.attr("size") in ("4", "5", "6", "7") else 0
    style = style.lower()
    is_large = _LARGE_FONT.search(style) is not None
    return BOLD * ("bold" in style) | CENTERED * ("center" in style) | LARGE * is_large


@lru_cache(maxsize=16384)
def _parse_names(tag: str, names: str | None) -> tuple[bytes, int]:
    roles = _ROLE_BY_TAG.get(tag, 0)
    if not names or tag == "body":
        return f"{tag} ".encode(), roles
    # Digits are dropped, since they often identify one page rather than its template.
    text = names[:60].encode().lower().translate(_WORD_SEPARATORS, b"0123456789")
    words = text.split()
    for word in words:
        roles |= _parse_word(word)
    if len(text) > 7 and _SITE_TITLE.search(text):
        roles |= LOGO
    return b"%b.%b " % (tag.encode(), b"".join(words[:2])), roles


@lru_cache(maxsize=16384)
def _parse_word(word: bytes) -> int:
    return sum({_ROLE_BY_GROUP[match.lastindex or 0] for match in _ROLE_PATTERN.finditer(word)})
