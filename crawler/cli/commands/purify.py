import logging
from argparse import Namespace
from contextlib import ExitStack

from crawler.cli.arguments import load_options
from crawler.cli.destination import choose_output, get_default_output
from crawler.cli.monitor import open_monitor
from crawler.cli.supervisor import EXIT_TOO_MANY_FAILED, run_command
from crawler.core.files import is_stream, prepare_output
from crawler.core.rules import load_rules
from crawler.engine.change_detector import compute_recipe
from crawler.engine.saved_pages import purify_saved_pages
from crawler.inputs.paths import escape_path
from crawler.inputs.saved import find_saved, read_saved
from crawler.storage.output import Output

logger = logging.getLogger(__name__)


def run(arguments: Namespace) -> int:
    options, output = load_options(arguments), None
    target = options.output or get_default_output(arguments.paths[0])
    with open_monitor(options, target, arguments.paths) as monitor, ExitStack() as stack:
        rules, paths = load_rules(options.rules), find_saved(arguments.paths)
        target = options.output or choose_output(paths[0])
        if not is_stream(target):
            path = prepare_output(target, paths)
            output = stack.enter_context(Output(path, None, options, compute_recipe(options)))
            output.summary.lists = [escape_path(each) for each in paths]
        monitor.attach_output(target, output, rules)
        history = output.history if output else None
        main = purify_saved_pages(read_saved(paths), options, rules, monitor.write_record, history)
        exit_code = run_command(monitor.supervise_run(main)) or 0
        statistics = monitor.statistics
        if not exit_code and 0 < statistics.failure_count == statistics.record_count:
            logger.error("Every page failed.")
            exit_code = EXIT_TOO_MANY_FAILED
        monitor.end_run(exit_code)
    return exit_code
