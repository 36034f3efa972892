"""Finds a run's stand-ins: different URLs that return one page are not that many pages."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from crawler.core.record import Record
from crawler.core.temporary_database import open_temporary_database
from crawler.core.urls import get_origin
from crawler.storage.stand_ins import (
    ID_PARAMETER,
    LENGTH_TOLERANCE,
    SHORT_LENGTH,
    UNMEASURED_LENGTH,
    StandIn,
    get_group_keys,
    get_path,
    get_text_length,
    is_same_address,
    may_be_stand_in,
)

_MANY_URLS = 20
_ARTICLE_LENGTH = 2000  # A longer page on many new URLs is one real page.
_LOW_CONFIDENCE = 0.7
_REFLECTED_URL_LENGTH = 32  # Copies of one page differ by this much if they repeat their own URL.
_BATCH_SIZE = 500
_MAX_SEEN_TITLES = 50_000


type _GroupState = Literal["failing", "unconfirmed"] | None  # None for real pages.


class _Group(NamedTuple):
    """The pages that share one of `get_group_keys`."""

    title: str
    fingerprint: str
    site: str
    longest: int
    shortest: int
    home: str  # The address that all of them name or redirect to, if there is one.
    replaced_count: int  # Of distinct previous titles.
    address_count: int
    degraded_fraction: float  # Of pages whose text shrank or whose confidence is low.
    is_catch_all: bool
    confirmed_count: int
    fingerprint_count: int
    is_known: bool  # An earlier run found it.
    missing_count: int
    title_count: int
    raw_title_count: int
    example_title: str
    hosts: str


_GROUPS = """
    SELECT title, fingerprint, site, max(length), min(length),
        iif(min(address) = max(address), min(address), ''),
        count(DISTINCT previous_title), count(DISTINCT path), avg(is_degraded),
        state IN ('missing', 'gone') AS is_catch_all, sum(state = 'confirmed'),
        count(DISTINCT page_fingerprint), max(state = 'failing') AS is_known,
        sum(state = 'missing'), count(DISTINCT page_title), count(DISTINCT raw_title),
        min(page_title), group_concat(DISTINCT host)
    FROM members GROUP BY title, fingerprint, site, is_catch_all
    HAVING count(*) > 1 OR is_catch_all OR is_known ORDER BY count(*) DESC"""


class DuplicateContentDetector:
    def __init__(self, count_records: Callable[[str], int]) -> None:
        """`count_records` returns the number of records that a host has in this run."""
        self._count_records = count_records
        self._rows: list[tuple[object, ...]] = []
        self._seen_titles: set[int] = set()
        self._groups: list[tuple[_Group, _GroupState]] | None = None
        self._database = open_temporary_database()
        self._database.execute(
            "CREATE TABLE members (title, fingerprint, site, host, length, address, path,"
            " page_title, raw_title, previous_title, state, is_degraded, page_fingerprint)"
        )

    def close(self) -> None:
        self._database.close()

    def add_record(self, record: Record, host: str) -> None:
        if not may_be_stand_in(record):
            return
        length, state = get_text_length(record), record.url_state or "live"
        if state == "live" and not record.previous_title and self._is_first_copy(record, host):
            return
        keys, is_catch_all = get_group_keys(record), state in ("missing", "gone")
        if is_catch_all:  # A probe's result applies only to its own site.
            keys = [key for key in keys if key[2]]
        is_degraded = bool(record.text_shrank) or (record.confidence or 1) < _LOW_CONFIDENCE
        titles = record.title, record.raw_title, record.previous_title
        row = host, length, *_get_address(record, is_catch_all), *titles
        self._rows += [(*key, *row, state, is_degraded, record.fingerprint) for key in keys]
        self._groups = None
        if len(self._rows) >= _BATCH_SIZE:
            self._flush_rows()

    def find_stand_ins(self, found_at: str) -> list[StandIn]:
        """Those at the most URLs come first."""
        return [
            StandIn(*group[:4], group.home, group.shortest, found_at, state == "unconfirmed")
            for group, state in self._classify_groups()
            if state
        ]

    def find_collapsed_hosts(self) -> dict[str, str]:
        """Each host that shows a stand-in, with the title of its commonest."""
        return {
            host: group.example_title
            for group, _ in reversed(self._classify_groups())
            if not group.is_catch_all or group.missing_count > 1
            for host in group.hosts.split(",")
        }

    def _is_first_copy(self, record: Record, host: str) -> bool:
        """Most new pages have a title of their own, and so need no row."""
        if len(self._seen_titles) >= _MAX_SEEN_TITLES:
            self._seen_titles.clear()
        is_first = (key := hash((host, record.title))) not in self._seen_titles
        self._seen_titles.add(key)
        return is_first and get_text_length(record) >= SHORT_LENGTH

    def _classify_groups(self) -> list[tuple[_Group, _GroupState]]:
        if self._groups is None:
            self._flush_rows()
            self._groups = [
                (group, state)
                for group in map(_Group._make, self._database.execute(_GROUPS))
                if (state := _classify_group(group, self._count_records)) or group.is_known
            ]
        return self._groups

    def _flush_rows(self) -> None:
        self._database.executemany(f"INSERT INTO members VALUES (?{', ?' * 12})", self._rows)
        self._rows.clear()


def _classify_group(group: _Group, count_records: Callable[[str], int]) -> _GroupState:
    """docs/indexing.md has these thresholds as a table."""
    if group.is_catch_all:
        return "failing"
    is_short, replaced_count = group.longest < SHORT_LENGTH, group.replaced_count
    if 2 * group.confirmed_count > replaced_count > 0 and (group.home or not group.fingerprint):
        return None
    has_replaced = replaced_count >= (3 if is_short else 5)
    is_widespread = group.address_count >= _MANY_URLS and group.longest < _ARTICLE_LENGTH
    if group.fingerprint:
        # Merged pages redirect or name a canonical URL, so they share one address.
        min_count = 2 if is_short else 3
        is_failing = has_replaced or min(replaced_count, group.address_count) >= min_count
        if is_widespread:
            is_failing |= 2 * group.address_count > sum(map(count_records, group.hosts.split(",")))
        is_suspect = is_widespread
    else:
        # Format 2 left long pages unmeasured. Format 1 has neither lengths nor fingerprints.
        is_unmeasured = group.longest == UNMEASURED_LENGTH and group.fingerprint_count
        spread = UNMEASURED_LENGTH if is_unmeasured else group.longest - group.shortest
        is_alike, has_one_length = spread <= LENGTH_TOLERANCE, spread <= _REFLECTED_URL_LENGTH
        is_template = group.title.startswith("<title>")  # All its members have shrunk.
        is_degraded = (is_short or group.degraded_fraction > 0.5) and not is_template
        # A token may be taken for the headline, or escape the fingerprint in a few copies.
        has_token = group.title_count >= replaced_count and group.raw_title_count == 1
        has_token |= 2 * group.fingerprint_count <= replaced_count
        is_failing = has_replaced and has_one_length and has_token
        is_failing |= replaced_count >= _MANY_URLS and (is_degraded or has_one_length)
        is_suspect = (has_replaced and (is_alike or is_degraded)) or (is_widespread and is_alike)
    if is_failing:
        return "failing"
    return "unconfirmed" if is_suspect and not group.confirmed_count else None


def _get_address(record: Record, is_catch_all: bool) -> tuple[str, str]:
    """The page's own URL, and a key that is equal for all URLs of one real page."""
    url = record.final_url or record.url
    if record.canonical and get_path(record.canonical):  # An app shell names the home page.
        return record.canonical, get_path(record.canonical)
    if not is_same_address(url, record.url):
        # A login page's query holds the return URL, so it tells the redirected URLs apart.
        return url, get_path(url) + url.partition("?")[2]
    query = url.partition("?")[2] if ID_PARAMETER.search(url) else ""
    return get_origin(url) if is_catch_all else url, get_path(url) + query
