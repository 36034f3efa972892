"""Delays a page's record until its site's other pages can confirm or correct the title.

A clear title is released once the site has given a dozen pages. A close decision waits for the
host's last page, and so gets the same sample whatever the order of arrival. A pending record is
in no output yet, so a stopped run fetches its page again. The caller supplies the time.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from crawler.core.record import Record
from crawler.titles.profile_cache import ProfileCache, ProfileStore
from crawler.titles.result import PageFeatures
from crawler.titles.site_profile import MAX_SIBLINGS, SiteProfile

MAX_PENDING_RECORDS = 5_000
MAX_PENDING_SECONDS = 60.0
MAX_IDLE_SECONDS = 15.0  # Without another page from the host.

type RerankedPages[T] = Iterator[tuple[T, Record, PageFeatures]]


class _PendingPage[T](NamedTuple):
    owner: T
    record: Record
    features: PageFeatures
    profile: SiteProfile


@dataclass(slots=True)
class _HostQueue[T]:
    first_arrival: float
    last_arrival: float = 0
    unranked: list[_PendingPage[T]] = field(default_factory=list)
    undecided: list[_PendingPage[T]] = field(default_factory=list)


class SiteReranker[T]:
    """Each method yields the pages that are now final, with the `owner` that was given for them."""

    def __init__(self, store: ProfileStore | None = None) -> None:
        self._profiles = ProfileCache(store)
        self._queues: dict[str, _HostQueue[T]] = {}  # By listed host, longest idle first.
        self._pending_count = 0

    def add(
        self, host: str, owner: T, record: Record, features: PageFeatures, now: float
    ) -> RerankedPages[T]:
        """`host` is the listed one: only of that is it known whether more pages will come."""
        profile = self._profiles.add_page(record.final_url or record.canonical, features)
        queue = self._queues.pop(host, None) or _HostQueue(now)
        queue.last_arrival = now
        queue.unranked.append(_PendingPage(owner, record, features, profile))
        self._pending_count += 1
        clear: list[_PendingPage[T]] = []
        if profile.added_count > MAX_SIBLINGS:
            for page in queue.unranked:
                is_clear = self._profiles.rerank_if_clear(*page[1:])
                (clear if is_clear else queue.undecided).append(page)
            queue.unranked = []
        if queue.unranked or queue.undecided:
            self._queues[host] = queue
        self._pending_count -= len(clear)
        yield from (page[:3] for page in clear)
        while self._pending_count > MAX_PENDING_RECORDS:
            yield from self.release(next(iter(self._queues)))

    def release(self, host: str) -> RerankedPages[T]:
        """Call this when `host` has no more pages to come."""
        queue = self._queues.pop(host, None)
        pages = queue.undecided + queue.unranked if queue else []
        self._pending_count -= len(pages)
        for page in pages:
            self._profiles.rerank_page(*page[1:])
        return (page[:3] for page in pages)

    def release_overdue(self, now: float) -> RerankedPages[T]:
        """With `now` at infinity, this releases every page."""
        for host, queue in list(self._queues.items()):
            is_idle = now - queue.last_arrival > MAX_IDLE_SECONDS
            if is_idle or now - queue.first_arrival > MAX_PENDING_SECONDS:
                yield from self.release(host)

    def save(self) -> None:
        self._profiles.save()
