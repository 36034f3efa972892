"""Problems that stop a whole run. A problem with one URL is a record, never an exception."""

from collections.abc import Iterable
lazy from difflib import get_close_matches

OUT_OF_MEMORY = "out of memory or threads: lower --concurrency, or raise ulimit -v and -u"


class CrawlerError(Exception):
    """The run cannot continue. The message is one line that names the cause."""

    exit_code = 1


class UsageError(CrawlerError, ValueError):
    """An option or an input file is wrong."""

    exit_code = 2


def format_newer_version(path: object) -> str:
    return f"{path} was written by a newer title-crawler; upgrade to read it"


def format_unknown_name(kind: str, name: str, known: Iterable[str]) -> str:
    """Suggests a known name only if one is similar."""
    names = {each.lstrip("-"): each for each in known}
    matches = get_close_matches(name.lower().lstrip("-"), names, n=1, cutoff=0.6)
    suggestion = f"; the nearest known one is {names[matches[0]]!r}" if matches else ""
    return f"unknown {kind} {name!r}{suggestion}"
