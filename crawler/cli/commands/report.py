import logging
from argparse import Namespace
from pathlib import Path

from crawler.cli.destination import open_derived_file
from crawler.report import write_report

logger = logging.getLogger(__name__)


def run(arguments: Namespace) -> int:
    target = arguments.output or arguments.results.removesuffix(".jsonl") + ".html"
    with open_derived_file(target, [arguments.results]) as file:
        write_report(Path(arguments.results), file)
    if target != "-":
        logger.info("Report: %s", target)
    return 0
