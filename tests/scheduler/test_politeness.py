"""robots.txt, delays, limits and retries, against real servers."""

import socket
import time

import pytest

from crawler.core.errors import CrawlerError
from crawler.engine import connectivity
from tests.loopback import delay_response, make_response, serve_article, serve_in_sequence
from tests.running import fetch, fetch_one


def serve_robots(text):
    return {"/robots.txt": make_response(text, content_type="text/plain")}


@pytest.mark.parametrize(
    ("text", "allowed"),
    [
        ("\ufeffUser-agent: *\nDisallow: /", []),
        ("User-agent: *\nDisallow: /*.pdf$", ["/a", "/b/c"]),
        ("User-agent: *\nDisallow: /\nAllow: /b/", ["/b/c", "/b/d.pdf"]),
        ("User-agent: *\nDisallow: /\n\nUser-agent: Title-Crawler\nDisallow: /b", ["/a"]),
        ("<html>Not a robots file</html>", ["/a", "/b/c", "/b/d.pdf"]),
    ],
)
def test_robots_is_read_once_and_obeyed(http_server, text, allowed):
    site = http_server.site(serve_robots(text))
    records = fetch(map(site.url, ["/a", "/b/c", "/b/d.pdf"]))
    assert sorted(site.paths) == allowed
    assert sum(record.error == "robots" for record in records) == 3 - len(allowed)
    assert len(site.log) == len(allowed) + 1


def test_robots_may_redirect_and_may_be_ignored(http_server):
    moved = make_response(status=301, location="/rules")
    site = http_server.site(
        {"/robots.txt": moved, "/rules": make_response("User-agent: *\nDisallow: /")}
    )
    assert fetch_one(site.url()).error == "robots"
    assert fetch_one(site.url(), ignore_robots=True).error is None


def test_unavailable_robots_disallows_until_recovery(http_server):
    down = http_server.site({"/robots.txt": make_response(status=503)})
    flaky = http_server.site(
        {"/robots.txt": serve_in_sequence(make_response(status=503), make_response(status=404))}
    )
    records = fetch([down.url(), flaky.url()], retries=1)
    assert [record.error for record in records] == ["robots", None]
    assert down.paths == []


def test_delays_are_obeyed(http_server, names, tmp_path):
    by_robots = http_server.site(serve_robots("User-agent: *\nCrawl-delay: 0.3"))
    by_rule, by_default = http_server.site(), http_server.site()
    names["intranet"] = by_default.host
    (tmp_path / "rules.toml").write_text(f'["{by_rule.host}"]\ndelay = 0.2')
    named = [f"http://intranet:{by_default.port}/{number}" for number in range(6)]
    fetch([*by_robots.urls(6), *by_rule.urls(6), *named], rules=tmp_path / "rules.toml")
    for site, delay in [(by_robots, 0.3), (by_rule, 0.2), (by_default, 0.1)]:
        assert sum(site.gaps) > 4 * delay


def test_per_host_limit_is_reached_and_not_exceeded(http_server, tmp_path):
    usual, own = (
        http_server.site(default=delay_response(0.1)),
        http_server.site(default=delay_response(0.1)),
    )
    (tmp_path / "rules.toml").write_text(f'["{own.host}"]\nper-host = 7')
    fetch(usual.urls(20) + own.urls(20), rules=tmp_path / "rules.toml")
    assert (usual.peak_concurrency, own.peak_concurrency) == (4, 7)


def test_only_transient_failures_are_retried(http_server):
    site = http_server.site(
        {
            "/0": serve_in_sequence(make_response(status=502), serve_article),
            "/1": serve_in_sequence(None, None, serve_article),
            "/2": make_response(status=500),
            "/3": make_response(status=404),
        }
    )
    records = fetch(site.urls(4))
    assert [record.status for record in records] == [200, 200, 500, 404]
    assert (site.paths.count("/2"), site.paths.count("/3")) == (3, 1)


def test_retry_after_of_a_day_fails_the_urls_without_waiting(http_server):
    site = http_server.site(default=make_response(status=429, retry_after=86400))
    assert {record.error for record in fetch(site.urls(50), per_host=1)} == {"rate_limited"}
    assert len(site.requests) == 1


def test_robots_redirects_obey_the_target_limit_and_send_no_credentials(http_server):
    target = http_server.site(
        {"/robots.txt": delay_response(0.05, lambda _: make_response(status=404))},
        delay_response(0.05),
    )
    moved = {"/robots.txt": make_response(status=301, location=target.url("/robots.txt"))}
    sources = [http_server.site(moved) for _ in range(12)] + [
        http_server.site(moved, host=target.host)
    ]
    urls = [source.url().replace("://", "://ann:pw@") for source in sources]
    assert not any(record.error for record in fetch(urls + target.urls(12), per_host=2))
    assert target.peak_concurrency == 2
    assert not any("authorization" in request.headers for request in target.log)


@pytest.mark.parametrize("is_lasting", [False, True])
def test_resolver_outage_loses_no_url(http_server, names, monkeypatch, is_lasting):
    monkeypatch.setattr(connectivity, "CHECK_INTERVAL", 0.05)
    monkeypatch.setattr(connectivity, "OUTAGE_TIMEOUT", 0.3 if is_lasting else 60)
    site, lookups = http_server.site(), []

    def resolve():
        lookups.append(time.monotonic())
        if len(lookups) > 10 and (is_lasting or lookups[-1] < lookups[10] + 0.4):
            raise socket.gaierror(socket.EAI_AGAIN, "try again")
        return site.host

    names |= {f"host{number}.test": resolve for number in range(30)}
    urls = [f"http://host{number}.test:{site.port}/" for number in range(30)]
    if is_lasting:
        with pytest.raises(CrawlerError, match="nearly every host has failed"):
            fetch(urls, retries=0, concurrency=4)
    else:
        assert [record.error for record in fetch(urls, retries=0, concurrency=4)] == [None] * 30
