"""Pages per second for client-rendered sites, which npm builds from ../apps."""

import shutil
import subprocess
import sys
from pathlib import Path

from ..crawlers import OURS, PROGRAMS, Crawler
from ..processes import BenchmarkError, Measurement, start_process
from ..programs import app_server
from ..runner import Runner, check_count
from ..server import find_free_port, get_address, wait_for_port
from ..tables import Row, format_throughput

TAB_COUNT = 8  # As many as this crawler opens.
CRAWLEE = Crawler("Crawlee", f"{PROGRAMS}.crawlee_playwright")


def measure_render(runner: Runner) -> list[Row]:
    """`--render` and Crawlee's Playwright crawler, on one Chromium build, start-up included."""
    vite, docsify = _build_apps(runner.temporary_directory / "apps")
    url_count, site_count = runner.scale_count(300), runner.scale_count(60)
    return [
        *_compare_crawlers(runner, "Vite, 4 sites", vite, "/stories/", url_count, 4),
        *_compare_crawlers(runner, "docsify, 4 sites", docsify, "/#/", url_count, 4),
        *_compare_crawlers(runner, "Vite, 1 page/site", vite, "/stories/", site_count, site_count),
    ]


def _build_apps(directory: Path) -> tuple[Path, Path]:
    if not (shutil.which("npm") and shutil.which("chromium")):
        raise BenchmarkError("the `render` case needs npm and chromium on PATH")
    shutil.copytree(Path(__file__).parents[1] / "apps", directory)
    for command in ("npm install --ignore-scripts --no-audit", "npx vite build vite"):
        process = subprocess.run(command.split(), cwd=directory, capture_output=True, text=True)
        if process.returncode:
            raise BenchmarkError(f"`{command}` failed:\n{process.stderr[-2000:]}")
    (assets_directory := directory / "docsify" / "assets").mkdir()
    for name in ("docsify.min.js", "themes/vue.css"):
        shutil.copy(directory / "node_modules" / "docsify" / "lib" / name, assets_directory)
    return directory / "vite" / "dist", directory / "docsify"


def _compare_crawlers(
    runner: Runner, name: str, app_directory: Path, route: str, url_count: int, host_count: int
) -> list[Row]:
    addresses = list(map(get_address, range(host_count)))
    port = find_free_port(addresses[0])
    list_path = runner.write_list(
        f"http://{addresses[index % host_count]}:{port}{route}{index}" for index in range(url_count)
    )

    def run_crawl(crawler: Crawler) -> Measurement:
        if crawler is OURS:
            result = runner.run_crawl(list_path, "--render")
        else:
            result = runner.run_crawl(list_path, crawler=crawler, concurrency=TAB_COUNT)
        correct_count = runner.count_records(
            lambda record: (record["title"] or "").startswith(app_server.HEADLINE)
        )
        check_count(f"correct titles from {crawler.name} ({name})", correct_count, url_count)
        return result

    command = [sys.executable, "-m", app_server.__name__, app_directory, port, *addresses]
    with start_process(command):
        wait_for_port(addresses[-1], port)
        results = runner.measure_medians(runner.select_crawlers((OURS, CRAWLEE)), run_crawl)
    rows = []
    for crawler, result in results.items():
        row = {"sites": name, "crawler": crawler.name, **format_throughput(result)}
        row["pages/s"] = f"{result.pages_per_second:.1f}"
        if OURS in results:
            row["our speedup"] = f"{result.seconds / results[OURS].seconds:.2f}×"
        rows.append(row)
    return rows
