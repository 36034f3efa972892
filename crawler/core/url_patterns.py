"""URL patterns, as the rules file, --include and --exclude write them (docs/configuration.md)."""

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from urllib.parse import quote, unquote_to_bytes

from crawler.core.urls import InvalidUrl, get_origin, parse_input_url

_EXPLICIT_PORT = re.compile(r":(?!80$|443$)\d+$")


class PatternSet:
    """Normalised patterns, indexed by host so that a lookup ignores other hosts' patterns."""

    def __init__(self, patterns: Iterable[str] = ()) -> None:
        self._patterns = frozenset(patterns)
        self._path_globs: dict[str, list[str]] = {}  # By host pattern, least specific first.
        for pattern in sorted(self._patterns, key=lambda it: (_count_literal_bytes(it), it)):
            host, slash, path = pattern.partition("/")
            if "*" in path:
                self._path_globs.setdefault(host, []).append(slash + path)

    def match_host(self, host: str) -> list[str]:
        """The matching patterns that have no path, least specific first."""
        return [pattern for pattern in _list_host_patterns(host) if pattern in self._patterns]

    def match_url(self, href: str) -> list[str]:
        """The matching patterns, least specific first. Only "*" matches an invalid `href`."""
        return [pattern for pattern in self._list_candidates(href) if pattern in self._patterns]

    def _list_candidates(self, href: str) -> Iterator[str]:
        try:
            host, port, path = _split_url(href)
        except InvalidUrl:  # A saved page may have no URL.
            yield "*"
            return
        path = _normalize_path(path)
        for host_pattern in _list_host_patterns(host):
            yield host_pattern
            authorities = [host_pattern, host_pattern + port] if port else [host_pattern]
            for authority in authorities:
                globs = self._path_globs.get(authority, ())
                yield from (authority + glob for glob in globs if fnmatchcase(path, glob))
            yield from (authority + path for authority in authorities)


class UrlFilter:
    """--include and --exclude: `UrlFilter(options.include, options.exclude)`."""

    def __init__(self, include: tuple[str, ...], exclude: tuple[str, ...]) -> None:
        self._include = PatternSet(include) if include else None
        self._exclude = PatternSet(exclude) if exclude else None

    def allows_url(self, href: str) -> bool:
        """True if `href` matches no excluded pattern, and an included one if any is given."""
        if self._exclude and self._exclude.match_url(href):
            return False
        return self._include is None or bool(self._include.match_url(href))


def normalize_pattern(pattern: str) -> str:
    """The one spelling of `pattern` that PatternSet takes. Raises ValueError."""
    # A page's URL may be pasted whole. "https://example.com/" could mean the host, so it may not.
    authority, slash, rest = re.sub(r"^https?://(?=[^/]+/.)", "", pattern).partition("/")
    is_any_host = authority.partition(":")[0] == "*"
    literal = authority.replace("*", "any", 1) if is_any_host else authority.removeprefix("*.")
    has_port_without_path = not slash and ":" in literal.rpartition("]")[2]
    try:
        if "#" in pattern or not authority or authority.endswith(":") or has_port_without_path:
            raise InvalidUrl
        host, port, path = _split_url(f"http://{literal}/{rest}")
    except InvalidUrl:
        raise ValueError(
            "expected a host such as example.com or *.example.com, "
            f"or one with a path, such as example.com/news/* or */news/*, not {pattern!r}"
        ) from None
    host = "*" if is_any_host else authority.removesuffix(literal) + host
    return host + port + ("*".join(map(_normalize_path, path.split("*"))) if slash else "")


def make_url_pattern(href: str) -> str:
    """The pattern that matches only `href`. Raises InvalidUrl."""
    return "".join(_split_url(href)).replace("*", "%2A").replace("\\", "%5C")


def _list_host_patterns(host: str) -> Iterator[str]:
    labels = host.split(".")
    yield from (".".join(["*", *labels[start:]]) for start in range(len(labels), -1, -1))
    yield host


def _split_url(href: str) -> tuple[str, str, str]:
    """The host, the port as ":8080" unless it is 80 or 443, and the path with its query."""
    url = parse_input_url(href)
    origin = get_origin(url.href)
    port = _EXPLICIT_PORT.search(origin)
    return url.host, port[0] if port else "", url.href.removeprefix(origin)


def _normalize_path(path: str) -> str:
    """One spelling for "/新闻" and "/%e6%96%b0%e9%97%bb", with no fnmatch metacharacter."""
    return quote(unquote_to_bytes(path))


def _count_literal_bytes(pattern: str) -> int:
    return len(unquote_to_bytes(pattern.replace("*", "")))
