"""Lists of millions of URLs. These cases are long, so they ignore --repeats and run once."""

import json
import os
from collections import deque
from pathlib import Path

from ..crawlers import OURS
from ..pages import create_tiny_pages
from ..processes import Measurement
from ..runner import Runner
from ..server import HOST_COUNT, Site, serve_site
from ..tables import Row, format_memory

EXIT_CODES = (0, 3, 4)  # Finished, mostly failed, or stopped by --deadline.
REMAINING_URL_COUNT = 100


def measure_scale(runner: Runner) -> list[Row]:
    """Lists sorted by host, crawled until --deadline. Hosts after the 200th refuse connections.

    Memory is the peak over all processes. Summed RSS counts a shared page in each process that
    maps it, and PSS divides it among them.
    """
    rows = []
    with serve_site(Site(runner.pages)) as site:
        for full_count, unique_hosts in ((2_000_000, False), (10_000_000, False), (10**6, True)):
            count = runner.scale_count(full_count)
            host_count = count if unique_hosts else HOST_COUNT
            urls = (site.build_url(index, index * host_count // count) for index in range(count))
            result = _crawl_until_deadline(runner, runner.write_list(urls))
            rows.append({"list": f"{count:,} URLs on {host_count:,} hosts", **_format_run(result)})
    return rows


def measure_resume(runner: Runner) -> list[Row]:
    """Tiny pages over several runs. Each pair of rows shows the cost of the existing records."""
    count = max(runner.scale_count(1_000_000), REMAINING_URL_COUNT)
    with serve_site(Site(create_tiny_pages())) as site:
        short_run = runner.run_crawl(runner.write_list(site.generate_urls(REMAINING_URL_COUNT)))
        list_path = runner.write_list(site.generate_urls(count))
        first_run = runner.run_crawl(list_path)
        _simulate_interruption(runner.output_path)
        resumed_run = runner.run_crawl(list_path, keep_output=True)
        second_run = _crawl_until_deadline(runner, list_path, keep_output=True)
    results = {
        f"a new list of {REMAINING_URL_COUNT} URLs": short_run,
        f"resuming, with {REMAINING_URL_COUNT} of {count:,} left": resumed_run,
        f"first run, {count:,} URLs": first_run,
        "second run, until the deadline": second_run,
    }
    return [{"run": name, **_format_run(result)} for name, result in results.items()]


def _crawl_until_deadline(
    runner: Runner, list_path: Path, *, keep_output: bool = False
) -> Measurement:
    arguments = (list_path, "-o", runner.output_path, "--deadline", runner.deadline)
    return runner.run_command(
        OURS.build_crawl_command(*arguments),
        keep_output=keep_output,
        counted_field="url",
        exit_codes=EXIT_CODES,
    )


def _simulate_interruption(output_path: Path) -> None:
    """Leave the results as if the run had been killed with REMAINING_URL_COUNT URLs to go."""
    with output_path.open("rb") as lines:
        removed_bytes = sum(map(len, deque(lines, maxlen=REMAINING_URL_COUNT)))
    os.truncate(output_path, output_path.stat().st_size - removed_bytes)
    summary_path = output_path.with_suffix(".summary.json")
    summary_path.write_text(json.dumps(json.loads(summary_path.read_bytes()) | {"finished": False}))


def _format_run(result: Measurement) -> Row:
    return {
        "records": f"{result.page_count:,.0f}",
        "seconds": f"{result.seconds:.1f}",
        "CPU seconds": f"{result.cpu_seconds:.1f}",
        "in the main process": f"{result.main_cpu_seconds:.1f}",
        # NaN when resuming, because the first line of the results does not change.
        "seconds to first record": f"{result.first_record_seconds:.2f}".replace("nan", ""),
        **format_memory(result),
    }
