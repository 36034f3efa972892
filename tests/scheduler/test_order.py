"""The order of requests, in simulated runs."""

import asyncio
import gc
import random
import sqlite3
import weakref
from collections import Counter
from itertools import pairwise

import pytest

from crawler.core.addresses import get_registered_domain
from crawler.core.messages import FetchError, Response
from crawler.core.retry import parse_retry_after
from crawler.scheduler import disk_queue, frontier
from tests.simulation import HANG, NO_RESOLVER, REFUSED, make_hosts, make_urls, simulate_crawl


@pytest.mark.parametrize("seed", range(40))
def test_each_url_is_delivered_once_within_the_limits(seed, monkeypatch):
    generator = random.Random(seed)
    monkeypatch.setattr(frontier, "MAX_QUEUES", generator.choice([4, 10_000]))
    monkeypatch.setattr(disk_queue, "MAX_CLAIMS_PER_SITE", generator.choice([2, 256]))
    names = [f"h{n % 9}.s{n % 3}.test:{81 + n % 2}" for n in range(generator.randint(1, 18))]
    urls = [url for name in names for url in make_urls(name, generator.choice([1, 1, 3, 60]))]
    urls += ["http://steady.test/" + str(number) for number in range(10)]
    failure_rates = {name: generator.choice([0, 0.1, 0.5, 1]) for name in names}
    limits = {
        "concurrency": generator.choice([1, 5, 50]),
        "per_host": generator.choice([1, 4]),
        "per_site": generator.choice([1, 3, 16]),
        "delay": generator.choice([0, 0.1]),
    }

    def serve(request):
        if generator.random() >= failure_rates.get(request.url.split("/")[2], 0):
            return None
        moved = Response(302, location=f"http://{generator.choice(names)}{request.path}")
        throttled = Response(429, retry_after=generator.choice(["2", "900"]))
        return generator.choice([403, 404, 500, 503, HANG, REFUSED, moved, moved, throttled])

    run = simulate_crawl(urls, serve, seed=seed, deadline=generator.choice([None, 1e6]), **limits)
    assert set(run.records) == set(urls)
    assert not any(run.records[url].error for url in urls[-10:])
    assert run.get_peak_concurrency() <= limits["concurrency"]
    for host in {request.host for request in run.log}:
        assert run.get_peak_concurrency(lambda x, host=host: x.host == host) <= limits["per_host"]
        site = get_registered_domain(host)
        assert (
            run.get_peak_concurrency(lambda x, site=site: x.host.endswith(site))
            <= limits["per_site"]
        )
        starts = [request.sent_at for request in run.log if request.host == host]
        assert all(b - a > limits["delay"] - 1e-6 for a, b in pairwise(starts))


def test_skewed_list_is_near_the_optimal_schedule():
    sizes = dict.fromkeys(range(200), 15) | {60: 160, 130: 200, 195: 240}
    urls = [url for number, size in sizes.items() for url in make_urls(f"h{number}.test", size)]
    hanging = {f"h{number}.test" for number in (10, 50, 100, 199)}
    run = simulate_crawl(
        urls, lambda x: HANG if x.host in hanging else None, concurrency=128, timeout=2, delay=0
    )
    assert run.errors == {None: len(urls) - 60, "timeout": 60}
    assert run.seconds < 1.1 * (0.2 + 240 * 0.2 / 4)


def test_host_reuses_one_connection_while_others_wait():
    run = simulate_crawl(make_hosts(100, 12), concurrency=8, delay=0)
    for number in range(80):
        request = [each for each in run.log if each.host == f"h{number}.test"]
        assert all(later.sent_at == earlier.ended_at for earlier, later in pairwise(request))


def test_order_within_a_host_is_independent_of_the_list():
    urls = make_urls("a.test", 50, "news/") + make_urls("a.test", 50, "shop/")
    order, backwards = (
        [x.url for x in simulate_crawl(each).get_page_requests()] for each in (urls, urls[::-1])
    )
    assert order == backwards
    assert len({url.split("/")[3] for url in order[:12]}) == 2


def test_deadline_runs_rotate_through_all_urls():
    urls, attempt_times, fetch_counts = (
        make_hosts(300, 2) + make_urls("big.test", 30),
        {},
        Counter(),
    )
    for number in range(5):
        run = simulate_crawl(urls, attempt_times=attempt_times, concurrency=16, deadline=4)
        attempt_times |= {url: f"{number} {at:9.3f}" for url, at in run.ended_at.items()}
        fetch_counts.update(run.ended_at.keys())
        assert len(run.ended_at) < len(urls) / 2
    assert set(fetch_counts) == set(urls)
    assert max(fetch_counts.values()) == 2


@pytest.mark.parametrize(
    ("settings", "max_count"),
    [
        ({"per_site": 2}, 2),
        ({"per_site": None, "per_host": 40}, 40),
        ({"rules": {"big.test": {"per_site": 3}}}, 3),
        ({"rules": {"*.big.test": {"per_site": 24}}}, 24),
    ],
)
def test_per_site_limit_is_configurable(settings, max_count):
    assert (
        simulate_crawl(
            make_hosts(10, 20, "s{}.big.test"), delay=0, **settings
        ).get_peak_concurrency()
        == max_count
    )


