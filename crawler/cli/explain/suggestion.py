"""Derives the rule that gives a page a certain title, by simulating a crawl with each proposal."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from msgspec.structs import asdict, replace

from crawler.cli.explain.proposals import (
    ElementTexts,
    RuleKeys,
    format_selector_step,
    is_section,
    list_element_texts,
    list_patterns,
    propose_keys,
)
from crawler.core.messages import ExtractionRequest
from crawler.core.record import Record
from crawler.core.rules import Rules, TitleRule
from crawler.core.url_patterns import PatternSet, normalize_pattern
from crawler.engine.site_reranker import SiteReranker
from crawler.extraction.read import extract_result
from crawler.titles.result import ExtractionResult
from crawler.titles.text import collapse_whitespace

_MAX_PROPOSALS = 10  # That work on the page itself.
_NUMBER = re.compile(r"(?:\d+|\b[A-Z](?=\.))(?:\.\d+)*")
_MAX_TITLE_LENGTH = 200  # A longer text is a paragraph.


class TitleChange(NamedTuple):
    url: str
    old_title: str | None
    new_title: str | None


class Suggestion(NamedTuple):
    pattern: str
    keys: RuleKeys
    changes: list[TitleChange]  # The explained page is first, if it changes.
    sibling_count: int  # That match `pattern`.
    support: int  # The siblings that it changes, or, if it has a single key, applies to.
    rejection: str | None = None  # Why the rule, or else a wider one, is unsafe.


class _Page:
    def __init__(self, request: ExtractionRequest) -> None:
        self.url, self._request = request.url or "", replace(request, include_links=False)
        self._results: dict[TitleRule | None, ExtractionResult] = {}

    @cached_property
    def texts(self) -> ElementTexts:
        return list_element_texts(self._request)

    def apply_rules(self, rules: Rules) -> ExtractionResult:
        if (rule := rules.get_title_rule(self.url)) not in self._results:
            self._results[rule] = extract_result(replace(self._request, rule=rule))
        return self._results[rule]

    def locate_title(self, record: Record) -> tuple[bool, frozenset[str]]:
        """Whether `<title>` contains the record's title, and the elements that display it."""
        title = record.title or ""
        steps = (
            format_selector_step(x) for text, x in self.texts if text == title and x.tag != "a"
        )
        return title in collapse_whitespace(record.raw_title or ""), frozenset(steps)


