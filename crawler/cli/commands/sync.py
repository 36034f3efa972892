import logging
import signal
import sys
from argparse import Namespace

from crawler.cli.arguments import load_options
from crawler.indexing.options import parse_export_options
from crawler.indexing.sync import sync_results

logger = logging.getLogger(__name__)


def run(arguments: Namespace) -> int:
    load_options(arguments)  # Validates the logging options.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    options = parse_export_options(vars(arguments))
    dry_run_output = sys.stdout.buffer if arguments.dry_run else None
    counts = sync_results(arguments.results, arguments.to, options, arguments.state, dry_run_output)
    sys.stdout.flush()
    logger.info("%s", counts.format_summary("Would send" if arguments.dry_run else "Sent"))
    return 3 if counts.rejected else 2 if counts.held else 0
