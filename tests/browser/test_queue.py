"""Shells that wait for a tab, with a browser that never finishes a page."""

import asyncio
import sys

import pytest

from crawler import crawl
from crawler.core.tasks import run_until_first_completes
from crawler.core.urls import get_origin
from tests.browser.apps import make_shell
from tests.loopback import get_headline
from tests.running import wait_until

renderer = pytest.importorskip("crawler.browser.renderer")


@pytest.fixture
def opened_tabs(monkeypatch):
    origins = []

    async def block_forever(self, request, page, shell):
        origins.append(get_origin(request.url))
        await asyncio.Event().wait()

    monkeypatch.setattr(renderer.Renderer, "_render_with_retries", block_forever)
    return origins


def crawl_until(condition, urls, **options):
    """The titles that arrive until `condition(titles)` has held for half a second."""
    titles = []

    async def collect():
        async for record in crawl(urls, render=True, browser=sys.executable, workers=1, **options):
            titles.append(record.title)

    async def wait():
        await asyncio.to_thread(wait_until, lambda: condition(titles))
        await asyncio.sleep(0.5)

    asyncio.run(run_until_first_completes(collect(), wait()))
    return titles


def test_large_app_does_not_block_other_hosts(http_server, opened_tabs):
    big, plain = http_server.site(default=make_shell("")), http_server.site()
    titles = crawl_until(
        lambda titles: len(titles) == 20, big.urls(500) + plain.urls(20), concurrency=2
    )
    assert sorted(titles) == sorted(get_headline(str(number)) for number in range(20))
    assert opened_tabs == [big.origin] * renderer.MAX_TABS_PER_ORIGIN
    assert len(big.requests) < 400  # Those in the extraction queue were not yet known as shells.


def test_fetching_pauses_while_too_many_shells_wait(http_server, opened_tabs, monkeypatch):
    monkeypatch.setattr(renderer, "MAX_SHELLS", 10)
    sites = [http_server.site(default=make_shell("")) for _ in range(60)]
    crawl_until(
        lambda _: len(opened_tabs) >= renderer.MAX_TABS,
        [url for site in sites for url in site.urls(10)],
        concurrency=1,
    )
    assert len(opened_tabs) == renderer.MAX_TABS
    assert sum(len(site.requests) for site in sites) < 500
