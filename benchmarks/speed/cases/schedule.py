"""How close the crawl of a skewed list comes to the optimal schedule under the same limits."""

from collections import defaultdict

from ..crawlers import CONCURRENCY, OURS, PER_HOST, SCRAPY
from ..pages import create_tiny_pages
from ..runner import Runner
from ..server import HOST_COUNT, ROBOTS_DELAY_SECONDS, Site, get_response_delay, serve_site
from ..tables import Row

URL_COUNT = 3_500
# URL counts by host index. The largest host comes late, the worst case for crawling in list order.
LARGE_HOSTS = {60: 160, 130: 200, 195: 240}
HANGING_HOSTS = (10, 50, 100, 150)
TIMEOUT_SECONDS = 2


def measure_schedule(runner: Runner) -> list[Row]:
    """A list sorted by host: 3 large hosts, 4 that hang, delays of 100 to 300 ms, a 2 s timeout.

    The pages are tiny, so that CPU is not the limit. The lower bound is the larger of: the sum of
    all delays divided by 128 slots; and the slowest host's robots.txt, plus its delays divided by
    its 4 slots. A host that hangs counts as one timeout.
    """
    hosts = _assign_hosts(runner)
    with serve_site(Site(create_tiny_pages(), slow=True, hanging_hosts=HANGING_HOSTS)) as site:
        list_path = runner.write_list(site.build_url(*pair) for pair in enumerate(hosts))
        results = runner.measure_medians(
            runner.select_crawlers((OURS, SCRAPY)),
            lambda each: runner.run_crawl(list_path, "--timeout", TIMEOUT_SECONDS, crawler=each),
        )
    lower_bound = _compute_lower_bound(hosts)
    reachable_count = sum(host not in HANGING_HOSTS for host in hosts)
    return [
        {
            "crawler": crawler.name,
            "pages": f"{result.page_count:,.0f} of {reachable_count:,}",
            "seconds": f"{result.seconds:.1f}",
            "lower bound": f"{lower_bound:.1f}",
            "ratio": f"{result.seconds / lower_bound:.2f}×",
        }
        for crawler, result in results.items()
    ]


def _assign_hosts(runner: Runner) -> list[int]:
    """The host index of each URL, in list order."""
    hosts = [host for host, count in LARGE_HOSTS.items() for _ in range(runner.scale_count(count))]
    small_hosts = [host for host in range(HOST_COUNT) if host not in LARGE_HOSTS]
    remaining_count = runner.scale_count(URL_COUNT) - len(hosts)
    return sorted(hosts + [small_hosts[n % len(small_hosts)] for n in range(remaining_count)])


def _compute_lower_bound(hosts: list[int]) -> float:
    delays: dict[int, float] = defaultdict(float)
    for index, host in enumerate(hosts):
        if host not in HANGING_HOSTS:
            delays[host] += get_response_delay(index)
    total_delay = sum(delays.values()) + ROBOTS_DELAY_SECONDS * len(delays)
    total_delay += TIMEOUT_SECONDS * len(HANGING_HOSTS)
    slowest_host_seconds = ROBOTS_DELAY_SECONDS + max(delays.values()) / PER_HOST
    return max(total_delay / CONCURRENCY, slowest_host_seconds, TIMEOUT_SECONDS)
