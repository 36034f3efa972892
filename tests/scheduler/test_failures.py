"""No healthy URL fails because of others, and a failing host gets few requests."""

import pytest

from crawler.core.errors import CrawlerError
from crawler.core.messages import Response
from tests.simulation import (
    HANG,
    NO_PROXY,
    NO_RESOLVER,
    NO_SUCH_NAME,
    REFUSED,
    make_hosts,
    make_urls,
    simulate_crawl,
)

FAULTS = {
    "403": 403,
    "503": 503,
    "hang": HANG,
    "maintenance": Response(503, retry_after="3600"),
}


def serve_pages_with(outcome):
    return lambda request: None if request.is_robots else outcome


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(("healthy", "seed"), [(100, 0), (100, 1), (100, 2), (25, 3)])
@pytest.mark.parametrize("broken_go_first", [False, True])
def test_broken_section_fails_only_its_own_urls(fault, healthy, seed, broken_go_first):
    healthy_urls, broken_urls = (
        make_urls(f"s{seed}.test", healthy, "news/"),
        make_urls(f"s{seed}.test", 400, "shop/"),
    )
    attempt_times = (
        dict.fromkeys(healthy_urls, "2") | dict.fromkeys(broken_urls[:100], "3")
        if broken_go_first
        else {}
    )
    run = simulate_crawl(
        broken_urls[:200] + healthy_urls + broken_urls[200:],
        lambda request: FAULTS[fault] if "/shop/" in request.url else None,
        attempt_times=attempt_times,
        timeout=1,
    )
    assert [url for url in healthy_urls if run.records[url].error] == []
    assert min(run.ended_at[url] for url in healthy_urls) < 10


def test_host_with_a_constant_failure_rate_is_barely_slowed():
    urls = make_urls("a.test", 100, "news/") + make_urls("a.test", 400, "shop/")
    run = simulate_crawl(urls, lambda request: 503 if "/shop/" in request.url else None, delay=0)
    assert run.seconds < 200


@pytest.mark.parametrize("fault", ["403", "503", "hang"])
def test_sampling_finds_healthy_numeric_range(fault):
    urls = make_urls("a.test", 500)
    healthy_urls = set(urls[200:300])
    run = simulate_crawl(
        urls,
        lambda request: None if request.is_robots or request.url in healthy_urls else FAULTS[fault],
        attempt_times=dict.fromkeys(healthy_urls, "2"),
        timeout=1,
    )
    assert {url for url, record in run.records.items() if not record.error} == healthy_urls


@pytest.mark.parametrize(
    ("outcome", "error", "max_count"),
    [
        (403, "rate_limited", 210),
        (503, "rate_limited", 100),
        (429, "rate_limited", 20),
        (HANG, "timeout", 35),
        (REFUSED, "connect", 50),
        (Response(429, retry_after="86400"), "rate_limited", 4),
        (Response(503, retry_after="86400"), "rate_limited", 12),
    ],
)
def test_breaker_opens_for_a_host_that_fails_every_page(outcome, error, max_count):
    run = simulate_crawl(make_urls("a.test", 1000), serve_pages_with(outcome), timeout=1)
    assert len(run.get_page_requests()) <= max_count
    assert run.errors[error] >= 1000 - max_count
    assert run.seconds < 200


def test_consecutive_403s_increase_request_interval():
    request = simulate_crawl(make_urls("a.test", 80), serve_pages_with(403)).get_page_requests()
    assert request[5].sent_at - request[4].sent_at < 0.3
    assert request[-1].sent_at - request[-2].sent_at >= 1


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("where", ["a.test:81", "a.test"])
def test_long_retry_after_affects_only_its_origin_or_page(status, where):
    rejected = f"http://{where}/rejected"
    run = simulate_crawl(
        [rejected, *make_urls("a.test", 60)],
        lambda request: Response(status, retry_after="3600") if request.url == rejected else None,
        attempt_times=dict.fromkeys(make_urls("a.test", 60), "2"),
    )
    assert run.records[rejected].error == "rate_limited"
    assert (run.errors[None] == 60) == (status == 503 or where != "a.test")


def test_host_restart_loses_no_url():
    run = simulate_crawl(
        make_urls("a.test", 200), lambda request: REFUSED if 2 < request.sent_at < 10 else None
    )
    assert run.errors == {None: 200}


