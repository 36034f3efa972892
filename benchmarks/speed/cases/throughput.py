"""Pages per second over one list, for each kind of page and host."""

import math
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from pathlib import Path

from ..crawlers import COMPARED_CRAWLERS, FETCH_ONLY, OURS, Crawler
from ..pages import (
    MANUAL_DIRECTORIES,
    create_gbk_pages,
    create_huge_pages,
    create_tiny_pages,
    generate_distinct_pages,
    read_pages,
    read_sites,
)
from ..runner import Runner
from ..server import Site, create_site, serve_site
from ..tables import Row, format_throughput


def measure_https(runner: Runner) -> list[Row]:
    """One URL per host: every page needs a handshake that verifies a leaf and an intermediate."""
    count = runner.scale_count(3_000)
    site = create_site(runner.pages, count, host_count=count, https=True)
    return _compare_crawlers(runner, "https", site)


def measure_plain(runner: Runner) -> list[Row]:
    """The pages over HTTP, from 200 hosts that respond without delay."""
    return _compare_crawlers(runner, "plain", create_site(runner.pages, runner.scale_count(10_000)))


def measure_sites(runner: Runner) -> list[Row]:
    """Real sites over HTTPS, about a dozen pages per host."""
    if not runner.sites_directory:
        return []
    sites = read_sites(runner.sites_directory)
    page_counts = [len(sites[host % len(sites)]) for host in range(runner.scale_count(400))]
    pages = generate_distinct_pages([page for site in sites for page in site], sum(page_counts))
    pages_by_host = [[next(pages) for _ in range(count)] for count in page_counts]
    return _compare_on_hosts(runner, "sites", pages_by_host)


def measure_manuals(runner: Runner) -> list[Row]:
    """Large sites over HTTPS: Debian's Python, PostgreSQL, Java and Eigen manuals, a host each."""
    max_pages = runner.scale_count(2_000)
    manuals = [read_pages(Path(path), max_pages) for path in MANUAL_DIRECTORIES.values()]
    return _compare_on_hosts(runner, "manuals", manuals) if all(manuals) else []


def measure_slow(runner: Runner) -> list[Row]:
    """Responses after 100 to 300 ms, so 128 concurrent requests allow at most 640 pages/s."""
    site = create_site(runner.pages, runner.scale_count(5_000), slow=True)
    return _compare_crawlers(runner, "slow", site)


def measure_gbk(runner: Runner) -> list[Row]:
    """The Chinese pages, encoded in GBK and declared so."""
    if not (pages := create_gbk_pages(runner.pages)):
        return []
    site = create_site(pages, runner.scale_count(6_000), content_type="text/html; charset=gbk")
    return _compare_crawlers(runner, "gbk", site)


def measure_tiny(runner: Runner) -> list[Row]:
    """Pages of under 250 bytes, where the main process's CPU limits the throughput."""
    site = create_site(create_tiny_pages(), runner.scale_count(30_000))
    return _compare_crawlers(runner, "tiny", site, (OURS, FETCH_ONLY))


def measure_huge(runner: Runner) -> list[Row]:
    """Pages of 2 MB."""
    site = create_site(create_huge_pages(runner.pages), runner.scale_count(1_000))
    return _compare_crawlers(runner, "huge", site, (OURS, FETCH_ONLY))


def measure_concurrency(runner: Runner) -> list[Row]:
    """This crawler on 500 hosts that respond after 100 to 300 ms."""
    site = create_site(runner.pages, runner.scale_count(10_000), host_count=500, slow=True)
    with serve_site(site):
        list_path = runner.write_list(site.generate_urls(len(site.pages)))
        results = runner.measure_medians(
            (64, 128, 256, 512, 1024), lambda limit: runner.run_crawl(list_path, concurrency=limit)
        )
    return [
        {"--concurrency": str(limit), **format_throughput(result)}
        for limit, result in results.items()
    ]


def _compare_on_hosts(runner: Runner, case: str, pages_by_host: list[list[bytes]]) -> list[Row]:
    """The list is round-robin over the hosts, so that a crawler needs no per-host scheduler."""
    interleaved = [
        (host, page)
        for pages in zip_longest(*pages_by_host)
        for host, page in enumerate(pages)
        if page
    ]
    site = Site([page for _, page in interleaved], host_count=len(pages_by_host), https=True)
    return _compare_crawlers(runner, case, site, host_indexes=[host for host, _ in interleaved])


def _compare_crawlers(
    runner: Runner,
    case: str,
    site: Site,
    crawlers: Iterable[Crawler] = COMPARED_CRAWLERS,
    host_indexes: Sequence[int] = (),
) -> list[Row]:
    """Every crawler gets the same list, which has each of the site's pages once."""
    crawlers = [*runner.select_crawlers(crawlers), *runner.baselines]
    for crawler in set(crawlers) - set(runner.startup_seconds):
        runner.startup_seconds[crawler] = _time_startup(runner, crawler)
    with serve_site(site):
        list_path = runner.write_list(
            (site.build_url(index, host) for index, host in enumerate(host_indexes))
            if host_indexes
            else site.generate_urls(len(site.pages))
        )
        results = runner.measure_medians(
            crawlers, lambda crawler: runner.run_crawl(list_path, crawler=crawler)
        )
    if results:
        runner.rates_by_case[case] = {
            crawler.name: result.pages_per_second for crawler, result in results.items()
        }

    def subtract_startup(crawler: Crawler) -> float:
        """NaN if the run was too short for the difference to exceed the noise."""
        total, startup = results[crawler].seconds, runner.startup_seconds[crawler]
        return total - startup if total > 2 * startup else math.nan

    rows = []
    for crawler, result in results.items():
        row = {"crawler": crawler.name, **format_throughput(result)}
        row["seconds"] = f"{result.seconds:.1f}"
        if OURS in results:  # A page without a title takes time too, so compare whole lists.
            row["our speedup"] = f"{result.seconds / results[OURS].seconds:.2f}×"
            if not math.isnan(speedup := subtract_startup(crawler) / subtract_startup(OURS)):
                row["without start-up"] = f"{speedup:.2f}×"
        rows.append(row)
    return rows


def _time_startup(runner: Runner, crawler: Crawler) -> float:
    """The seconds to crawl one page. This also warms the page cache for the measured runs."""
    with serve_site(Site(create_tiny_pages()[:1], host_count=1)) as site:
        list_path = runner.write_list(site.generate_urls(1))
        return min(runner.run_crawl(list_path, crawler=crawler).seconds for _ in range(2))
