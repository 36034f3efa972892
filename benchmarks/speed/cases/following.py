"""Crawling whole sites from their home pages."""

from pathlib import Path

from ..crawlers import CRAWLEE, OURS, PER_HOST
from ..pages import MANUAL_DIRECTORIES
from ..runner import Runner
from ..server import Site, get_address, serve_site
from ..tables import Row, format_throughput

# They are served unmodified, and have no redirect or frame that leads away from loopback.
PACKAGES = ("python3.11-doc", "postgresql-doc-15")


def measure_follow(runner: Runner) -> list[Row]:
    """Debian's Python and PostgreSQL manuals by their links, with 4 requests in flight per host."""
    directories = [Path(MANUAL_DIRECTORIES[name]) for name in PACKAGES] * runner.scale_count(2)
    if not all(directory.is_dir() for directory in directories):
        return []
    hosts = range(len(directories))
    with serve_site(Site([], directories=directories)) as site:
        list_path = runner.write_list(f"http://{get_address(host)}:{site.port}/" for host in hosts)
        results = runner.measure_medians(
            runner.select_crawlers((OURS, CRAWLEE)),
            lambda crawler: runner.run_crawl(
                list_path, "--follow", crawler=crawler, concurrency=PER_HOST * len(hosts)
            ),
        )
    return [
        {"crawler": crawler.name, **format_throughput(result), "seconds": f"{result.seconds:.1f}"}
        for crawler, result in results.items()
    ]