@pytest.mark.parametrize(("others", "errors"), [(500, {None: 530}), (5, {None: 5, "robots": 30})])
def test_half_open_origin_is_awaited_only_while_others_have_work(others, errors):
    def serve(request):
        return 502 if request.host == "down.test" and request.sent_at < 20 else None

    run = simulate_crawl(make_urls("down.test", 30) + make_urls("up.test", others), serve)
    assert run.errors == errors
    assert {record.cause for record in run.records.values() if record.error} <= {"unavailable"}
    assert sum(request.host == "down.test" and request.sent_at < 20 for request in run.log) <= 4


@pytest.mark.parametrize("failure", [NO_RESOLVER, NO_PROXY])
@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("retries", [0, 2])
def test_client_outage_pauses_the_run_and_loses_no_url(failure, start, retries):
    def serve(request):
        return failure if start <= request.sent_at < start + 10 else None

    run = simulate_crawl(make_hosts(300, 2), serve, retries=retries, concurrency=32)
    assert run.errors == {None: 600}
    assert [message.split()[0] for message in run.messages] == ["Pausing:", "Resuming"]
    assert not any(start + 2 < request.sent_at < start + 10 for request in run.log)


@pytest.mark.parametrize("failure", [HANG, REFUSED, 407, 502, 503, 504])
def test_network_or_proxy_outage_loses_no_url(failure):
    run = simulate_crawl(
        make_hosts(400),
        lambda x: failure if 1 < x.sent_at < 60 else None,
        concurrency=32,
        timeout=5,
    )
    assert run.errors == {None: 400}


@pytest.mark.parametrize("status", [407, 502, 503])
def test_many_hosts_with_a_status_that_proxies_give_are_no_outage(status):
    run = simulate_crawl(
        make_hosts(10, 1, "up{}.test") + make_hosts(100),
        lambda x: None if "up" in x.host else status,
    )
    assert (run.errors[None], run.messages) == (10, [])
    assert run.seconds < 10


@pytest.mark.parametrize("urls", [make_hosts(1, 100), make_hosts(2, 100), make_hosts(3, 5)])
def test_short_outage_with_few_hosts_loses_no_url(urls):
    run = simulate_crawl(urls, lambda request: NO_RESOLVER if request.sent_at < 10 else None)
    assert run.errors == {None: len(urls)}


def test_one_name_that_never_resolves_is_no_outage():
    assert simulate_crawl(make_urls("a.test", 50), lambda _: NO_RESOLVER).errors == {"dns": 50}


def test_unreachable_proxy_stops_single_host_run():
    with pytest.raises(CrawlerError, match="cannot reach the proxy"):
        simulate_crawl(make_urls("a.test", 50), lambda _: NO_PROXY)
    assert simulate_crawl(make_urls("a.test", 3), lambda _: NO_PROXY).errors == {"connect": 3}


def test_cached_nxdomain_is_no_evidence_of_a_working_resolver():
    def serve(request):
        if "dead" in request.host:
            return NO_SUCH_NAME
        return NO_RESOLVER if 1 < request.sent_at < 11 else None

    run = simulate_crawl(make_hosts(5, 2, "dead{}.test") + make_hosts(300), serve, concurrency=16)
    assert run.errors == {None: 300, "dns": 10}


def test_lasting_outage_stops_the_run():
    with pytest.raises(CrawlerError, match="lookup failed for now") as caught:
        simulate_crawl(
            make_hosts(300),
            lambda request: NO_RESOLVER if request.sent_at > 1 else None,
            concurrency=16,
        )
    assert caught.value.exit_code == 1


@pytest.mark.parametrize(
    ("failure", "alive"), [(NO_SUCH_NAME, 0), (REFUSED, 0), (REFUSED, 9), (NO_RESOLVER, 1)]
)
def test_dead_domains_end_quickly_and_are_no_outage(failure, alive):
    urls = make_hosts(alive, 5, "alive{}.test") + make_hosts(300)
    run = simulate_crawl(urls, lambda request: None if "alive" in request.host else failure)
    assert run.errors[failure.error] == 300
    assert run.messages == []
    assert run.seconds < (0.1 if failure is NO_SUCH_NAME else 6)


