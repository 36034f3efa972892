"""Start-up, ordered to minimise the time to the first record."""

import os
from argparse import Namespace
from importlib import import_module

from crawler.cli.arguments import load_options
from crawler.extraction.pool import ExtractionPool
lazy from crawler.cli.crawl_run import crawl_lists
lazy from crawler.cli.destination import choose_output, get_default_output
lazy from crawler.cli.monitor import open_monitor
lazy from crawler.inputs.sources import Sources


def run(arguments: Namespace) -> int:
    options = load_options(arguments)
    with ExtractionPool(options.workers) as pool:
        if not options.cluster:
            pool.expect_pages(1)  # The first worker takes as long to start as the lazy imports.
            _import_aiohttp_without_roots()
        target = options.output or get_default_output(arguments.lists[0])
        with open_monitor(options, target, arguments.lists) as monitor:
            sources = Sources(arguments.lists, options.include, options.exclude)
            target = options.output or choose_output(arguments.lists[0])
            return crawl_lists(sources, target, monitor, pool)


def _import_aiohttp_without_roots() -> None:
    """It would read the system's roots twice, for default TLS contexts that no request uses.

    Only a command may do this: in the library's process, other code may need those contexts.
    """
    original = os.environ.get("SSL_CERT_FILE")
    os.environ["SSL_CERT_FILE"] = os.devnull
    try:
        import_module("aiohttp")
    finally:
        if original is None:
            del os.environ["SSL_CERT_FILE"]
        else:
            os.environ["SSL_CERT_FILE"] = original
