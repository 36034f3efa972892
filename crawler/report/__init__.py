"""One self-contained HTML page on how a run went and how far its titles can be trusted."""

from pathlib import Path
from typing import BinaryIO

from crawler.report.data import collect_report_data
from crawler.report.records import read_batches
from crawler.report.rendering import render_report
from crawler.storage.summary import read_summary

__all__ = ["write_report"]


def write_report(results: Path, file: BinaryIO) -> None:
    summary = read_summary(results)
    data = collect_report_data(read_batches(results), summary)
    file.write(render_report(results.name, summary, data).encode())
