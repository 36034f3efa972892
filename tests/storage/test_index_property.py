"""Over seeded runs of edits, deletions, redirects, walls, outages and list changes, the index holds
what an observer who knows the sites would put there."""

import random
from itertools import count

import pytest

from tests.storage.simulated_crawl import (
    NOT_FOUND,
    make_error,
    make_page,
    make_redirect,
    make_wall,
    make_word,
)

HOSTS = ("a.example.com", "b.example.com", "example.org")
NOT_FOUND_PAGE = make_wall("Hittas inte", length=400)
OUTAGES = (
    lambda url: make_error("dns"),
    lambda url: make_error("http_error", status=503),
    lambda url: make_error("soft_404", status=200, cause="unavailable"),
    lambda url: make_error("blocked", status=200, cause="login", noindex=True),
    lambda url: make_wall(noindex=True),
    lambda url: make_wall("Nur Mitglieder", make_word(url), 2800),
    lambda url: make_redirect(f"http://{get_host(url)}/?error=maintenance", make_page("Home")),
)


def get_host(url):
    return url.split("/")[2]


class World:
    """The sites and the list. `expected` holds the titles that the index should have."""

    def __init__(self, seed):
        self.random, self._serial = random.Random(seed), count()
        urls = [f"http://{host}/news/{number}" for host in HOSTS for number in range(30)]
        self.pages = {url: self._make_article() for url in urls}
        self.listed_urls = set(urls)
        self.expected, self.outages, self.glitches = {}, {}, {}
        self._removed_urls = set()  # Whose removal has to be inferred.
        self._seen_removed = set()
        self.undecided_urls = set()  # Removed pages, whose second response may be an outage page.

    def advance(self):
        choice, sample = self.random.choice, self.random.sample
        for url in sample([*self.pages], 4):
            section = make_redirect(f"http://{get_host(url)}/news/", make_page("Latest news"))
            removals = [section, NOT_FOUND_PAGE, make_error("robots")]
            edits = [self._make_article() for _ in range(5)]
            self.pages[url] = choice(
                [*edits, self._make_article(noindex=True), NOT_FOUND, *removals]
            )
            self._removed_urls.discard(url)
            if self.pages[url] in removals:
                self._removed_urls.add(url)
        self.listed_urls ^= set(sample([*self.pages], choice([0, 2])))
        if self.random.random() < 0.6:  # Otherwise the outage goes on.
            self.outages = choice([{}, {choice(HOSTS): choice(OUTAGES)}])
        notice = make_wall("Notice " + make_word(str(next(self._serial))))
        candidates = [
            url for url in self.pages if self.expected.get(url) and url not in self.glitches
        ]
        self.glitches = dict(zip(sample(candidates, 2), [make_error(), notice], strict=True))

    def respond(self, url):
        if outage := self.outages.get(get_host(url)):
            if url in self._seen_removed and self.expected.get(url):
                self.undecided_urls.add(url)
            self._seen_removed.discard(url)
            return outage(url)
        if url not in self.pages:
            return NOT_FOUND_PAGE
        if url in self.glitches:
            self._seen_removed.discard(url)
            return self.glitches[url]
        page = self.pages[url]
        if url not in self._removed_urls:
            self._seen_removed.discard(url)
            self.undecided_urls.discard(url)
            self.expected[url] = None if page.noindex else page.title
        elif url in self._seen_removed:
            self.expected[url] = None
        else:
            self._seen_removed.add(url)
        return page

    def _make_article(self, **fields):
        return make_page("Story " + make_word(str(next(self._serial))), **fields)


@pytest.mark.parametrize("seed", range(8))
def test_index_equals_live_pages(crawler, seed):
    world = World(seed)
    for run in range(14):
        if run:
            world.advance()
        urls = sorted(world.listed_urls)
        crawler.crawl(urls, world.respond, world.respond, keep=0)
        world.expected = {url: world.expected.get(url) for url in urls}
        titles = crawler.sync_index()
        for url in world.undecided_urls - titles.keys():
            world.expected[url] = None
        world.undecided_urls &= titles.keys()
        assert titles == {url: title for url, title in world.expected.items() if title}
