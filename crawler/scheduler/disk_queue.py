"""Waiting requests by origin, in SQLite, so that memory grows with neither URLs nor hosts."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain, zip_longest

import msgspec

from crawler.core.options import Options
from crawler.core.rules import Rules
from crawler.core.temporary_database import open_temporary_database
from crawler.core.urls import get_origin, parse_input_url
from crawler.scheduler.origin import Origin, create_origin
from crawler.scheduler.requests import CrawlRequest

MAX_CLAIMS_PER_SITE = 256  # So that one site's sub-domains leave memory for other sites.
_SAMPLE_POPULATION = 2000
_GOLDEN_RATIO = 0.618034

_encode_origin = msgspec.msgpack.Encoder().encode
_decode_origin = msgspec.msgpack.Decoder(Origin).decode
_encode_request = msgspec.json.Encoder().encode  # JSON, since `meta` may hold integers of any size.
_decode_request = msgspec.json.Decoder(CrawlRequest).decode

_CLAIMABLE = "size > 0 AND NOT is_claimed AND deferred_for IS NULL"
_NEXT_ORIGINS = f"FROM origins WHERE {_CLAIMABLE} ORDER BY age, size DESC LIMIT ?"
_SCHEMA = (
    "CREATE TABLE requests (origin, age, id_prefix, request)",
    "CREATE INDEX by_priority ON requests (origin, age, id_prefix)",
    "CREATE TABLE origins (name UNIQUE, host, age, size, is_claimed, deferred_for, state)",
    f"CREATE INDEX claimable ON origins (age, size DESC) WHERE {_CLAIMABLE}",
    "CREATE INDEX deferred ON origins (deferred_for, age, size DESC) WHERE deferred_for NOTNULL",
)


class DiskQueue:
    """The consumer claims an origin, pops its requests, and releases it with its new state.

    Requests are ordered by last attempt, then by id, which spreads them over a site's sections.
    Origins are ordered by size, or under a deadline by their oldest request.
    """

    def __init__(self, options: Options, rules: Rules) -> None:
        self._options, self._rules = options, rules
        self.is_ordered_by_age = options.deadline is not None
        self._claim_counts: Counter[str] = Counter()  # By site.
        self._has_deferred = False
        self._database = open_temporary_database()
        for statement in _SCHEMA:
            self._database.execute(statement)

    def close(self) -> None:
        self._database.close()

    def add(self, requests: Sequence[CrawlRequest]) -> Counter[str]:
        """Returns the number of requests added to each origin."""
        rows = []
        oldest: dict[str, tuple[str, str]] = {}
        for request in requests:
            if request.is_schemeless and request.url.startswith("http:"):
                request.url = parse_input_url("https" + request.url[4:]).href
            name, age = get_origin(request.url), request.last_attempt_at
            rows.append((name, age, request.id[:12], _encode_request(request)))
            if name not in oldest or age < oldest[name][1]:
                oldest[name] = request.host, age
        self._database.executemany("INSERT INTO requests VALUES (?, ?, ?, ?)", rows)
        counts = Counter([row[0] for row in rows])
        self._database.executemany(
            "INSERT INTO origins VALUES (?, ?, ?, ?, 0, NULL, NULL) ON CONFLICT (name) DO UPDATE"
            " SET age = CASE size WHEN 0 THEN excluded.age ELSE min(age, excluded.age) END,"
            " size = size + excluded.size",
            [
                (name, host, age if self.is_ordered_by_age else "", counts[name])
                for name, (host, age) in oldest.items()
            ],
        )
        return counts

    def pop_requests(self, name: str, max_count: int) -> list[CrawlRequest]:
        query = (
            "SELECT rowid, request FROM requests WHERE origin = ? ORDER BY age, id_prefix LIMIT ?"
        )
        rows = self._database.execute(query, (name, max_count))
        return self._delete_requests(name, {row: _decode_request(data) for row, data in rows})

    def pop_sample(self, name: str, max_count: int) -> list[CrawlRequest]:
        """Unattempted requests of any age that lie far apart, to find a section that works.

        They are picked alternately from all URLs and from their top-level directories.
        """
        query = (
            "SELECT rowid, request FROM requests WHERE rowid IN"
            " (SELECT rowid FROM requests WHERE origin = ? ORDER BY id_prefix LIMIT ?)"
        )
        rows = self._database.execute(query, (name, _SAMPLE_POPULATION))
        requests = {row: _decode_request(data) for row, data in rows}
        candidates = [row for row in requests if not requests[row].retry_count] or list(requests)
        candidates.sort(key=lambda row: requests[row].url)
        directories: dict[tuple[str, ...], list[int]] = {}
        for row in candidates:
            directories.setdefault(tuple(requests[row].url.split("/", 4)[3:-1]), []).append(row)
        groups = _sample_evenly(list(directories.values()), max_count)
        pairs = zip_longest(_sample_evenly(candidates, max_count), (g.pop() for g in groups if g))
        chosen = list(dict.fromkeys(filter(None, chain.from_iterable(pairs))))[:max_count]
        return self._delete_requests(name, {row: requests[row] for row in chosen})

    def peek_origin(self) -> tuple[str, int] | None:
        """The age and the size of the origin that `claim_next` considers first."""
        return next(self._database.execute(f"SELECT age, size {_NEXT_ORIGINS}", (1,)), None)

    def claim_next(self, max_count: int) -> list[tuple[Origin, int]]:
        """The next origins, each with its size. Empty only if no origin is claimable."""
        query = f"SELECT name, host, size, state {_NEXT_ORIGINS}"
        claimed: list[tuple[Origin, int]] = []
        while not claimed and (rows := self._database.execute(query, (max_count,)).fetchall()):
            for name, host, size, state in rows:
                origin = self._restore_origin(name, host, state)
                if self.can_claim(origin.site):
                    claimed.append((self._mark_claimed(origin), size))
                else:
                    self._has_deferred = True
                    update = "UPDATE origins SET deferred_for = ? WHERE name = ?"
                    self._database.execute(update, (origin.site, name))
        return claimed

    def claim(self, name: str, host: str) -> tuple[Origin, int]:
        """Claim one origin, regardless of its priority."""
        insert = "INSERT OR IGNORE INTO origins VALUES (?, ?, '', 0, 0, NULL, NULL)"
        self._database.execute(insert, (name, host))
        query = "SELECT size, state FROM origins WHERE name = ?"
        size, state = self._database.execute(query, (name,)).fetchone()
        return self._mark_claimed(self._restore_origin(name, host, state)), size

    def can_claim(self, site: str) -> bool:
        return self._claim_counts[site] < max(MAX_CLAIMS_PER_SITE, self._options.concurrency)

    def release(self, origin: Origin) -> None:
        self._claim_counts[origin.site] -= 1
        if not self._claim_counts[origin.site]:
            del self._claim_counts[origin.site]
        oldest = "(SELECT min(age) FROM requests WHERE origin = name)"
        age = oldest if self.is_ordered_by_age else "age"
        self._database.execute(
            f"UPDATE origins SET is_claimed = 0, state = ?, age = {age} WHERE name = ?",
            (_encode_origin(origin), origin.name),
        )
        if self._has_deferred:  # The site's next origin becomes claimable.
            self._database.execute(
                "UPDATE origins SET deferred_for = NULL WHERE rowid = (SELECT rowid FROM origins"
                " WHERE deferred_for = ? ORDER BY age, size DESC LIMIT 1)",
                (origin.site,),
            )

    def _restore_origin(self, name: str, host: str, state: bytes | None) -> Origin:
        if state:
            return _decode_origin(state)
        return create_origin(name, host, self._options, self._rules)

    def _mark_claimed(self, origin: Origin) -> Origin:
        self._claim_counts[origin.site] += 1
        update = "UPDATE origins SET is_claimed = 1, deferred_for = NULL WHERE name = ?"
        self._database.execute(update, (origin.name,))
        return origin

    def _delete_requests(self, name: str, requests: dict[int, CrawlRequest]) -> list[CrawlRequest]:
        self._database.executemany("DELETE FROM requests WHERE rowid = ?", zip(requests))
        update = "UPDATE origins SET size = size - ? WHERE name = ?"
        self._database.execute(update, (len(requests), name))
        return list(requests.values())


def _sample_evenly[T](items: list[T], count: int) -> list[T]:
    """Golden-ratio steps: every prefix of the result covers `items` evenly."""
    fractions = ((0.5 + step * _GOLDEN_RATIO) % 1 for step in range(count if items else 0))
    return [items[int(fraction * len(items))] for fraction in fractions]
