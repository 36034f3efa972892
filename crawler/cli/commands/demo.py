import os
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from crawler.cli.arguments import load_options
from crawler.cli.crawl_run import crawl_lists
from crawler.cli.destination import get_default_output
from crawler.cli.monitor import open_monitor
from crawler.demo import serve_demo
from crawler.inputs.sources import Sources


def run(arguments: Namespace) -> int:
    options = load_options(arguments)
    # A proxy cannot reach our loopback. `no_proxy` also overrules the system's settings.
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    os.environ["no_proxy"] = "*"
    with serve_demo() as urls, TemporaryDirectory() as directory:
        list_path = Path(directory, "demo.txt")
        list_path.write_text("\n".join(urls), encoding="utf-8")
        sources = Sources([str(list_path)])
        sources.names = [list_path.name]
        target = options.output or get_default_output(list_path.name)
        with open_monitor(options, target, ()) as monitor:
            return crawl_lists(sources, target, monitor)
