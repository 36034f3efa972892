"""The --rules file: settings for some hosts and paths. docs/configuration.md has the format."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace
lazy import regex  # Unlike `re`, it has a timeout.
lazy import turbohtml

from crawler.core import options
from crawler.core.errors import UsageError, format_unknown_name
from crawler.core.toml_file import read_toml
from crawler.core.url_patterns import PatternSet, normalize_pattern
from crawler.core.urls import compute_digest

REGEX_SECONDS = 0.05  # Timeout for one `strip-regex` pattern on one title.

# The separator between a stripped prefix or suffix and the rest. "__init__" and "cd -" have none.
_SEPARATOR = r"\s+[-–—|｜丨_·•»›:/]+\s+|(?<=\S)[|｜丨](?=\S)"
_HAN = "[\u3040-\u9fff]"
_SEPARATOR_AFTER = re.compile(rf"{_SEPARATOR}|[:：]\s|：|[-_—－]+(?={_HAN})")
_SEPARATOR_BEFORE = re.compile(rf"(?:{_SEPARATOR}|(?<={_HAN})[-_—－]+).\Z")


class StripResult(NamedTuple):
    title: str
    removed: list[str]
    timed_out_patterns: list[str]  # These exceeded REGEX_SECONDS, and so removed nothing.


class TitleRule(msgspec.Struct, frozen=True):
    selector: str | None = None
    """CSS for the element that holds the title. Where nothing matches, the method decides."""
    strip: tuple[str, ...] = ()
    """Literal text to remove from the title."""
    clean: bool = True
    """False keeps `<title>` as it is, apart from `strip` and `strip_regex`."""
    strip_regex: tuple[str, ...] = ()
    title: str | None = None
    """A fixed title, which overrides the page's. Nothing is stripped from it."""

    def strip_title(self, title: str) -> StripResult:
        """Apply `strip`, then `strip_regex`. A pattern that would empty `title` is skipped."""
        removed, timed_out_patterns = [], []
        for pattern in (*map(re.escape, self.strip), *self.strip_regex):
            try:
                matches = regex.finditer(pattern, title, timeout=REGEX_SECONDS)
                spans = [match.span() for match in matches if match[0]]
            except TimeoutError:
                timed_out_patterns.append(pattern)
                continue
            if spans and (remainder := _remove_spans(title, spans)):
                removed += [title[start:end].strip() for start, end in spans]
                title = remainder
        return StripResult(title, list(dict.fromkeys(filter(None, removed))), timed_out_patterns)


def _remove_spans(title: str, spans: list[tuple[int, int]]) -> str:
    offsets = [0, *(offset for span in spans for offset in span), len(title)]
    if offsets[1] == 0 and (separator := _SEPARATOR_AFTER.match(title, offsets[2])):
        offsets[2] = separator.end()
    if offsets[-2] == len(title) and (
        separator := _SEPARATOR_BEFORE.search(title, 0, offsets[-3] + 1)
    ):
        offsets[-3] = separator.start()
    kept = (title[start:end] for start, end in zip(offsets[::2], offsets[1::2], strict=True))
    return " ".join("".join(kept).split())


class HostRule(msgspec.Struct, frozen=True):
    title: TitleRule | None = None
    per_host: int | None = None
    per_site: int | None = None
    delay: float | None = None
    headers: tuple[tuple[str, str], ...] = ()
    render: bool | None = None  # With --render: True always renders, False never.


_EMPTY_RULE = HostRule()