class RuleDeriver:
    def __init__(self, title: str, requests: Sequence[ExtractionRequest], rules: Rules) -> None:
        """The first request is the page that must get `title`. The others are its siblings."""
        self._title, self._rules = title, rules
        pages: dict[object, _Page] = {}
        for page in map(_Page, requests):  # One page at two URLs rightly has one title.
            pages.setdefault(page.apply_rules(rules).fingerprint or page.url, page)
        self._pages = list(pages.values())
        self._baseline = self._simulate_crawl(rules)
        self._title_counts = Counter(record.title for record in self._baseline)
        # A crawl may see the page with or without its siblings.
        self._page_records = [self._baseline[0], self._pages[0].apply_rules(rules).to_record()]

    def derive_rule(self) -> Suggestion | None:
        """Widens the pattern up to the page's section, for as long as a safe rule exists."""
        page = self._pages[0]
        exact, *patterns = map(normalize_pattern, list_patterns(page.url))
        best, rejection = None, None
        for pattern in patterns if len(self._pages) > 1 else ():
            trials = [self._try_rule(pattern, keys) for keys in self._list_proposals(pattern)]
            safe = [trial for trial in trials if not trial.rejection]
            rejection = next(filter(None, (trial.rejection for trial in trials)), rejection)
            trial = max(safe, key=lambda trial: trial.support, default=None)
            if trial and trial.support > (best.support if best else 0):
                best, rejection = trial, None
            if is_section(pattern) and any(trial.sibling_count for trial in trials):
                break
        if not best and "#" not in page.url:  # No pattern can tell one hash route from another.
            proposals = (each for each in self._list_proposals(exact) if _is_simple(each))
            best = self._try_rule(exact, next(proposals, {"title": self._title}))
        return best and best._replace(rejection=rejection)

    def _list_proposals(self, pattern: str) -> list[RuleKeys]:
        page, titles = self._pages[0], [each.title or "" for each in self._page_records]
        proposals = propose_keys(self._title, titles, self._baseline[0].raw_title or "", page.texts)
        distinct = {repr(keys): self._extend_strips(keys) for keys in proposals}
        valid = (
            keys
            for keys in distinct.values()
            if page.apply_rules(self._add_rule(pattern, keys)).title == self._title
        )
        return list(islice(valid, _MAX_PROPOSALS))

    def _extend_strips(self, keys: RuleKeys) -> RuleKeys:
        """A new list of strips would otherwise override the one that the page already has."""
        rule = self._rules.get_title_rule(self._pages[0].url) or TitleRule()
        return {
            key: tuple(dict.fromkeys(getattr(rule, key) + value)) if "strip" in key else value
            for key, value in keys.items()
        }

    def _add_rule(self, pattern: str, keys: RuleKeys) -> Rules:
        tables = self._rules.tables
        return Rules({**tables, pattern: tables.get(pattern, {}) | keys})

    def _simulate_crawl(self, rules: Rules) -> list[Record]:
        reranker: SiteReranker[None] = SiteReranker()
        results = [page.apply_rules(rules) for page in self._pages]
        records = [result.to_record() for result in results]
        for page, result, record in zip(self._pages, results, records, strict=True):
            record.final_url = page.url
            if result.features and not result.error:
                list(reranker.add("", None, record, result.features, 0))
        reranker.release("")
        return records

    def _try_rule(self, pattern: str, keys: RuleKeys) -> Suggestion:
        records, matcher = (
            self._simulate_crawl(self._add_rule(pattern, keys)),
            PatternSet([pattern]),
        )
        rows = zip(self._pages, self._baseline, records, strict=True)
        matching = [row for row in rows if matcher.match_url(row[0].url)]
        changed = [(page, old, new) for page, old, new in matching if old.title != new.title]
        counts = Counter(new.title for _, _, new in matching)
        rejection = None if records[0].title == self._title else "would not hold in a crawl"
        for page, old, new in changed:
            # Two of many pages may share a title, as the parts of one article do.
            is_first = page is self._pages[0]
            if counts[new.title] > (2 if len(matching) > 10 and not is_first else 1):
                rejection = f'would give {counts[new.title]} pages the title "{new.title}"'
                break
            if not (is_first or self._is_same_fix(page, old, new)):
                rejection = rejection or f'would change "{old.title}" to "{new.title}"'
        return Suggestion(
            pattern,
            keys,
            [TitleChange(page.url, old.title, new.title) for page, old, new in changed],
            len(matching) - 1,
            sum(
                new.title_source == "rule" and (len(keys) == 1 or old.title != new.title)
                for _, old, new in matching[1:]
            ),
            rejection and f"a rule for {pattern} {rejection}",
        )

    def _is_same_fix(self, page: _Page, old: Record, new: Record) -> bool:
        """A sibling's title counts as right unless it has the fault of the explained page."""
        if not new.title or len(new.title) > max(_MAX_TITLE_LENGTH, 2 * len(self._title)):
            return False
        if not old.title:
            return old.error == "no_title"
        if self._title_counts[old.title] > 1:
            return True
        edit = _get_edit(old.title, new.title)
        for record in self._page_records:
            if record.title and record.title != self._title:
                own_edit = _get_edit(record.title, self._title)
                if any(edit) and edit == own_edit:
                    return True
                is_same_kind = list(map(bool, edit)) == list(map(bool, own_edit))
                if is_same_kind and page.locate_title(old) == self._pages[0].locate_title(record):
                    return True
        return False


def suggest_url_rule(title: str, request: ExtractionRequest) -> Suggestion | None:
    """A rule for this one URL, which cannot affect another page."""
    rules = Rules({"*": asdict(request.rule)} if request.rule else {})
    return RuleDeriver(title, [request], rules).derive_rule()


def _is_simple(keys: RuleKeys) -> bool:
    """Such a rule survives an edit of the page better than a fixed title does."""
    return len(keys) == 1 and keys.get("selector", "").count(">") < 2


def _get_edit(old_title: str, new_title: str) -> list[str]:
    """The removed prefix and suffix, then the added ones, with any number reduced to "0"."""
    pairs = (old_title, new_title), (new_title, old_title)
    parts = [text.partition(part)[::2] if part in text else ("", "") for text, part in pairs]
    return [_NUMBER.sub("0", affix) for affixes in parts for affix in affixes]
