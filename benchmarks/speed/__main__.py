"""Time this crawler and its peers against a local nginx, and print the results as Markdown."""

import argparse
import inspect
import resource
import signal
import sys
import tempfile
import time
from pathlib import Path

from .cases import CASES, DEFAULT_CASES
from .chart import draw_chart
from .crawlers import COMPARED_CRAWLERS, compile_package, load_baseline
from .processes import REPOSITORY, BenchmarkError
from .runner import Runner
from .tables import describe_machine, format_table


def parse_arguments() -> argparse.Namespace:
    crawler_names = [crawler.name.lower() for crawler in COMPARED_CRAWLERS]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    add = parser.add_argument
    add("pages_directory", metavar="PAGES", type=Path, help="a directory of .html(.gz) files")
    add(
        "cases",
        metavar="CASE",
        nargs="*",
        default=DEFAULT_CASES,
        help=f"any of {', '.join(CASES)} (default: {', '.join(DEFAULT_CASES)})",
    )
    for name, contents in (("sites", "labels.jsonl and pages/"), ("documents", "PDF and Office")):
        add(
            f"--{name}",
            dest=f"{name}_directory",
            metavar="DIRECTORY",
            type=Path,
            help=f"files for the `{name}` case: {contents}",
        )
    add("--size", type=float, default=1, help="multiplies the length of every list (default: 1)")
    add("--repeats", type=int, default=3, help="runs to take the median of (default: 3)")
    add(
        "--only",
        dest="selected_names",
        nargs="+",
        type=str.lower,
        choices=crawler_names,
        default=crawler_names,
        metavar="CRAWLER",
        help=f"in the cases that compare crawlers, run only these of {', '.join(crawler_names)}",
    )
    add(
        "--baseline",
        action="append",
        type=Path,
        default=[],
        metavar="DIRECTORY",
        help="another checkout of this project, to run as a further crawler; repeatable",
    )
    add(
        "--deadline",
        type=float,
        default=150,
        help="seconds for each list of `scale` and the second run of `resume` (default: 150)",
    )
    add("--chart", metavar="FILE.svg", type=Path, help="draw each crawler's pages per second")
    arguments = parser.parse_intermixed_args()
    if unknown_cases := set(arguments.cases) - set(CASES):
        parser.error(f"unknown case {min(unknown_cases)!r}; choose from {', '.join(CASES)}")
    if min(arguments.size, arguments.repeats, arguments.deadline) <= 0:
        parser.error("--size, --repeats and --deadline must be greater than 0")
    return arguments


def run_case(name: str, runner: Runner) -> bool:
    """Print the case's table, or its error. Return whether it succeeded."""
    start_time = time.monotonic()
    try:
        result, succeeded = format_table(CASES[name](runner)), True
    except BenchmarkError as error:
        result, succeeded = f"Failed: {error}", False
    print(f"\n### {name}\n\n{inspect.getdoc(CASES[name])}\n\n{result}", flush=True)
    print(f"  case {name} took {time.monotonic() - start_time:.0f} s", file=sys.stderr)
    return succeeded


def main() -> int:
    options = vars(parse_arguments())
    cases, chart_path, checkouts = map(options.pop, ("cases", "chart", "baseline"))
    # Raise KeyboardInterrupt, so that the context managers stop nginx.
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, signal.default_int_handler)
    # nginx needs a file descriptor for each address that it listens on.
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    compile_package(REPOSITORY)
    with tempfile.TemporaryDirectory(prefix="speed-") as name:
        baselines = [load_baseline(checkout, Path(name)) for checkout in checkouts]
        runner = Runner(temporary_directory=Path(name), baselines=baselines, **options)
        print(f"{describe_machine()}\nSize {runner.size:g}, repeats {runner.repeats}.", flush=True)
        results = [run_case(case, runner) for case in dict.fromkeys(cases)]
    if chart_path:
        draw_chart(runner.rates_by_case, chart_path)
    return 0 if all(results) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BenchmarkError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
