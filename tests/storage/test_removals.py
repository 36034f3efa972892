"""What the server states counts at once. What is inferred needs a second run."""

import re

import pytest
from msgspec.structs import replace

from crawler.engine.catch_all import get_probe_prefix, make_probe_url
from tests.storage.simulated_crawl import (
    NOT_FOUND,
    get_titles,
    make_error,
    make_page,
    make_redirect,
    make_urls,
    make_wall,
)

ORIGIN = "http://a.test"
URLS = make_urls("a.test/news", 10)
URL = URLS[0]
SECTION_PAGE = make_page("Latest news")


@pytest.fixture
def indexed_crawler(crawler):
    crawler.crawl(URLS)
    assert (crawler.sync_index(), crawler.engine.probe_urls) == (get_titles(URLS), [])
    return crawler


@pytest.mark.parametrize(
    "response",
    [NOT_FOUND, make_error("http_error", status=410), make_page("Private", noindex=True)],
)
def test_stated_removal_deletes_in_same_run(indexed_crawler, response):
    indexed_crawler.crawl(URLS, {URL: response})
    assert indexed_crawler.sync_index() == get_titles(URLS[1:])


INFERRED_REMOVALS = [
    *(
        (make_redirect(ORIGIN + path, SECTION_PAGE), NOT_FOUND)
        for path in (
            "/",
            "/?error=maintenance",
            "/news/",
            "/search?notfound=1",
            "/404.html",
            "/nl/",
        )
    ),
    (make_redirect(ORIGIN + "/a/b-c", SECTION_PAGE),) * 2,
    (make_redirect(ORIGIN + "/archive", make_page("Latest news", length=900)), NOT_FOUND),
    *(
        (make_redirect(ORIGIN + path, make_page("Latest news", length=900)), NOT_FOUND)
        for path in ("/latest-news/", "/zh/xinwen/", "/xinwen/index.html")
    ),
    (make_page("Hittas inte"),) * 2,
    (make_wall("Hittas inte", "a"), make_wall("Hittas inte", "b")),
    (make_error("soft_404", status=200, cause="removed"), NOT_FOUND),
    (make_error("robots"), NOT_FOUND),
]


@pytest.mark.parametrize(("response", "unknown"), INFERRED_REMOVALS)
def test_inferred_removal_deletes_in_second_consecutive_run(indexed_crawler, response, unknown):
    for responses in ({URL: response}, {}, dict.fromkeys(URLS[:3], response)):
        indexed_crawler.crawl(URLS, responses, unknown)
        assert indexed_crawler.sync_index() == get_titles(URLS)
    for _ in range(2):
        indexed_crawler.crawl(URLS, dict.fromkeys(URLS[:3], response), unknown)
        assert indexed_crawler.sync_index() == get_titles(URLS[3:])
    indexed_crawler.crawl(URLS, unknown=unknown)
    assert indexed_crawler.sync_index() == get_titles(URLS)


def test_soft_404_deletes_at_once_without_history(indexed_crawler):
    for path in indexed_crawler.results.parent.glob("urls.*"):
        path.unlink()
    indexed_crawler.crawl(URLS, {URL: make_redirect(ORIGIN + "/", SECTION_PAGE)})
    assert indexed_crawler.sync_index() == get_titles(URLS[1:])


def test_redirect_of_whole_host_is_outage(indexed_crawler):
    for _ in range(3):
        indexed_crawler.crawl(URLS, make_redirect(ORIGIN + "/", SECTION_PAGE))
        assert indexed_crawler.sync_index() == get_titles(URLS)


def test_edits_do_not_delay_removal(indexed_crawler):
    edits = {url: make_page(f"Revised {url}") for url in URLS[1:]}
    for _ in range(2):
        indexed_crawler.crawl(URLS, edits | {URL: make_redirect(ORIGIN + "/", SECTION_PAGE)})
    assert indexed_crawler.sync_index() == {url: page.title for url, page in edits.items()}


def test_robots_rule_for_whole_host_deletes(indexed_crawler):
    for expected in (get_titles(URLS), {}):
        indexed_crawler.crawl(URLS, make_error("robots"))
        assert indexed_crawler.sync_index() == expected


def test_removal_survives_failure_before_next_export(indexed_crawler):
    for response in (NOT_FOUND, make_error()):
        indexed_crawler.crawl(URLS, {URL: response})
    assert indexed_crawler.sync_index() == get_titles(URLS[1:])


