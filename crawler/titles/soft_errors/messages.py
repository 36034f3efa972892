"""Separates a thin page's error messages from the remainder, of which a real page consists."""

import re
from collections import Counter

from crawler.core.record import Cause
from crawler.titles.soft_errors.lexicon import (
    LexiconMatch,
    get_strength,
    has_category,
    match_lexicon,
)
from crawler.titles.soft_errors.structure import (
    SENTENCE_SIZE,
    PageStructure,
    TextLine,
    get_text_size,
    is_gate_url,
    split_title,
)
from crawler.titles.text import normalize_text

_MAX_LINE_COUNT = 20
_SENTENCE_END = re.compile(r"[.!?]\s+|[。！？]")
_DATE = re.compile(r"\b20[0-3]\d ?[-/.年] ?[01]?\d|\b[0-3]?\d,? (\w{3,9} )?20[0-3]\d\b")
_SITE_NAME = re.compile(
    r"([网網]站?|报|政府|[大中小]学|学院|医院|中心|平台|系统|门户|公司|集团|论坛|社区|商城|视频|头条"
    r"|客户端|[局厅]|\b(News|Times|Daily|Online|Portal|System|Platform|App|Shop|Store|Forums?)"
    r"|^[\w.-]+\.(?!html?$|js$|py$)[a-z]{2,})$"
)
_SITE_NAME_ELEMENTS = (
    "[property='og:site_name'], [name=application-name], a[href='/'], .logo, #logo"
)
_TITLE_METADATA = "[property='og:title'], [name='twitter:title'], [name=ArticleTitle i]"
# JSON-LD, and the variable that holds a WeChat article's title.
_SCRIPT_HEADLINE = re.compile(r"""(?:"headline"\s*:|msg_title\s*=)\s*["']([^"']{1,300})""")


