"""The other ways to crawl and to purify, each at a small size and at ten times that."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from ..crawlers import OURS, PROGRAMS, Crawler
from ..pages import generate_distinct_pages, read_sites
from ..processes import BenchmarkError, Measurement
from ..runner import Runner
from ..server import Site, create_site, serve_site
from ..tables import Row, format_cost

CRAWL_API = Crawler("crawl()", f"{PROGRAMS}.crawl_api")
PURIFY_API = Crawler("purify_pages()", f"{PROGRAMS}.purify_api")
SMALL_PAGE_COUNT = 500


def measure_startup(runner: Runner) -> list[Row]:
    """The shortest commands, from process start to exit."""
    with serve_site(Site(runner.pages[:3])) as site:
        arguments = {
            "`--help`": ["--help"],
            "three URLs": [runner.write_list(site.generate_urls(3)), "-o", runner.output_path],
        }
        results = runner.measure_commands(
            {
                (name, crawler.name): crawler.build_command(*arguments[name])
                for name in arguments
                for crawler in (OURS, *runner.baselines)
            }
        )
    return [
        {"command": name, "crawler": crawler_name, "seconds": f"{result.seconds:.3f}"}
        for (name, crawler_name), result in results.items()
    ]


def measure_interfaces(runner: Runner) -> list[Row]:
    """The same real pages over HTTP, through each interface."""
    rows, output_path = [], runner.output_path
    for count in runner.get_sizes(SMALL_PAGE_COUNT):
        with serve_site(create_site(runner.pages, count)) as site:
            list_path = runner.write_list(urls := list(site.generate_urls(count)))
            csv_lines = (f"{index},{url},news" for index, url in enumerate(urls))
            csv_path = runner.write_list(["number,url,section", *csv_lines], "urls.csv")
            commands = {
                "`-o FILE`": OURS.build_crawl_command(list_path, "-o", output_path),
                "`-o -`": OURS.build_crawl_command(list_path, "-o", "-"),
                "`--text`": OURS.build_crawl_command(list_path, "-o", output_path, "--text"),
                "a CSV list": OURS.build_crawl_command(csv_path, "-o", output_path),
                "`crawl()`": CRAWL_API.build_crawl_command(list_path, "-o", output_path),
            }
            rows += _format_rows(count, runner.measure_commands(commands))
    return rows


def measure_recrawl(runner: Runner) -> list[Row]:
    """A second run over unchanged real pages, whose conditional requests get 304 responses."""
    rows = []
    for count in runner.get_sizes(2 * SMALL_PAGE_COUNT):
        with serve_site(create_site(runner.pages, count)) as site:
            list_path = runner.write_list(site.generate_urls(count))
            results = runner.measure_medians(
                ("first run", "second run"),
                lambda name, path=list_path: runner.run_crawl(
                    path, keep_output=name == "second run"
                ),
            )
        if not (not_modified_count := runner.count_records(lambda record: record["status"] == 304)):
            raise BenchmarkError(f"the second run over {count:,} URLs got no 304 response")
        first_row, second_row = _format_rows(count, results)
        rows += [first_row, {**second_row, "304 responses": f"{not_modified_count:,}"}]
    return rows


def measure_purify(runner: Runner) -> list[Row]:
    """Gzipped pages from disk, grouped by site if --sites is given. The library uses one core."""
    sites = read_sites(runner.sites_directory) if runner.sites_directory else None
    rows = []
    for count in runner.get_sizes(SMALL_PAGE_COUNT):
        directory = runner.temporary_directory / "saved"
        _save_pages(directory, sites or [[page] for page in runner.pages], count)
        arguments = (directory, "-o", runner.output_path)
        commands = {
            "`purify DIRECTORY`": OURS.build_command("purify", *arguments),
            "`purify()`": PURIFY_API.build_command(*arguments, "--separately"),
            "`purify_pages()`": PURIFY_API.build_command(*arguments),
        }
        rows += _format_rows(count, runner.measure_commands(commands))
    return rows


def _format_rows(count: int, results: dict[str, Measurement]) -> list[Row]:
    return [
        {**format_cost(name, count, result), "titles": f"{result.page_count:,.0f}"}
        for name, result in results.items()
    ]


def _save_pages(directory: Path, sites: Sequence[Sequence[bytes]], count: int) -> None:
    """Write `count` distinct pages as HOST/INDEX.html.gz. A repeated site gets a new host."""
    shutil.rmtree(directory, ignore_errors=True)
    site_indexes = [index for index, site in enumerate(sites) for _ in site]
    pages = generate_distinct_pages([page for site in sites for page in site], count)
    for index, page in enumerate(pages):
        repetition, offset = divmod(index, len(site_indexes))
        host_directory = directory / f"site-{repetition}-{site_indexes[offset]}.test"
        host_directory.mkdir(parents=True, exist_ok=True)
        (host_directory / f"{index}.html.gz").write_bytes(page)
