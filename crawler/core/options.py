"""Every option, declared once for the command line, the config file and the library."""

import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from crawler.core.errors import UsageError, format_unknown_name
from crawler.core.version import __version__
lazy from crawler.core.toml_file import read_toml
lazy from crawler.core.url_patterns import normalize_pattern

MAX_WAIT = 300.0  # The longest delay, Retry-After or Crawl-delay that is obeyed.

_UNIT_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_CONTROLS = r"\x00-\x08\x0a-\x1f\x7f"  # All but the tab.
_HEADER = re.compile(rf"([\w!#$%&'*+.^`|~-]+):([^{_CONTROLS}]*)", re.ASCII)


def _make_integer_parser(minimum: int, maximum: int) -> Callable[[object], int]:
    def parse_integer(value: object) -> int:
        if not (str(value).isdecimal() and minimum <= int(str(value)) <= maximum):
            raise ValueError(
                f"expected a whole number from {minimum} to {maximum:,}, not {value!r}"
            )
        return int(str(value))

    return parse_integer


def parse_duration(value: object) -> float:
    parts = re.fullmatch(r"(\d*\.?\d+(?:e-\d+)?) ?([smhdw]?)", str(value).lower())
    if parts is None:
        raise ValueError(f"expected seconds, or a time such as 90s, 30m, 12h or 7d, not {value!r}")
    return float(parts[1]) * _UNIT_SECONDS[parts[2]]


def _parse_positive_duration(value: object) -> float:
    if (seconds := parse_duration(value)) == 0:
        raise ValueError("expected a time above zero")
    return seconds


def _parse_delay(value: object) -> float:
    if (seconds := parse_duration(value)) > MAX_WAIT:
        raise ValueError(f"expected at most {MAX_WAIT:.0f} seconds, not {value!r}")
    return seconds


def _parse_fraction(value: object) -> float:
    number = float(str(value)) if re.fullmatch(r"\d*\.?\d+", str(value)) else math.inf
    if number > 1:
        raise ValueError(f"expected a number from 0 to 1, not {value!r}")
    return number


def parse_boolean(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"expected true or false, not {value!r}")
    return value


def parse_text(value: object) -> str:
    string = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(string, str) or not string or re.search(f"[{_CONTROLS}]", string):
        raise ValueError("expected one line of text")
    return string


def parse_headers(value: object) -> tuple[tuple[str, str], ...]:
    """From "Name: value", a list of those, or a table. Errors never show a value."""
    if isinstance(value, Mapping):
        value = [f"{name}: {content}" for name, content in value.items()]
    lines = value if isinstance(value, list | tuple) else [value]
    matches = [_HEADER.fullmatch(str(line)) for line in lines]
    if not all(matches):
        raise ValueError("expected 'Name: value' on one line")
    return tuple((match[1].title(), match[2].strip()) for match in matches if match)


def parse_global_headers(value: object) -> tuple[tuple[str, str], ...]:
    for name, _ in (pairs := parse_headers(value)):
        if name == "Proxy-Authorization":
            raise ValueError(
                f"{name} would go to every host; put the credentials in --proxy instead"
            )
        if name in ("Cookie", "Authorization"):
            raise ValueError(f"{name} would go to every host; tie it to one host in --rules")
    return pairs


def _parse_patterns(value: object) -> tuple[str, ...]:
    patterns = value if isinstance(value, list | tuple) else [value]
    return tuple(normalize_pattern(parse_text(pattern)) for pattern in patterns)


def _make_choice_parser(*choices: str) -> Callable[[object], object]:
    def parse_choice(value: object) -> object:
        if value not in choices:
            raise ValueError(f"expected {' or '.join(choices)}, not {value!r}")
        return value

    return parse_choice


def _declare_option[T](
    default: T, parse: Callable[[object], object], usage: str, help_text: str
) -> T:
    """`usage` is "group" or "group METAVAR", as --help shows it."""
    group, _, metavar = usage.partition(" ")
    metadata = {"parse": parse, "group": group, "metavar": metavar, "help": help_text}
    return field(default=default, metadata=metadata)


