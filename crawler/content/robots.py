"""robots.txt, as in https://www.rfc-editor.org/rfc/rfc9309.

Protego compares decoded text, which confuses GBK paths. urllib.robotparser ranks rules by the
length of the match. Both end a group at Crawl-delay and accept a part of the product token.
"""

import re
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple
from urllib.parse import quote_from_bytes, unquote_to_bytes

MAX_ROBOTS_BYTES = 512 * 1024  # Section 2.5 asks for at least 500 KiB.
MAX_MATCH_COST = 10_000_000  # Wildcard rules times path length. A costlier URL is disallowed.

# Section 2.3.1.5 asks for leniency: common misspellings and a missing colon are accepted.
_RECORD = re.compile(
    rb"\s*(?:(?P<agent>user[- ]?agent)|(?P<allow>allow)|(?P<disallow>dis{1,2}al{1,2}[oa]w)"
    rb"|(?P<delay>crawl[- ]?delay)|(?P<sitemap>site-?map))(?:\s*:|\s)",
    re.I,
)
_AGENT = re.compile(rb"[\w-]+|\*(?!\S)|")
_DELAY = re.compile(rb"\d{1,9}(?:\.\d*)?|\.\d+")
_PATH = re.compile(r"[^/]*//[^/]*([^#]*)")
# An escaped delimiter differs from the delimiter. Any other octet equals its escape.
_NON_CANONICAL = re.compile(rb"%[0-9a-fA-F]{2}|[^\w.~/?&=-]")


class _Rule(NamedTuple):
    """Ordered by precedence: the longest pattern wins, then Allow."""

    length: int
    is_allowed: bool
    literals: tuple[bytes, ...] = ()  # What follows each "*".


class RobotsRules:
    """The rules of one product token, indexed by the literal prefix of their patterns."""

    def __init__(
        self,
        patterns: Iterable[tuple[bytes, bool]] = (),
        crawl_delay: float = 0.0,
        sitemaps: Iterable[str] = (),
    ) -> None:
        self.crawl_delay, self.sitemaps = crawl_delay, list(sitemaps)
        self._rules: dict[bytes, list[_Rule]] = {}
        self._wildcard_count = 0
        for pattern, is_allowed in patterns:
            parts = [_normalize_octets(part) for part in pattern.removesuffix(b"$").split(b"*")]
            text = b"*".join(parts) + (b"$" if pattern.endswith(b"$") else b"")
            # Section 2.2.2: in a query, "/" matches "%2F".
            path, mark, query = text.partition(b"?")
            for variant in {query, query.replace(b"/", b"%2F"), query.replace(b"%2F", b"/")}:
                prefix, *literals = (path + mark + variant).split(b"*")
                rule = _Rule(len(text), is_allowed, tuple(filter(None, literals)))
                self._rules.setdefault(prefix, []).append(rule)
                self._wildcard_count += bool(rule.literals)
        self._prefix_lengths = sorted(set(map(len, self._rules)))

    def allows(self, url: str) -> bool:
        """`url` is absolute."""
        if not self._rules or not (match := _PATH.match(url)) or match[1] == "/robots.txt":
            return True
        # A literal "$" is escaped, so this one matches only a pattern's end anchor.
        path = _normalize_octets(match[1].encode() or b"/") + b"$"
        if self._wildcard_count * len(path) > MAX_MATCH_COST:
            return False
        best = _Rule(0, True)
        for length in self._prefix_lengths:
            if length > len(path):
                break
            for rule in self._rules.get(path[:length], ()):
                position = length
                for literal in rule.literals:  # The leftmost match needs no backtracking.
                    if (position := path.find(literal, position)) < 0:
                        break
                    position += len(literal)
                else:
                    best = max(best, rule)
        return best.is_allowed


def _normalize_octets(text: bytes) -> bytes:
    return _NON_CANONICAL.sub(_escape_match, text)


@cache
def _normalize_octet(octet_or_escape: bytes) -> bytes:
    return quote_from_bytes(unquote_to_bytes(octet_or_escape), safe="").encode()


def parse_robots(body: bytes, product_token: str) -> RobotsRules:
    """Merge the groups of `product_token`, or else those of "*". `body` is decompressed."""
    lines = body[: MAX_ROBOTS_BYTES + 1].removeprefix(b"\xef\xbb\xbf").splitlines(keepends=True)
    if len(body) > MAX_ROBOTS_BYTES and not lines[-1].endswith((b"\r", b"\n")):
        lines.pop()
    token = product_token.lower().encode()
    patterns: dict[bytes, set[tuple[bytes, bool]]] = {}
    delays: dict[bytes, float] = {}
    sitemaps, agents, has_rules = [], set[bytes](), False
    for line in lines:
        if not (record := _RECORD.match(line)):
            continue
        value = line[record.end() :].partition(b"#")[0].strip()
        match record.lastgroup:
            case "agent":
                if has_rules:  # Only Allow and Disallow end a list of agents (section 2.2.4).
                    agents, has_rules = set(), False
                if (name := _AGENT.findall(value)[0].lower()) in (token, b"*"):
                    agents.add(name)
                    patterns.setdefault(name, set())
            case "allow" | "disallow":
                has_rules = True
                for name in agents if value else ():
                    patterns[name].add((value, record.lastgroup == "allow"))
            case "delay" if _DELAY.fullmatch(value):
                delays |= dict.fromkeys(agents, float(value))
            case "sitemap" if value:
                sitemaps.append(re.sub(rb"[\x80-\xff]", _escape_match, value).decode())
    name = token if token in patterns else b"*"
    return RobotsRules(patterns.get(name, ()), delays.get(name, 0.0), dict.fromkeys(sitemaps))


def _escape_match(match: re.Match[bytes]) -> bytes:
    return _normalize_octet(match[0])


@cache
def get_product_token(user_agent: str) -> str:
    """The name that rules address, e.g. "name" in "Mozilla/5.0 (compatible; name/1.0)"."""
    token = re.search(r"compatible; *([\w-]+)", user_agent) or re.search(r"([\w-]+)", user_agent)
    return token[1] if token else "*"
