"""The commands and their arguments. The shared options come from crawler.core.options."""

import argparse
import os
import re
from collections.abc import Callable, Iterable
from functools import cache
from typing import NoReturn
lazy from difflib import get_close_matches

from crawler.cli.logs import configure_logging
from crawler.core.errors import UsageError, format_unknown_name
from crawler.core.options import OPTION_FIELDS, Options, make_options
from crawler.core.version import __version__

_PROGRAM = "python -m crawler"
_SHORT_FLAGS = {"output": ["-o"], "verbose": ["-v"]}
_DESCRIPTION = """\
Fetch lists of URLs and write each page's real title as JSON Lines.

A LIST is a file, a directory of lists, a URL, or - for standard input. It may hold
one URL a line, a table (CSV, TSV, Excel), JSON, bookmarks, a sitemap or a feed.
If a run is stopped, the same command resumes it.

other commands (each has its own --help):
  demo      crawl a small bundled site; needs no network
  explain   show why one page got its title
  purify    get the same records from saved pages and WARC files
  report    turn results into one HTML page
  export    turn results into CSV, JSON Lines or a search index's bulk body
  sync      bring an OpenSearch, Elasticsearch or Meilisearch index up to date
  schema    print the record's JSON Schema"""
_EXIT_CODES = """\
exit codes:
  0  finished, even if some URLs failed   3  finished, but too many URLs failed
  1  fatal error                          4  stopped at the deadline
  2  usage error or unreadable list       130, 143  stopped by SIGINT, SIGTERM"""
_SYNC_EPILOG = """\
credentials, from the environment:
  MEILI_API_KEY or MEILI_MASTER_KEY     Meilisearch
  ELASTIC_API_KEY                       Elasticsearch
  SEARCH_USERNAME and SEARCH_PASSWORD   HTTP Basic authentication, as for OpenSearch

exit codes:
  0  the index is up to date            2  usage error, or deletions were held
  1  the server failed; run it again    3  the server rejected some documents"""


class CommandParser(argparse.ArgumentParser):
    def __init__(self, usage: str, description: str, epilog: str | None = None) -> None:
        super().__init__(
            usage=f"{_PROGRAM} {usage}",
            description=description,
            epilog=epilog,
            allow_abbrev=False,
            formatter_class=lambda prog: argparse.RawDescriptionHelpFormatter(prog, 2, 27),
        )

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see --help)")

    def parse_command_line(self, argv: list[str]) -> argparse.Namespace:
        arguments, unknown = self.parse_known_intermixed_args(argv)
        for argument in unknown:
            if argument.startswith("-"):
                flags = re.findall(r"(?<![\w-])--?[a-z][\w-]*", self.format_help())
                self.error(format_unknown_name("option", argument.partition("=")[0], flags))
        if unknown:
            self.error("too many arguments")
        return arguments

    def add_options(self, names: Iterable[str], *, has_config: bool = True) -> None:
        self.set_defaults(config=None)
        if has_config:
            self.add_argument("--config", metavar="FILE", help="TOML file that sets any option")
        get_group = cache(self.add_argument_group)
        for name in names:
            default, metadata = OPTION_FIELDS[name].default, OPTION_FIELDS[name].metadata
            add = get_group(metadata["group"]).add_argument
            flags = [*_SHORT_FLAGS.get(name, ()), "--" + name.replace("_", "-")]
            if isinstance(default, bool):
                add(*flags, action="store_true", default=None, help=metadata["help"])
                continue
            suffix = f" (default: {default})" if default else ""
            action = "append" if isinstance(default, tuple) else "store"
            add(*flags, action=action, metavar=metadata["metavar"], help=metadata["help"] + suffix)


def _get_option_names(*groups: str) -> list[str]:
    return [name for name, option in OPTION_FIELDS.items() if option.metadata["group"] in groups]


def _build_crawl_parser() -> CommandParser:
    parser = CommandParser("LIST... [options]", _DESCRIPTION, _EXIT_CODES)
    parser.add_argument("lists", nargs="*", metavar="LIST", help=argparse.SUPPRESS)
    parser.add_argument("--version", action="version", version=f"title-crawler {__version__}")
    parser.add_options(OPTION_FIELDS)
    return parser


def _build_demo_parser() -> CommandParser:
    parser = CommandParser("demo [options]", "Crawl a small bundled site, served on loopback.")
    parser.add_options(OPTION_FIELDS)
    return parser


def _build_explain_parser() -> CommandParser:
    description = "Show one page's candidate titles, the evidence for each, and the winner."
    parser = CommandParser("explain URL_OR_FILE [options]", description)
    parser.add_argument("page", metavar="URL_OR_FILE", help="a URL to fetch, or a saved page")
    parser.add_argument("--url", help="a saved page's address, as evidence and for --rules")
    parser.add_argument(
        "--results", metavar="FILE", help="a run's results, for the site's evidence"
    )
    parser.add_argument("--title", metavar="TEXT", help="derive a rule that gives this title")
    parser.add_argument("--save", action="store_true", help="add that rule to the --rules file")
    description = "show features, response headers and every changed title"
    parser.add_argument("-v", "--verbose", action="store_true", default=None, help=description)
    names = ["method", "rules", "timeout", "retries", "delay", "per_host"]
    parser.add_options([*names, *_get_option_names("rendering", "requests")])
    return parser