@pytest.mark.parametrize(
    ("host", "site"),
    [
        ("a.b.example.com.cn", "example.com.cn"),
        ("ann.github.io", "github.io"),
        ("a.corp.test", "corp.test"),
        ("intranet", "intranet"),
        ("127.0.0.2", "127.0.0.2"),
        ("[::ffff:1.2.3.4]", "[::ffff:1.2.3.4]"),
    ],
)
def test_site_is_registered_domain(host, site):
    assert get_registered_domain(host) == site


def test_auxiliary_requests_obey_limits_and_robots_and_can_be_cancelled():
    outcomes = []

    async def browse(engine):
        urls = [f"http://a.test/{path}" for path in ("x", "secret", "dropped", "y")]
        tasks = [asyncio.create_task(engine.downloader.fetch(u, max_bytes=9)) for u in urls]
        await asyncio.sleep(0.01)
        tasks.pop(2).cancel()
        outcomes.extend(await asyncio.gather(*tasks))
        outcomes.append(
            await engine.downloader.fetch("http://127.0.0.1/", "example.com", max_bytes=9)
        )

    rules = Response(200, b"User-agent: *\nDisallow: /secret")
    run = simulate_crawl(
        make_urls("a.test", 9), lambda x: x.is_robots and rules, main=browse, per_host=1
    )
    errors = [getattr(outcome, "error", None) for outcome in outcomes]
    assert errors == [None, "robots", None, "private_address"]
    assert sorted(request.path for request in run.log[:3]) == ["/robots.txt", "/x", "/y"]
    assert run.get_peak_concurrency() == 1


@pytest.mark.parametrize("https", [REFUSED, HANG, FetchError("tls", "not TLS")])
@pytest.mark.parametrize("ignore_robots", [False, True])
def test_schemeless_host_without_https_costs_one_attempt(https, ignore_robots):
    urls = [f"a.test:8080/{number}" for number in range(50)]
    run = simulate_crawl(urls, lambda x: x.url[4] == "s" and https, ignore_robots=ignore_robots)
    assert {run.records[url].final_url for url in urls} == {"http://" + url for url in urls}
    assert sum(request.url[4] == "s" for request in run.log) <= (4 if ignore_robots else 1)
    assert run.seconds < 17


def test_schemeless_host_is_requested_over_https_first():
    run = simulate_crawl(
        ["a.test", "b.test:443/x", "http://c.test/"], lambda x: "c." in x.host and NO_RESOLVER
    )
    finals = [run.records[url].final_url for url in ("a.test", "b.test:443/x")]
    assert finals == ["https://a.test/", "https://b.test/x"]
    assert not any(request.url.startswith("https://c.") for request in run.log)


@pytest.mark.parametrize("address", ["169.254.0.7", "[fe80::1]", "[::ffff:a9fe:7]"])
def test_listed_link_local_address_is_refused(address):
    run = simulate_crawl(make_urls(address, 1))
    assert (run.errors, run.log) == ({"private_address": 1}, [])


@pytest.mark.parametrize(
    ("header", "seconds"),
    [(" 7 ", 7), ("1.5", 1.5), ("Thu, 01 Jan 1970 00:01:00 GMT", 50), ("soon", 0), ("-3", 0)],
)
def test_retry_after(header, seconds):
    assert parse_retry_after(header, now=10) == seconds


@pytest.mark.parametrize("name", ["h{}.test", "s{}.big.test"])
def test_in_memory_queues_are_bounded(name, monkeypatch):
    class Counted(frontier.OriginQueue):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            alive.add(self)

    def serve(request):
        if request.host == name.format(1400) and request.is_robots:
            gc.collect()
            counts.append(len(alive))

    alive, counts = weakref.WeakSet(), []
    monkeypatch.setattr(frontier, "OriginQueue", Counted)
    monkeypatch.setattr(disk_queue, "MAX_CLAIMS_PER_SITE", 32)
    simulate_crawl(make_hosts(1500, 2, name), serve, concurrency=32, delay=0)
    assert counts[0] < 400


def test_site_with_many_hosts_leaves_memory_for_other_sites(monkeypatch):
    monkeypatch.setattr(frontier, "MAX_QUEUES", 50)
    monkeypatch.setattr(disk_queue, "MAX_CLAIMS_PER_SITE", 30)
    run = simulate_crawl(
        [*make_hosts(200, 2, "s{}.big.test"), "http://other.test/"], concurrency=30
    )
    assert run.ended_at["http://other.test/"] < 1


def test_disk_queue_error_stops_the_run(monkeypatch):
    pop_request = frontier.Frontier.pop_request

    def pop_until_disk_is_full(self, now, **settings):
        if now > 5:
            raise sqlite3.OperationalError("database or disk is full")
        return pop_request(self, now, **settings)

    monkeypatch.setattr(frontier.Frontier, "pop_request", pop_until_disk_is_full)
    with pytest.raises(sqlite3.OperationalError):
        simulate_crawl(make_urls("slow.test", 2), delay=10, deadline=100)


@pytest.mark.parametrize("count", [1, 50])
def test_engine_passes_host_count_to_pool(count, monkeypatch):
    expected = []
    monkeypatch.setattr("tests.simulation.FakePool.expect_pages", lambda _, n: expected.append(n))
    simulate_crawl(make_hosts(count, urls_per_host=3))
    assert expected == [count]
