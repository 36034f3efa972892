"""A host that limits its rate loses no URL, whether it answers 429 or a bare 503."""

import pytest

from tests.simulation import make_hosts, make_urls, simulate_crawl

LATENCIES = [(0.001, 0.003), (0.1, 0.3)]


def limit_rate(status, count, seconds):
    """A sliding window, which counts robots.txt too."""
    served = []

    def serve(request):
        if len(served) >= count and request.sent_at - served[-count] < seconds:
            return status
        served.append(request.sent_at)
        return None

    return serve


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize(
    ("count", "seconds"), [(1, 1), (3, 1), (1, 5), (30, 45), (20, 60), (5, 20)]
)
@pytest.mark.parametrize("url_count", [7, 35, 200])
def test_rate_limited_host_loses_no_url(status, count, seconds, url_count):
    for seed in range(4):
        serve = limit_rate(status, count, seconds)
        settings = {"seed": seed, "latency": LATENCIES[seed % 2], "delay": 0.1 * (seed // 2)}
        run = simulate_crawl(make_urls(f"s{seed}.test", url_count), serve, **settings)
        assert run.errors == {None: url_count}, seed
        assert run.seconds < 40 + 2.5 * url_count * seconds / count
        assert len(run.log) < 30 + 1.6 * url_count


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize(("count", "seconds"), [(1, 1), (5, 1), (30, 45)])
@pytest.mark.parametrize(("host_count", "url_count"), [(2, 30), (3, 8), (10, 3), (30, 1)])
def test_subdomains_that_share_a_limit_lose_no_url(status, count, seconds, host_count, url_count):
    for seed, latency in enumerate(LATENCIES):
        urls = make_hosts(host_count, url_count, "s{}.big.test")
        run = simulate_crawl(urls, limit_rate(status, count, seconds), seed=seed, latency=latency)
        assert run.errors == {None: len(urls)}


@pytest.mark.parametrize(
    ("count", "seconds", "url_count"), [(1, 2, 1), (1, 5, 2), (30, 45, 30), (30, 45, 31)]
)
def test_robots_probe_detects_limit_for_last_urls(count, seconds, url_count):
    run = simulate_crawl(make_urls("a.test", url_count), limit_rate(503, count, seconds))
    assert run.errors == {None: url_count}


def test_scattered_broken_pages_barely_slow_their_host():
    urls = make_urls("a.test", 100)
    run = simulate_crawl(urls, lambda request: request.url in urls[:5] and 503)
    assert run.errors == {None: 95, "http_error": 5}
    assert run.seconds < 15


def test_unavailable_subdomains_do_not_slow_their_site():
    urls = make_hosts(50, 10, "s{}.big.test")
    run = simulate_crawl(urls, lambda request: "3.big" in request.host and 503)
    assert run.errors == {None: 450, "robots": 50}
    assert run.seconds < 15


@pytest.mark.parametrize("broken_count", [1, 2])
def test_few_broken_pages_get_only_the_usual_retries(broken_count):
    urls = make_urls("a.test", 20)
    run = simulate_crawl(urls, lambda request: request.url in urls[:broken_count] and 503)
    assert run.errors == {None: 20 - broken_count, "http_error": broken_count}
    assert len(run.get_page_requests()) == 20 + 2 * broken_count
    assert run.seconds < 10


@pytest.mark.parametrize("status", [429, 503])
def test_breaker_opens_if_host_starts_to_reject_everything(status):
    run = simulate_crawl(make_urls("a.test", 1000), lambda request: request.sent_at > 5 and status)
    assert len(run.records) == 1000
    assert len(run.log) < 200
    assert run.seconds < 600


def test_no_retries_means_one_request_per_url():
    run = simulate_crawl(make_urls("a.test", 20), limit_rate(503, 1, 1), retries=0)
    assert len(run.get_page_requests()) == 20