def test_redirects_of_robots_hold_no_worker_and_share_their_target():
    def serve(request):
        if request.is_robots and request.host.endswith(".big.test"):
            return Response(301, location="http://rules.test/robots.txt")
        return (
            Response(200, b"User-agent: *\nCrawl-delay: 2\nDisallow: /1")
            if request.is_robots
            else None
        )

    subdomain_urls, others = make_hosts(600, 2, "s{}.big.test"), make_hosts(50)
    run = simulate_crawl(
        subdomain_urls + make_urls("rules.test", 1) + others, serve, concurrency=32
    )
    assert run.errors == {None: 651, "robots": 600}
    assert sum(request.url == "http://rules.test/robots.txt" for request in run.log) == 1
    assert max(run.ended_at[url] for url in others) < 4


def test_robots_redirect_cycle_terminates():
    def serve(request):
        other = "b" if request.host == "a.test" else "a"
        return (
            Response(301, location=f"http://{other}.test/robots.txt") if request.is_robots else None
        )

    assert simulate_crawl(make_urls("a.test", 2) + make_urls("b.test", 2), serve).errors == {
        None: 4
    }


def test_corrupt_compressed_robots_allows_nothing():
    run = simulate_crawl(
        make_urls("a.test", 2), lambda _: Response(200, b"\x1f\x8b\x08 noise" * 9, None, "gzip")
    )
    assert run.errors == {"robots": 2}
    assert run.get_page_requests() == []


def test_sub_domains_share_one_limit_without_blocking_other_sites():
    others = make_hosts(20)
    run = simulate_crawl(make_hosts(600, 2, "s{}.big.test") + others)
    assert run.errors == {None: 1220}
    assert run.get_peak_concurrency(lambda request: "big" in request.host) == 16
    assert max(run.ended_at[url] for url in others) < 1
    assert run.seconds < 1.1 * 1800 * 0.2 / 16


def test_429_from_several_origins_slows_site():
    def serve(request):
        return 429 if "big" in request.host and 2 < request.sent_at < 12 else None

    run = simulate_crawl(make_hosts(400, 1, "s{}.big.test") + make_urls("other.test", 100), serve)
    assert sum("big" in request.host and 3 < request.sent_at < 12 for request in run.log) < 15
    assert run.errors == {None: 500}
    assert run.ended_at["http://other.test/0"] < 11


def test_breaker_opens_for_a_site_that_rejects_everything():
    run = simulate_crawl(make_hosts(1000, 1, "s{}.big.test"), serve_pages_with(429))
    assert run.errors == {"rate_limited": 1000}
    assert len(run.log) < 120


def test_two_throttling_sub_domains_do_not_open_the_site_breaker():
    def serve(request):
        return 429 if "bad" in request.host and not request.is_robots else None

    run = simulate_crawl(
        make_hosts(2, 50, "bad{}.big.test") + make_hosts(20, 20, "s{}.big.test"), serve
    )
    assert run.errors == {None: 400, "rate_limited": 100}


@pytest.mark.parametrize("status", [429, 503])
def test_retry_after_pauses_that_host_alone(status):
    def serve(request):
        is_busy = request.host == "busy.test" and not request.is_robots and request.sent_at < 10
        return Response(status, retry_after="20") if is_busy else None

    run = simulate_crawl(
        make_urls("busy.test", 3) + make_urls("free.test", 10), serve, concurrency=1
    )
    assert run.errors == {None: 13}
    assert (
        run.get_page_requests("free.test")[-1].sent_at
        < 20
        < run.get_page_requests("busy.test")[1].sent_at
    )


def test_redirects_reset_failure_score():
    def serve(request):
        if request.host == "old.test" and not request.is_robots:
            return (
                Response(301, location="//new.test" + request.path)
                if request.url[-1] < "5"
                else 403
            )
        return None

    assert simulate_crawl(make_urls("old.test", 600), serve).errors == {
        None: 300,
        "http_error": 300,
    }


@pytest.mark.parametrize("serve", [serve_pages_with(429), lambda _: 429])
def test_run_terminates_if_subdomains_always_throttle(serve):
    run = simulate_crawl(make_hosts(4, 1, "s{}.big.test"), serve, deadline=1000)
    assert run.errors == {"rate_limited": 4}
