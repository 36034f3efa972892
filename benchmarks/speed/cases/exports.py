"""The commands that read a run's results, each at a small size and at ten times that."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from ..crawlers import OURS, Crawler
from ..pages import create_tiny_pages
from ..processes import Command, Measurement, start_process
from ..runner import Runner, check_count
from ..server import LOCALHOST, Site, create_site, find_free_port, serve_site, wait_for_port
from ..tables import Row, format_cost

SMALL_RECORD_COUNT = 3_000


def measure_exports(runner: Runner) -> list[Row]:
    """Each export format and the report. Each crawler reads results that it wrote itself.

    `--delete` follows a second run, whose list lacks a tenth of the URLs.
    """
    rows = []
    for count in runner.get_sizes(SMALL_RECORD_COUNT):
        commands: dict[tuple[str, Crawler], Command] = {}
        with serve_site(create_site(create_tiny_pages(), count)) as site:
            for crawler in (OURS, *runner.baselines):
                commands |= _prepare_exports(runner, site, crawler)
        results = runner.measure_commands(commands, counted_field=None)
        for (name, crawler), command in commands.items():
            if crawler is OURS and name != "report":
                _check_export(name, Path(str(command[-1])), count)
        for (name, crawler), result in sorted(results.items(), key=lambda item: item[0][0]):
            cpu_ratio = results[name, OURS].cpu_seconds / result.cpu_seconds
            row = {"workload": name, "crawler": crawler.name, **format_cost(name, count, result)}
            rows.append(row | {"our CPU / its CPU": f"{cpu_ratio:.2f}"})
    return rows


def measure_sync(runner: Runner) -> list[Row]:
    """`sync` to Meilisearch on loopback. Seconds include its indexing; CPU and memory do not."""
    if not (executable := shutil.which("meilisearch")):
        return []
    rows = []
    with _start_meilisearch(executable, runner.temporary_directory) as server_url:
        for count in runner.get_sizes(SMALL_RECORD_COUNT):
            with serve_site(create_site(create_tiny_pages(), count)) as site:
                results = _measure_syncs(runner, server_url, *_crawl_twice(runner, site))
            rows += [format_cost(name, count, result) for name, result in results.items()]
    return rows


def _crawl_once(runner: Runner, site: Site, crawler: Crawler) -> Path:
    """Return the path of a copy of the results, beside their summary and history."""
    runner.run_crawl(runner.write_list(site.generate_urls(len(site.pages))), crawler=crawler)
    return _copy_results(runner)


def _crawl_twice(runner: Runner, site: Site) -> tuple[Path, Path]:
    """Return the results of a full crawl, and of a second run without the last tenth of URLs."""
    first_path = _crawl_once(runner, site, OURS)
    list_path = runner.write_list(site.generate_urls(len(site.pages) * 9 // 10))
    runner.run_crawl(list_path, "--refresh-after", "1d", keep_output=True)
    return first_path, _copy_results(runner)


def _copy_results(runner: Runner) -> Path:
    directory = tempfile.mkdtemp(prefix="results-", dir=runner.temporary_directory)
    shutil.copytree(runner.output_path.parent, directory, dirs_exist_ok=True)
    return Path(directory, runner.output_path.name)


def _prepare_exports(
    runner: Runner, site: Site, crawler: Crawler
) -> dict[tuple[str, Crawler], Command]:
    """Each command ends with its output path. Baselines run only what every release has."""
    if crawler is OURS:
        path, second_path = _crawl_twice(runner, site)
        arguments = {
            "jsonl": ["export", path, "--format", "jsonl"],
            "bulk --delete": ["export", second_path, "--format=bulk", "--since", path, "--delete"],
        }
    else:
        path, arguments = _crawl_once(runner, site, crawler), {}
    arguments |= {name: ["export", path, "--format", name] for name in ("csv", "bulk")}
    arguments["report"] = ["report", path]
    return {
        (name, crawler): crawler.build_command(*words, "-o", path.with_name(f"{name}.out"))
        for name, words in arguments.items()
    }


def _check_export(name: str, path: Path, record_count: int) -> None:
    is_deletion = name == "bulk --delete"
    marker = '{"delete"' if is_deletion else "bridge reopens"
    line_count = sum(marker in line for line in path.read_text("utf-8").splitlines())
    expected = record_count // 10 if is_deletion else record_count
    check_count(f"lines with {marker!r} in the {name} export", line_count, expected)


def _measure_syncs(
    runner: Runner, server_url: str, first_path: Path, second_path: Path
) -> dict[str, Measurement]:
    results_paths = {
        "an empty index": first_path,
        "no change": first_path,
        "a tenth deleted": second_path,
    }
    state_path = Path()

    def run_sync(name: str) -> Measurement:
        nonlocal state_path
        if name == "an empty index":  # Each repetition has its own state and index.
            state_path = Path(tempfile.mkdtemp(dir=runner.temporary_directory), "state.sqlite")
        index_name = state_path.parent.name
        options = ["--to", server_url, "--index", index_name, "--state", state_path]
        command = OURS.build_command("sync", results_paths[name], *options, "--delete")
        result = runner.run_command(command, counted_field=None)
        with build_opener(ProxyHandler({})).open(
            f"{server_url}/indexes/{index_name}/stats"
        ) as stats:
            document_count = json.load(stats)["numberOfDocuments"]
        expected = results_paths[name].read_bytes().count(b"\n")
        check_count(f"documents in the index ({name})", document_count, expected)
        return result

    return runner.measure_medians(results_paths, run_sync)


@contextmanager
def _start_meilisearch(executable: str, directory: Path) -> Iterator[str]:
    port = find_free_port(LOCALHOST)
    options = ["--no-analytics", "--log-level=ERROR", f"--http-addr={LOCALHOST}:{port}"]
    with (
        (directory / "meilisearch.log").open("wb") as log,
        start_process(["env", "-C", directory, executable, *options], log, log),
    ):
        wait_for_port(LOCALHOST, port)
        yield f"http://{LOCALHOST}:{port}"
