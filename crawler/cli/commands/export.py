import logging
import os
from argparse import Namespace
from contextlib import ExitStack

from crawler.cli.arguments import load_options
from crawler.cli.destination import open_derived_file
from crawler.core.errors import UsageError
from crawler.indexing.export import export_results
from crawler.indexing.options import parse_export_options

logger = logging.getLogger(__name__)


def run(arguments: Namespace) -> int:
    load_options(arguments)  # Validates the logging options.
    options = parse_export_options(vars(arguments))
    target, state_file = arguments.output or "-", None
    inputs = [name for name in (arguments.results, options.since) if name and name != "-"]
    with ExitStack() as stack:
        if options.save_state:
            if os.path.realpath(options.save_state) == os.path.realpath(target):
                raise UsageError("--save-state and -o need a file each")
            # Entered first, so renamed last: a state file implies a complete output file.
            state_file = stack.enter_context(open_derived_file(options.save_state, inputs))
        output_file = stack.enter_context(open_derived_file(target, inputs))
        counts = export_results(arguments.results, output_file, options, state_file)
    logger.info("%s", counts.format_summary("Exported"))
    if counts.held and not options.save_state:
        raise UsageError(
            "the export is complete except for the held deletions, which only --save-state"
            " records; do not use these results as the next --since"
        )
    return 0
