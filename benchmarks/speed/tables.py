"""The results as Markdown."""

import math
import os
import platform
import re
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path

import psutil

from crawler.core.version import __version__

from .processes import Measurement
from .server import get_nginx_build_info

type Row = Mapping[str, str]
PACKAGES = ("aiohttp", "utls", "uvloop", "Scrapy", "crawlee", "distributed")


def describe_machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = [
        f"Python {platform.python_version()}",
        get_nginx_build_info().split()[2].replace("/", " "),
        f"title-crawler {__version__}",
        *(f"{package} {metadata.version(package)}" for package in PACKAGES),
    ]
    return (
        f"{model[1] if model else platform.machine()}, {os.process_cpu_count()} cores shared "
        f"with the server, {psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"Linux {platform.release()}.\n{', '.join(versions)}."
    )


def format_table(rows: list[Row]) -> str:
    if not rows:
        return "Skipped: this case lacks its input files, its server or a selected crawler."
    columns = list(dict.fromkeys(column for row in rows for column in row))
    alignments = ["---", *["--:"] * (len(columns) - 1)]
    lines = [columns, alignments, *([row.get(column, "") for column in columns] for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def format_throughput(result: Measurement) -> Row:
    page_count = result.page_count or math.nan
    return {
        "pages": f"{result.page_count:,.0f}",
        "pages/s": f"{result.pages_per_second:,.0f}",
        "CPU ms/page": f"{1000 * result.cpu_seconds / page_count:.2f}",
        "main process ms/page": f"{1000 * result.main_cpu_seconds / page_count:.2f}",
        **format_memory(result),
    }


def format_cost(name: str, item_count: int, result: Measurement) -> Row:
    """A row for the cases that run at two sizes."""
    return {
        "workload": name,
        "size": f"{item_count:,}",
        "seconds": f"{result.seconds:.2f}",
        "CPU seconds": f"{result.cpu_seconds:.2f}",
        "CPU ms/item": f"{1000 * result.cpu_seconds / item_count:.3f}",
        **format_memory(result),
    }


def format_memory(result: Measurement) -> Row:
    """The cells are empty if the process exited before the first sample."""
    sizes = {"summed RSS MB": result.rss_mb, "PSS MB": result.pss_mb}
    return {column: f"{size:,.0f}" if size else "" for column, size in sizes.items()}