class Rules:
    def __init__(self, tables: Mapping[str, dict[str, Any]] = frozendict()) -> None:
        self.tables = tables  # Settings by normalised pattern.
        self.patterns = PatternSet(tables)

    def get_host_rule(self, host: str) -> HostRule:
        """From the patterns that have no path. Only these can set a host's limits."""
        return self._merge_tables(self.patterns.match_host(host)) if self.tables else _EMPTY_RULE

    def get_url_rule(self, href: str | None) -> HostRule:
        """From every matching pattern. The more specific one wins, key by key."""
        if not self.tables:
            return _EMPTY_RULE
        return self._merge_tables(self.patterns.match_url(href or ""))

    def get_title_rule(self, href: str | None, listed: str | None = None) -> TitleRule | None:
        """For the page at `href`. A fixed title also follows the redirects of its `listed` URL."""
        rule = self.get_url_rule(href).title
        listed_rule = self.get_url_rule(listed).title if listed and listed != href else None
        if listed_rule and listed_rule.title:
            return replace(rule or listed_rule, title=listed_rule.title)
        return rule

    def get_title_rule_digest(self, href: str | None, listed: str | None = None) -> str:
        """Changes when the page's title rule or `render` does, and is empty if it has none."""
        rule = self.get_title_rule(href, listed)
        render = self.get_url_rule(href).render
        return compute_digest(repr((rule, render)))[:12] if rule or render is not None else ""

    def _merge_tables(self, patterns: list[str]) -> HostRule:
        settings = {**self.tables[pattern] for pattern in patterns}
        title = {key: settings.pop(key) for key in TitleRule.__struct_fields__ if key in settings}
        return HostRule(TitleRule(**title) if title else None, **settings)


def check_selector(selector: str) -> None:
    """Raise ValueError unless `selector` is CSS that the HTML parser supports."""
    try:
        turbohtml.parse("").select(selector)
    except ValueError:
        raise ValueError(f"{selector!r} is not a valid CSS selector") from None


def _parse_selector(value: object) -> str:
    check_selector(selector := options.parse_text(value))
    return selector


def _parse_texts(value: object) -> tuple[str, ...]:
    return tuple(map(options.parse_text, value if isinstance(value, list) else [value]))


def _parse_regexes(value: object) -> tuple[str, ...]:
    for pattern in (patterns := _parse_texts(value)):
        try:
            regex.compile(pattern)
        except (regex.error, RecursionError) as error:
            raise ValueError(f"{pattern!r} is not a valid regular expression: {error}") from None
    return patterns


def _parse_title(value: object) -> str:
    return options.parse_text(" ".join(options.parse_text(value).split()))


type _Parsers = dict[str, Callable[[object], object]]
_LIMIT_KEYS = ("per_host", "per_site", "delay")
_PARSERS: _Parsers = {
    "selector": _parse_selector,
    "strip": _parse_texts,
    "strip_regex": _parse_regexes,
    "clean": options.parse_boolean,
    "render": options.parse_boolean,
    "title": _parse_title,
    "headers": options.parse_headers,
    **{name: options.OPTION_FIELDS[name].metadata["parse"] for name in _LIMIT_KEYS},
}


def load_rules(file: str | None) -> Rules:
    tables: dict[str, dict[str, Any]] = {}
    for pattern, table in (read_toml(file) if file else {}).items():
        if not isinstance(table, dict):
            raise UsageError(f'{file}: {pattern} must be under a host, such as ["example.com"]')
        try:
            normalized = normalize_pattern(pattern)
            tables.setdefault(normalized, {}).update(_parse_table(normalized, table))
        except ValueError as error:
            raise UsageError(f'{file}: ["{pattern}"]: {error}') from None
    return Rules(tables)


def _parse_table(pattern: str, table: dict[str, object]) -> dict[str, object]:
    authority, has_path, path = pattern.partition("/")
    parsers = _PARSERS
    if authority.partition(":")[0] == "*":
        parsers = parsers | {"headers": options.parse_global_headers}
    settings = dict(_parse_setting(key, value, parsers) for key, value in table.items())
    if "title" in settings and (not has_path or "*" in path):
        raise ValueError('title is for one URL, such as ["example.com/about"]')
    if has_path and settings.keys() & _LIMIT_KEYS:
        raise ValueError("per-host, per-site and delay are for a host, with no path")
    return settings


def _parse_setting(key: str, value: object, parsers: _Parsers) -> tuple[str, object]:
    name = key.replace("-", "_")
    if name not in parsers:
        if isinstance(value, dict) and name != "header":
            raise ValueError(f'{key}: put a host in quotes, such as ["example.com"]')
        known_keys = [known.replace("_", "-") for known in parsers]
        raise ValueError(format_unknown_name("key", key, known_keys))
    try:
        return name, parsers[name](value)
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from None