def _build_purify_parser() -> CommandParser:
    parser = CommandParser(
        "purify PATH... [options]", "Write records for pages that are saved on disk."
    )
    parser.add_argument("paths", nargs="+", metavar="PATH", help="HTML file, WARC or directory")
    parser.add_options(["output", *_get_option_names("titles", "logging")])
    return parser


def _build_results_parser(usage: str, description: str, default: str) -> CommandParser:
    parser = CommandParser(usage, description)
    parser.add_argument("results", metavar="RESULTS", help="the JSONL file of a run")
    description = f"where to write; - is standard output (default: {default})"
    parser.add_argument("-o", "--output", metavar="FILE", help=description)
    return parser


def _build_report_parser() -> CommandParser:
    description = "Write one self-contained HTML page on how a run went."
    return _build_results_parser(
        "report RESULTS [-o FILE]", description, "beside RESULTS, as .html"
    )


def _build_export_parser() -> CommandParser:
    description = (
        "Write results as CSV for Excel, as an Elasticsearch or OpenSearch bulk body, or as\n"
        "one upsert or delete a line. RESULTS may be - for standard input."
    )
    usage = "export RESULTS --format csv|bulk|jsonl [options]"
    parser = _build_results_parser(usage, description, "standard output")
    add = parser.add_argument
    add("--format", required=True, choices=["csv", "bulk", "jsonl"], help="what to write")
    add("--since", metavar="OLDER", help="keep only what differs from these results, or this state")
    description = "write what the index contains once this is loaded, for the next --since"
    add("--save-state", metavar="FILE", help=description)
    add("--index", metavar="NAME", help="name the index in each bulk action")
    return _add_index_options(parser)


def _build_sync_parser() -> CommandParser:
    description = "Bring an OpenSearch, Elasticsearch or Meilisearch index up to date."
    parser = CommandParser(
        "sync RESULTS --to URL --index NAME [options]", description, _SYNC_EPILOG
    )
    add = parser.add_argument
    add("results", metavar="RESULTS", help="the JSONL file of a run")
    add("--to", required=True, metavar="URL", help="the search server")
    add("--index", required=True, metavar="NAME", help="the index; it is created if missing")
    add("--dry-run", action="store_true", help="print the changes as JSON Lines and send nothing")
    add("--state", metavar="FILE", help="where to keep the state (default: beside RESULTS)")
    add("--since", metavar="OLDER", help="on the first sync: the export state that fed the index")
    return _add_index_options(parser)


def _add_index_options(parser: CommandParser) -> CommandParser:
    add = parser.add_argument_group("documents").add_argument
    add("--fields", metavar="A,B", help="the record's fields or `meta` keys to send")
    add("--min-confidence", type=float, metavar="X", help="keep only titles at least this sure")
    add("--unique", action="store_true", help="keep one of the entries that are the same page")
    add("--id-from", metavar="KEY", help="take each document's id from this key of `meta`")
    add("--include-noindex", action="store_true", help="keep pages that forbid indexing")
    add("--unfinished", action="store_true", help="accept a run that has not finished")
    add = parser.add_argument_group("deletions").add_argument
    add("--delete", action="store_true", help="delete what is gone, noindex or no longer listed")
    description = "hold a host's deletions above this fraction of its documents (default: 0.2)"
    add("--max-delete", type=float, metavar="X", help=description)
    description = "delete a page that has failed, or been held, for this long (default: 30d)"
    add("--expire-after", metavar="AGE", help=description)
    parser.add_options(["verbose", "quiet", "log_format"], has_config=False)
    return parser


_COMMANDS: dict[str, Callable[[], CommandParser]] = {
    "demo": _build_demo_parser,
    "explain": _build_explain_parser,
    "purify": _build_purify_parser,
    "report": _build_report_parser,
    "export": _build_export_parser,
    "sync": _build_sync_parser,
    "schema": lambda: CommandParser("schema", "Print the record's JSON Schema."),
}


def parse_arguments(argv: list[str]) -> tuple[str, argparse.Namespace]:
    """The command's name and its arguments."""
    if argv and argv[0] in _COMMANDS:
        return argv[0], _COMMANDS[argv[0]]().parse_command_line(argv[1:])
    may_be_command = bool(argv) and argv[0].isalpha() and not os.path.lexists(argv[0])
    if may_be_command and get_close_matches(argv[0].lower(), _COMMANDS):
        raise UsageError(f"{format_unknown_name('command', argv[0], _COMMANDS)} (see --help)")
    arguments = _build_crawl_parser().parse_command_line(argv)
    if not arguments.lists:
        raise UsageError(f"name a list of URLs, or try `{_PROGRAM} demo` (see --help)")
    return "crawl", arguments


def load_options(arguments: argparse.Namespace) -> Options:
    values = {name: value for name, value in vars(arguments).items() if name in OPTION_FIELDS}
    configure_logging(options := make_options(values, arguments.config))
    return options