class PageMessages:
    """`title`, `headings` and `sentences` are lexicon matches; `size` is that of `remainder`."""

    def __init__(self, page: PageStructure) -> None:
        self.page = page
        self.has_date = bool(_DATE.search(page.text))
        self.has_password = bool(page.content.select_one("[type=password i]:not(header *)"))
        self._read_title()
        self._read_lines()
        self.size = sum(line.size for line in self.remainder)
        self.has_prose = any(line.size > SENTENCE_SIZE for line in self.remainder)
        has_only_labels = not self.has_prose and (page.is_unfilled or not self.title)
        self.is_empty = (self.size < 20 or has_only_labels) and not (
            get_strength(self.body) > 0.2
            or self.has_headline
            or any(line.is_heading for line in self.remainder)
            or self._declares_headline()
        )

    def _read_title(self) -> None:
        page = self.page
        names = [x.attr("content") or x.text[:100] for x in page.tree.select(_SITE_NAME_ELEMENTS)]
        self._site_names = {*map(normalize_text, names[:4] + page.host.split(".")[:-1])} - {b""}
        parts = [] if page.is_title_unfilled else [*filter(normalize_text, split_title(page.title))]
        self.title = [*map(match_lexicon, parts)]
        self._title_errors = {normalize_text(x) for x in parts if match_lexicon(x).is_error_message}
        own_parts = [normalize_text(part) for part in parts if self._is_specific(part)]
        self.own_title = max(own_parts, key=len, default=b"")
        self.starts_with_site_name = bool(parts) and self._is_site_name(parts[0])
        self.has_short_prefix = len(own_parts) > 1 and len(own_parts[0]) < min(
            13, len(self.own_title)
        )
        keys = [normalize_text(line.text) for line in page.lines[: 3 * _MAX_LINE_COUNT]]
        self.has_headline = get_strength(self.title) < 0.4 and any(
            key in own_parts[:1]
            or (len(self.own_title) > 30 and self.own_title in key)
            or (2 * len(key) > len(self.own_title) > 0 and _is_similar(key, self.own_title))
            for key in keys
            if key not in self._site_names and key not in self._title_errors
        )

    def _read_lines(self) -> None:
        page = self.page
        self.headings: list[LexiconMatch] = []
        self.sentences: list[LexiconMatch] = []
        self.remainder: list[TextLine] = page.lines[_MAX_LINE_COUNT:]
        self.repeats_title = False
        # A login box on a home page, or beside a headline or a date, is not the page's subject.
        has_content = self.has_date or (self.has_headline and len(self.title) > 1)
        ignores_login = page.is_home or (self.has_password and has_content)
        for line in page.lines[:_MAX_LINE_COUNT]:
            if (key := normalize_text(line.text)) in self._title_errors:  # No further evidence.
                self.repeats_title |= line.is_heading
                continue
            texts = _SENTENCE_END.split(line.text)[:4]
            matches = [*map(match_lexicon, texts)]
            is_login = ignores_login and any(("login", "statements") in m.causes for m in matches)
            if key in self._site_names or is_login or matches[0].is_placeholder:
                continue
            (self.headings if line.is_heading else self.sentences).extend(matches)
            size = line.size - sum(
                get_text_size(x) for x in texts if match_lexicon(x).is_error_message
            )
            if size == line.size or size > 30:
                self.remainder.append(line._replace(size=size))
        del self.headings[4:]
        self.body = self.headings + self.sentences

    def _is_site_name(self, text: str) -> bool:
        key = normalize_text(text)
        is_short = len(key) < 40 and text.count(" ") < 3
        return is_short and bool(
            _SITE_NAME.search(text) or any(_is_similar(key, name) for name in self._site_names)
        )

    def _is_specific(self, text: str) -> bool:
        return not (self._is_site_name(text) or match_lexicon(text).is_error_message)

    def _declares_headline(self) -> bool:
        meta = self.page.tree.select_one(_TITLE_METADATA)
        match = _SCRIPT_HEADLINE.search(self.page.html)
        text = (meta and meta.attr("content")) or (match[1] if match else "")
        key, title = normalize_text(text), normalize_text(self.page.title)
        return not (key in title or (title and title in key)) and self._is_specific(text)

    def get_cause(self) -> Cause:
        """The kind of soft error, if the page is one, by a weighted vote of its parts."""
        page, is_empty = (
            self.page,
            self.is_empty or not (self.title or get_strength(self.body) > 0.2),
        )
        votes = Counter[Cause]({"shell": 20 * is_empty, "login": 50 * self.has_password})
        # Over an empty page, a common word in the title, such as "region", is no evidence.
        title = [m for m in self.title if not is_empty or m.is_error_message or m.is_statement]
        # An app has one shell for all its routes, including /login and /errors/404.
        names = (page.host.partition(".")[0], page.path[-100:])
        url = [match_lexicon(name) for name in names if not is_empty or is_gate_url(page.url)]
        for weight, zone in ((400, title), (200, self.headings), (200, self.sentences), (100, url)):
            zone_votes = Counter[Cause]()
            for match in zone:
                for name, category in match.causes:
                    vote = round(weight * match.coverage * (1 if category == "statements" else 0.3))
                    zone_votes[name] = max(zone_votes[name], vote * (is_empty or name != "shell"))
            votes += zone_votes
        cause = max(sorted(votes), key=votes.__getitem__) if votes else "unavailable"
        matches = self.title + self.body
        stated = {c for m in matches if m.coverage > 0.3 for c, k in m.causes if k == "statements"}
        if cause == "removed":  # This deletes documents, so the page must state it and no other.
            zone = self.title + self.headings if has_category(matches, "failures") else matches
            is_stated = any((cause, "statements") in m.causes for m in zone if m.coverage > 0.75)
            return cause if is_stated and stated <= {"removed", "shell"} else "unavailable"
        return "challenge" if cause == "refusal" and "challenge" in stated else cause


def _is_similar(key: bytes, other: bytes) -> bool:
    """Whether `key` is part of `other`, or contains it and little else."""
    return (len(key) > 2 and key in other) or (len(key) - 12 <= len(other) > 2 and other in key)
