"""Finds the displayed texts that may be the headline, and reads their style and position."""

import re
from bisect import bisect_right
from itertools import islice
from zlib import crc32

import msgspec
from turbohtml import Element, Text

from crawler.titles import element_roles as role
from crawler.titles.element_roles import describe_element, read_style_roles
from crawler.titles.html_document import HtmlDocument, get_text
from crawler.titles.text import (
    Key,
    classify_label,
    collapse_whitespace,
    is_site_like,
    normalize_text,
)

# Sizes are lengths of keys.
_MAX_HEADLINE_SIZE = 300
_MAX_HEADLINE_NODES = 300  # Rendered mathematics needs many.
_MIN_PROSE_SIZE = 130
_MIN_DISTINCTIVE_SIZE = 20

_HEADING_PROMINENCE = {"h1": 12, "h2": 11, "h3": 10, "h4": 9, "h5": 8, "h6": 7}
_INLINE_TAGS = frozenset(
    {"a", "abbr", "b", "big", "cite", "code", "em", "font", "i", "label", "mark", "nobr", "q"}
    | {"small", "span", "strong", "sub", "sup", "time", "tt", "u", "var", "math", "mi", "mn"}
)
_DATE = re.compile(rb"[12][09]\d\d")
_HOME_HREF = re.compile(r"(https?://[^/]*)?[./]*(index\.\w+)?")
_BREADCRUMB = re.compile(r">>| > |[>»›] .* [>»›]|^[>»›]|(?:首页|位置).*[>»›]")
_LAST_CRUMB = re.compile(r"[>»›→]\s*([^>»›→]+)$")


class Headline(msgspec.Struct, gc=False):
    text: str
    key: Key
    index: int  # Of its first text node.
    extent: int  # 0 for a whole block, 1 for its start, 2 for a later part.
    prominence: int  # 1 logo, 2 link, 3 plain, 4 styled, 5 linked heading, 6 title class, 7+ h6-h1.
    heading_level: int  # As `prominence`, even for a link or a logo. 0 outside a heading.
    dom_path: int  # A digest that is equal on all pages of a template.
    roles: int
    score: int  # A heuristic. Trees see one candidate, so comparisons among them need it.
    distance_to_prose: int  # In text nodes.
    has_date_below: bool
    text_size_below: int
    link_count_below: int


