"""The command line: the only layer that prints or exits."""

import gc
import logging
import os
import sys
from argparse import Namespace
from importlib import import_module
from typing import NoReturn
lazy import sqlite3

from crawler.cli.arguments import parse_arguments
from crawler.cli.logs import configure_logging
from crawler.core.errors import OUT_OF_MEMORY, CrawlerError

logger = logging.getLogger(__name__)


def main() -> NoReturn:
    gc.set_threshold(20_000)  # Imports and requests create many objects and few cycles.
    argv = sys.argv[1:]
    is_json = "--log-format json" in " ".join(argv).replace("=", " ")
    configure_logging(Namespace(log_format="json" if is_json else "text"))  # For usage errors.
    try:
        command, arguments = parse_arguments(argv)
        configure_logging(arguments)
        exit_code = import_module(f"crawler.cli.commands.{command}").run(arguments)
    except KeyboardInterrupt:
        exit_code = 130
    except BrokenPipeError:  # The reader closed the pipe, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        exit_code = 1
    except Exception as error:
        message = _describe_error(error)
        logger.error("%s", message or "this is a bug in title-crawler", exc_info=not message)
        exit_code = getattr(error, "exit_code", 1)
    gc.freeze()  # Skips the collection of every module at exit.
    sys.exit(exit_code)


def _describe_error(error: Exception) -> str | None:
    """None unless the user can fix the cause."""
    if isinstance(error, CrawlerError):
        return str(error)
    if isinstance(error, OSError):
        return f"cannot write {error.filename or 'the output'}: {error.strerror}"
    if isinstance(error, sqlite3.DatabaseError):
        return f"cannot write the history or the temporary files in TMPDIR: {error}"
    if isinstance(error, MemoryError) or str(error) == "can't start new thread":
        return OUT_OF_MEMORY
    return None