def test_failing_since_is_first_of_consecutive_failures(indexed_crawler):
    first = indexed_crawler.crawl(URLS, {URL: make_error("http_error", status=401)})[URL]
    second = indexed_crawler.crawl(URLS, {URL: make_error("http_error", status=451)})[URL]
    assert second.failing_since == first.failing_since == first.fetched_at
    assert indexed_crawler.crawl(URLS)[URL].failing_since is None
    third = indexed_crawler.crawl(URLS, {URL: make_error()})[URL]
    assert third.failing_since == third.fetched_at


def test_page_that_keeps_failing_expires(indexed_crawler):
    failure = make_error("http_error", status=451)
    indexed_crawler.crawl(URLS, {URL: replace(failure, fetched_at="2020-01-01T00:00:00.000Z")})
    indexed_crawler.crawl(URLS, dict.fromkeys(URLS[:2], failure))
    assert indexed_crawler.sync_index() == get_titles(URLS[1:])


@pytest.mark.parametrize(
    ("path", "target", "title"),
    [
        ("/it/", "/en/", "Old title"),
        ("/it/", "/en/", "Welcome"),
        ("/news/tides", "/", "Old title"),
        ("/news/1", "/articles/how-tides-work", "How tides work"),
        ("/2020/05/tides", "/how-tides-work", "How tides work"),
        ("/pages/about-us", "/about", "Who we are"),
        ("/news/1", "/guide", "The whole guide"),
        ("/old", "/new", "How tides work"),
    ],
)
def test_moved_page_stays_indexed(crawler, path, target, title):
    crawler.crawl([ORIGIN + path], make_page("Old title"))
    for _ in range(2):
        crawler.crawl([ORIGIN + path], make_redirect(ORIGIN + target, make_page(title)))
        assert crawler.sync_index() == {ORIGIN + path: title}


@pytest.mark.parametrize(
    ("chain", "is_removed"),
    [
        ("a.test/news/1 a.test/", True),
        ("a.test/?p=12 www.a.test/", True),
        ("a.test/news/1 a.test/index.html?from=404", True),
        ("blog.a.test/post a.test/ a.test/portal/start.do", True),
        ("short.test/x a.test/news/1 a.test/en/", True),
        ("a.test/tides a.test/en/", True),
        ("a.test/human-resources a.test/hr/", False),
        ("a.test/index.html a.test/", False),
        ("a.test/?utm_source=mail a.test/", False),
        ("a.test/ a.test/zh-cn/", False),
        ("short.test/x a.test/", False),
        ("a.test:81/x a.test:82/", False),
        ("a.test/blog blog.a.test/", False),
        ("a.test/old a.test/?p=12", False),
        ("a.test/old a.test/#/new", False),
        ("a.test/ a.test/cookie a.test/", False),
        ("a.test/news/1 a.test/ a.test/news/1", False),
    ],
)
def test_redirect_to_own_home_page_is_soft_404(crawler, chain, is_removed):
    url, *redirects = ["http://" + each for each in chain.split()]
    page = make_page("A title", final_url=redirects[-1], redirects=redirects, language="en")
    record = crawler.crawl([url], page)[url]
    expected = (None, "soft_404", "removed") if is_removed else ("A title", None, None)
    assert (record.title, record.error, record.cause) == expected


@pytest.mark.parametrize(
    ("path", "pattern"),
    [
        ("/news/123/tides.html", r"/news/\d{10}/[a-z]{12}\.html"),
        ("/123/tides", r"/\d{10}/[a-z]{12}"),
        ("/tides?from=feed", r"/[a-z]{12}\?from=[a-z]{12}"),
        ("/cms/show.php?id=5&page=2", r"/cms/show\.php\?id=\d{10}&page=\d{10}"),
        ("/?p=12", r"/\?p=\d{10}"),
    ],
)
def test_probe_varies_all_that_may_identify_page(path, pattern):
    prefix = get_probe_prefix(ORIGIN + path, keeps_section=True)
    assert re.fullmatch(ORIGIN + pattern, make_probe_url(ORIGIN + path, prefix))


@pytest.mark.parametrize("path", ["/", "/index.html", "/?from=feed"])
def test_home_page_is_never_probed(path):
    assert get_probe_prefix(ORIGIN + path, keeps_section=True) is None


def test_page_named_by_probe_canonical_keeps_its_title(indexed_crawler):
    page = make_page("Edited", canonical=URL)
    indexed_crawler.crawl(URLS, {URL: page}, unknown=page)
    assert indexed_crawler.sync_index() == get_titles(URLS) | {URL: "Edited"}