class HeadlineFinder:
    def __init__(self, document: HtmlDocument, title_key: Key, span_keys: set[Key]) -> None:
        """`span_keys` are the keys of the candidates from `<title>`."""
        self._document, self._title_key, self._span_keys = document, title_key, span_keys
        self._keys, self._link_flags = document.keys, document.link_flags
        self._sizes = document.plain_sizes
        self._prose_indexes = [i for i, size in enumerate(self._sizes) if size > _MIN_PROSE_SIZE]
        self._visited: set[int] = set()
        self.headlines: dict[Key, Headline] = {}
        """For each text, its most prominent occurrence."""
        self.linked_heading_count = 0
        self.logo_key = self._find_logo_key()
        self._find_headings({"h1": 3})
        self.confirmed = self._find_confirmed_headline()
        """A heading that is a distinctive start of `<title>`. With one, the search ends early."""
        if not self.confirmed:
            self._find_title_matches()
            self.confirmed = self._find_confirmed_headline()
        if not self.confirmed:
            self._find_headings({"h2": 3, "h3": 2, "h4": 1, "h5": 1})
            self._find_styled_texts()
            self._find_texts_above_content()

    def _find_logo_key(self) -> Key | None:
        """The page's first text, if it links to the home page and is not a label such as "Home"."""
        link = self._document.nodes[0].closest("a[href]") if self._keys else None
        is_logo = link and link.attr("href") == "/" and not classify_label(self._document.texts[0])
        return self._keys[0] if is_logo else None

    def _find_confirmed_headline(self) -> Headline | None:
        for key, each in self.headlines.items():
            is_start = key in self._span_keys and self._title_key.startswith(key)
            is_distinctive = is_start and len(key) > _MIN_DISTINCTIVE_SIZE
            # A site's name is followed by a menu rather than by text.
            is_above_text = each.link_count_below < 4 or each.has_date_below
            starts_article = each.distance_to_prose < 8 and each.link_count_below < 2 < each.index
            is_headline = starts_article or (is_above_text and key != self._title_key)
            if (
                is_distinctive
                and is_headline
                and each.prominence > 5
                and not is_site_like(each.text)
            ):
                return each
        return None

    def _find_headings(self, quotas: dict[str, int]) -> None:
        for heading in list(islice(self._document.body.iter_elements(tuple(quotas)), 14)):
            if quotas[tag := heading.tag] and (index := self._get_first_index(heading)) >= 0:
                self.linked_heading_count += (is_link := self._link_flags[index])
                if not is_link or tag == "h1" or self.linked_heading_count < 2:
                    quotas[tag] -= 1
                    self._add_node(index)

    def _find_title_matches(self) -> None:
        """Nodes that display a part of `<title>`, or continue its start."""
        find, start = self._title_key.find, self._title_key[:15]
        indexes = [i for i, key in enumerate(self._keys) if find(key) >= 0 or key[:15] == start]
        link_indexes = {}
        for index in indexes[:20]:
            key = self._keys[index]
            if self._link_flags[index]:
                if key in self._span_keys or len(key) > _MIN_DISTINCTIVE_SIZE:
                    link_indexes[key] = index
            elif len(key) > 8 or key in self._span_keys:
                self._add_node(index)
        for key, index in link_indexes.items():
            if key not in self.headlines:
                self._add_node(index)

    def _find_styled_texts(self) -> None:
        body = self._document.body
        for elements, quota in (
            (body.select("[class*=tit i],[id*=tit]"), 4),
            (list(islice(body.iter_elements(("b", "strong", "font")), 12)), 2),
        ):
            for element in elements[:16]:
                index = self._get_first_index(element)
                quota -= index >= 0 and self._sizes[index] > 3 and self._add_node(index)
                if not quota:
                    break
        if not self._span_keys.intersection(self.headlines) or len(self._span_keys) < 2:
            current = body.select_one(".active,.cur,.current,.on")
            if current and (index := self._get_first_index(current)) >= 0:
                self._add_node(index)

    def _find_texts_above_content(self) -> None:
        """Unstyled texts above the first date or the first paragraph."""
        sizes, keys, texts = self._sizes, self._keys, self._document.texts
        prose_start = self._prose_indexes[0] if self._prose_indexes else min(len(sizes), 200)
        plain = [index for index in range(prose_start) if sizes[index] > 3][:100]
        dates = [index for index in plain if sizes[index] < 60 and _DATE.search(keys[index])]
        indexes = [i for end in {*dates[:1], *dates[-1:]} for i in plain if end - 3 < i < end]
        if dates or self._prose_indexes or len(sizes) > 5:
            others = [index for index in plain if sizes[index] > 8 and index not in dates]
            indexes += others[-2:] + others[:2]
        for index in indexes:
            if index not in dates and not texts[index].endswith((".", "。")):
                self._add_node(index)

    def _get_first_index(self, element: Element) -> int:
        for node in islice(element.descendants, 20):
            if type(node) is Text and (index := self._document.find_node_index(node)) >= 0:
                return index
        return -1

    def _add_node(self, index: int) -> bool:
        """Add the block that contains a text node, and the node alone if that differs."""
        node, key = self._document.nodes[index], self._keys[index]
        if index in self._visited or type(parent := node.parent) is not Element:
            return False
        self._visited.add(index)
        block = heading = node.closest("h1,h2,h3,h4,h5,h6")
        if block is None:
            block = parent
            while block.tag in _INLINE_TAGS and type(outer := block.parent) is Element:
                block = outer
            if block.tag == "pre" or len(key) > _MIN_PROSE_SIZE + 100:
                return False
        text, extent = collapse_whitespace(node.data), 0
        if len(block) > 1 or len(parent) > 1:
            if (first_index := self._get_first_index(block)) < 0:
                first_index = index
            is_first = first_index == index
            following = self._document.nodes[index + 1 : index + 3]
            inside = [block in islice(each.ancestors, 6) for each in following]
            extent = 2 if not is_first else int(any(inside))
            is_phrase = heading is not None or (extent == 1 and _is_single_phrase(block))
            if is_phrase and _is_small(block):
                block_text = get_text(block)
                block_key = self._add_headline(block_text, first_index, 0, parent, block)
                if block_key in self._span_keys or block_key == key or text not in block_text:
                    return True
                # Its first or last piece may be the headline, beside a label or a date.
                is_apart = parent is not block or self._document.texts[index - 1][-1] in ":：]】>»"
                is_last = not any(inside) and (is_apart or node.data[0].isspace())
                if not (is_first or is_last) or block.select_one("math, ruby, :is(h1,h2) br"):
                    return True
                if heading and is_first and inside in ([True], [True, False]):
                    self._add_node(index + 1)
        self._add_headline(text, index, extent, parent, block)
        return True

    def _add_headline(
        self, text: str, index: int, extent: int, parent: Element, block: Element
    ) -> Key:
        is_trail = (">" in text or "»" in text or "›" in text) and _BREADCRUMB.search(text)
        if is_trail and normalize_text(text) not in self._span_keys:
            text, extent = match[1] if (match := _LAST_CRUMB.search(text)) else "", 2
        key = self._keys[index] if text == self._document.texts[index] else normalize_text(text)
        if not 1 < len(key) <= _MAX_HEADLINE_SIZE:
            return key
        path, own = describe_element(block)
        heading_level = _HEADING_PROMINENCE.get(block.tag, 0)
        if parent is not block:
            own |= describe_element(parent)[1]
        if not heading_level:
            own |= read_style_roles(block) | (
                read_style_roles(parent) if parent is not block else 0
            )
        near = roles = own
        for level, ancestor in enumerate(islice(block.ancestors, 2)):
            if type(ancestor) is Element:
                segment, outer_roles = describe_element(ancestor)
                path, roles = path + segment, roles | outer_roles
                near = near if level else roles
        is_logo = bool(near & role.LOGO)
        is_link = self._link_flags[index] and (extent > 0 or key == self._keys[index])
        if is_link and (link := parent.closest("a")):
            href = link.attr("href") or "#"
            is_logo = is_logo or bool(_HOME_HREF.fullmatch(href))
            is_permalink = href[0] == "#" or (self._document.url or "").endswith(href)
            is_link = is_logo or not (is_permalink and heading_level > 9)
        style_count = (own & (role.BOLD | role.CENTERED | role.LARGE)).bit_count()
        prominence = heading_level or (6 if own & role.TITLE else 4 if style_count else 3)
        if is_link or is_logo:
            prominence = 1 if is_logo else 5 if prominence > 10 else 2
        below = slice(index + 1, index + 7)
        text_size, link_count = sum(self._sizes[below]), sum(self._link_flags[below])
        position = bisect_right(self._prose_indexes, index)
        is_above_prose = position < len(self._prose_indexes)
        distance = min(self._prose_indexes[position] - index, 64) if is_above_prose else 64
        short_keys = [each for each in self._keys[index + 1 : index + 5] if len(each) < 80]
        has_date = _DATE.search(b" ".join(short_keys)) is not None
        score = 10 + max(prominence, 3 + 2 * style_count) + bool(near & role.TITLE) - bool(extent)
        score += 2 * (has_date + (distance < 10) + (text_size > 64) - is_link - 2 * is_logo)
        score -= 2 * (bool(near & role.ITEM) + (link_count > 4)) + bool(roles & role.NAVIGATION)
        previous = self.headlines.get(key)
        if not previous or (previous.score, previous.prominence) < (score, prominence):
            self.headlines[key] = Headline(
                *(text, key, index, extent, prominence, heading_level, crc32(path, extent), roles),
                *(score, distance, has_date, text_size, link_count),
            )
        return key


def _is_single_phrase(block: Element) -> bool:
    """Whether `block` is one short text, possibly over line breaks, and not a list of links."""
    is_short = len(block) < 8 and _is_small(block)
    return is_short and not block.select_one("div,p,ul,table,h1,h2,h3,h4,a~a")


def _is_small(block: Element) -> bool:
    """An unclosed heading can contain the rest of the page."""
    return next(islice(block.descendants, _MAX_HEADLINE_NODES, None), None) is None
