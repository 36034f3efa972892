"""This crawler on real Dask processes, all on loopback."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from distributed import Client

from ..crawlers import CONCURRENCY
from ..pages import create_tiny_pages
from ..processes import Measurement, start_process
from ..runner import Runner
from ..server import LOCALHOST, Site, find_free_port, serve_site
from ..tables import Row, format_memory

DASK_COMMAND = (sys.executable, "-m", "dask")
# Without a dashboard there is still an HTTP port, by default on every interface.
LOOPBACK_OPTIONS = ("--host", LOCALHOST, "--no-dashboard", "--dashboard-address", f"{LOCALHOST}:0")
LOW_CONCURRENCY = 32  # Latency then limits a worker, and the shared cores do not.


def measure_cluster(runner: Runner) -> list[Row]:
    """Workers with one thread each. CPU and memory are the client's alone, start-up included.

    On slow hosts, the second worker should double the rate. On tiny pages, the client's CPU per
    record gives the highest rate at which it could accept records from a larger cluster.
    """
    slow_site, tiny_site = Site(runner.pages, slow=True), Site(create_tiny_pages())
    return [
        *_measure_site(runner, "slow hosts", slow_site, 5_000, LOW_CONCURRENCY, (1, 2)),
        *_measure_site(runner, "tiny pages", tiny_site, 100_000, CONCURRENCY, (2,)),
    ]


def _measure_site(
    runner: Runner,
    name: str,
    site: Site,
    url_count: int,
    concurrency: int,
    worker_counts: tuple[int, ...],
) -> list[Row]:
    def run_crawl(worker_count: int) -> Measurement:
        list_path = runner.write_list(site.generate_urls(runner.scale_count(url_count)))
        with _start_cluster(worker_count, runner.temporary_directory) as scheduler_url:
            return runner.run_crawl(list_path, "--cluster", scheduler_url, concurrency=concurrency)

    with serve_site(site):
        results = runner.measure_medians(worker_counts, run_crawl)
    return [
        {
            "list": name,
            "workers": str(worker_count),
            "--concurrency": str(concurrency),
            "pages": f"{result.page_count:,.0f}",
            "pages/s": f"{result.pages_per_second:,.0f}",
            "CPU ms/record": f"{1000 * result.cpu_seconds / result.page_count:.3f}",
            "records/CPU second": f"{result.page_count / result.cpu_seconds:,.0f}",
            **format_memory(result),
        }
        for worker_count, result in results.items()
    ]


@contextmanager
def _start_cluster(worker_count: int, directory: Path) -> Iterator[str]:
    port = find_free_port(LOCALHOST)
    scheduler_url = f"tcp://{LOCALHOST}:{port}"
    worker_arguments = ["worker", scheduler_url, "--nthreads", 1, "--local-directory", directory]
    with ExitStack() as stack:
        log = stack.enter_context((directory / "dask.log").open("wb"))
        for arguments in [["scheduler", "--port", port], *[worker_arguments] * worker_count]:
            command = [*DASK_COMMAND, *arguments, *LOOPBACK_OPTIONS]
            stack.enter_context(start_process(command, log, log))
        with Client(scheduler_url, timeout=60) as client:
            client.wait_for_workers(worker_count, timeout=60)
        yield scheduler_url
