"""Stand-ins: pages, such as login walls, that a server returns in place of the requested one."""

import re
from collections.abc import Iterable

import msgspec

from crawler.core.addresses import get_registered_domain
from crawler.core.record import Record
from crawler.core.urls import get_host

# Lengths are values of `Record.text_length`.
SHORT_LENGTH = 600  # One paragraph.
LENGTH_TOLERANCE = 100  # Copies of one page may differ by a token or an echoed URL.
UNMEASURED_LENGTH = 2**40

ID_PARAMETER = re.compile(r"[?&](?:p|(?![gf]b?clid|s(?:ession_?)?id)\w*id)=", re.IGNORECASE)
_ORIGIN = re.compile(r"^(?:https?://)?[^/]*")
_INDEX_FILE = re.compile(
    r"(?:/(?:index|default|home|homepage|main)(?:\.[a-z]{3,5})?)?/?$", re.IGNORECASE
)
_NUMBER = re.compile(r"\d+")


class StandIn(msgspec.Struct, frozen=True):
    """The signature of one stand-in, as the summary lists it."""

    title: str  # A record's title, or its `get_title_template`.
    fingerprint: str  # Empty matches any.
    site: str  # A registered domain. Empty matches any.
    longest: int  # With `shortest`, the range of its text length.
    home: str = ""  # The URL at which it is the real page, if any.
    shortest: int = 0
    found_at: str = ""  # `started_at` of the last run that found it.
    is_provisional: bool = False  # It only delays its URLs until the next run confirms them.

    @property
    def key(self) -> tuple[str, str, str]:
        return self.title, self.fingerprint, self.site


class StandInSet:
    def __init__(self, stand_ins: Iterable[StandIn] = ()) -> None:
        self._by_key: dict[tuple[str, str, str], list[StandIn]] = {}
        for each in stand_ins:
            self._by_key.setdefault(each.key, []).append(each)

    def __bool__(self) -> bool:
        return bool(self._by_key)

    def find(self, record: Record) -> StandIn | None:
        if not (self._by_key and may_be_stand_in(record)):
            return None
        length = get_text_length(record)
        matches = (
            each
            for key in get_group_keys(record)
            for each in self._by_key.get(key, ())
            if each.fingerprint
            or each.shortest - LENGTH_TOLERANCE <= length <= each.longest + LENGTH_TOLERANCE
            if not (each.home and is_same_address(each.home, record.url))
        )
        return min(matches, key=lambda each: each.is_provisional, default=None)


def may_be_stand_in(record: Record) -> bool:
    """A title that the URL already had replaces nothing, and a rule's title is authoritative."""
    return bool(record.title) and record.change != "same" and record.title_source != "rule"


def get_group_keys(record: Record) -> list[tuple[str, str, str]]:
    """Each (title, fingerprint, site) under which copies of this page are grouped."""
    title, site = record.title or "", get_registered_domain(get_host(record.url))
    keys = [(title, record.fingerprint, "")] if record.fingerprint else []
    keys.append((title, "", site))
    if record.text_shrank:
        keys.append((get_title_template(record), "", site))
    return keys


def get_title_template(record: Record) -> str:
    """`raw_title` with "#" for the page's own path and for numbers that its URL lacks."""
    path, title = get_path(record.final_url or ""), record.raw_title or ""
    own_numbers = _NUMBER.findall(_ORIGIN.sub("", record.url))
    title = title.replace(path, "#") if path else title
    return "<title>" + _NUMBER.sub(lambda it: it[0] if it[0] in own_numbers else "#", title)


def get_text_length(record: Record) -> int:
    return UNMEASURED_LENGTH if record.text_length is None else record.text_length


def get_path(url: str) -> str:
    """The path without a trailing slash or index file. That of a site's root is empty."""
    return _INDEX_FILE.sub("", _ORIGIN.sub("", re.split(r"[?#]", url, maxsplit=1)[0]), count=1)


def is_same_address(url: str, other_url: str) -> bool:
    """Ignores the scheme, the port, "www.", an index file and a trailing slash."""
    first, second = (
        (get_host(each).removeprefix("www."), get_path(each), each.partition("?")[2])
        for each in (url, other_url)
    )
    return first == second