@dataclass(frozen=True, kw_only=True, repr=False)  # No repr: the proxy may hold a password.
class Options:
    output: str | None = _declare_option(
        None,
        parse_text,
        "results FILE",
        "where records go; - streams them (default: output/LIST.jsonl)",
    )
    retry_failed: bool = _declare_option(
        False, parse_boolean, "results", "fetch again only the transient failures of the last run"
    )
    refresh_after: float = _declare_option(
        0.0, parse_duration, "results AGE", "carry forward good records younger than this, e.g. 7d"
    )
    keep: int | None = _declare_option(
        None,
        _make_integer_parser(0, 10**6),
        "results N",
        "how many earlier outputs to keep (default: all)",
    )
    max_failure_rate: float | None = _declare_option(
        None,
        _parse_fraction,
        "results X",
        "exit 3 above this failure rate (default: 0.5; under 100 entries, only if all fail)",
    )
    follow: bool = _declare_option(
        False, parse_boolean, "links", "crawl each listed URL's host by its links"
    )
    depth: int | None = _declare_option(
        None,
        _make_integer_parser(0, 10**6),
        "links N",
        "with --follow: at most N links from a listed URL",
    )
    max_pages: int | None = _declare_option(
        None,
        _make_integer_parser(1, 10**9),
        "links N",
        "with --follow: at most N pages of one host",
    )
    include: tuple[str, ...] = _declare_option(
        (), _parse_patterns, "links PATTERN", "keep only matching links and sitemap or feed entries"
    )
    exclude: tuple[str, ...] = _declare_option(
        (), _parse_patterns, "links PATTERN", "drop matching links and sitemap or feed entries"
    )
    concurrency: int = _declare_option(
        256, _make_integer_parser(1, 10_000), "scheduling N", "requests in flight in all"
    )
    per_host: int = _declare_option(
        4, _make_integer_parser(1, 10_000), "scheduling N", "requests in flight to one host"
    )
    per_site: int | None = _declare_option(
        None,
        _make_integer_parser(1, 10_000),
        "scheduling N",
        "requests in flight to all hosts of one registered domain (default: 16)",
    )
    delay: float | None = _declare_option(
        None,
        _parse_delay,
        "scheduling SECONDS",
        "minimum interval between requests to one host (default: 0.1; 0 for loopback)",
    )
    timeout: float = _declare_option(
        30,
        _parse_positive_duration,
        "scheduling SECONDS",
        "limit for one attempt, connect to last byte",
    )
    retries: int = _declare_option(
        2, _make_integer_parser(0, 20), "scheduling N", "further attempts after a transient failure"
    )
    deadline: float | None = _declare_option(
        None,
        _parse_positive_duration,
        "scheduling SECONDS",
        "stop after this long; the same command resumes",
    )
    cluster: str | None = _declare_option(
        None, parse_text, "scheduling ADDRESS", "run on the Dask cluster with this scheduler"
    )
    method: Literal["best", "classic"] = _declare_option(
        "best",
        _make_choice_parser("best", "classic"),
        "titles best|classic",
        "classic is the split-and-grow method alone",
    )
    rules: str | None = _declare_option(
        None, parse_text, "titles FILE", "TOML file of per-host title rules, limits and headers"
    )
    no_documents: bool = _declare_option(
        False, parse_boolean, "titles", "leave PDF, Word and PowerPoint files unread, as not_html"
    )
    render: bool = _declare_option(
        False, parse_boolean, "rendering", "run the scripts of empty shells in Chromium"
    )
    browser: str | None = _declare_option(
        None, parse_text, "rendering PATH", "the browser for --render (default: Chromium on PATH)"
    )
    workers: int | None = _declare_option(
        None,
        _make_integer_parser(1, 256),
        "titles N",
        "parser processes (default: from the usable cores)",
    )
    user_agent: str = _declare_option(
        f"title-crawler/{__version__}", parse_text, "requests TEXT", "how the crawler names itself"
    )
    header: tuple[tuple[str, str], ...] = _declare_option(
        (), parse_global_headers, "requests 'NAME: VALUE'", "send this to every host; repeatable"
    )
    proxy: str | None = _declare_option(
        None, parse_text, "requests URL", "HTTP or SOCKS proxy (default: the *_proxy variables)"
    )
    ignore_robots: bool = _declare_option(
        False, parse_boolean, "requests", "do not read or obey robots.txt"
    )
    no_probe: bool = _declare_option(
        False,
        parse_boolean,
        "requests",
        "never request an unlisted URL to recognise a catch-all page",
    )
    allow_private: bool = _declare_option(
        False, parse_boolean, "requests", "let public names and redirects lead to private addresses"
    )
    insecure: bool = _declare_option(
        False, parse_boolean, "requests", "do not verify TLS certificates"
    )
    verbose: bool = _declare_option(
        False, parse_boolean, "logging", "log each request, retry, redirect and decision"
    )
    quiet: bool = _declare_option(False, parse_boolean, "logging", "log only errors")
    log_format: str = _declare_option(
        "text",
        _make_choice_parser("text", "json"),
        "logging text|json",
        "json writes one object a line",
    )
    metrics_file: str | None = _declare_option(
        None,
        parse_text,
        "logging FILE",
        "keep live counts in this file, in Prometheus's text format",
    )
    text: bool = _declare_option(
        False, parse_boolean, "titles", "add each page's main text to its record"
    )


OPTION_FIELDS = {option.name: option for option in fields(Options)}


def make_options(overrides: Mapping[str, object], config: str | None = None) -> Options:
    """Validates `overrides` and applies them over the config file. None means "not set"."""
    values = _read_config(config) if config else {}
    for name, value in overrides.items():
        if name not in OPTION_FIELDS:
            raise UsageError(format_unknown_name("option", name, OPTION_FIELDS))
        if value is not None:
            values[name] = _parse_value(name, value, "--" + name.replace("_", "-"))
    for name in ("depth", "max_pages"):
        if name in values and not values.get("follow"):
            raise UsageError(f"--{name.replace('_', '-')} needs --follow")
    return Options(**values)


def _read_config(path: str) -> dict[str, Any]:
    values = {}
    for key, value in read_toml(path).items():
        name = key.replace("-", "_")
        if name not in OPTION_FIELDS:
            raise UsageError(f"{path}: {format_unknown_name('key', key, OPTION_FIELDS)}")
        values[name] = _parse_value(name, value, f"{path}: {key}")
    return values


def _parse_value(name: str, value: object, source: str) -> Any:
    try:
        return OPTION_FIELDS[name].metadata["parse"](value)
    except ValueError as error:
        raise UsageError(f"{source}: {error}") from None
