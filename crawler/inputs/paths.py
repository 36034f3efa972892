"""Expands and validates the paths and URLs on the command line."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from crawler.core.errors import UsageError
from crawler.core.files import get_sidecar_path
from crawler.core.urls import InvalidUrl, parse_input_url, redact_password

# Closing any descriptor of a file releases the process's POSIX locks on it, so never open these.
DATABASE_NAME = re.compile(r".*\.sqlite(?:-wal|-shm|-journal)?")
_NON_LIST_NAME = re.compile(
    r"(?:readme|license|licence|changelog)(?:\..*)?|thumbs\.db|desktop\.ini|robots\.txt|~\$.*|.*~"
    r"|.*\.(?:md|rst|bak|tmp|swp|lock|py|sh|bat|toml|ini|ya?ml|html?|pdf|png|jpe?g|gif|svg|prom"
    rf"|summary\.json|snapshot)|{DATABASE_NAME.pattern}",
    re.IGNORECASE,
)


def find_lists(arguments: Iterable[str]) -> list[str]:
    """Return each list once, in order. Raise UsageError if one is unreadable."""
    lists: dict[str, str] = {}
    for location in [*_expand_argument(argument) for argument in arguments]:
        lists.setdefault(normalize_location(location), location)
    return list(lists.values())


def normalize_location(location: str) -> str:
    try:
        return parse_input_url(location).href if is_url(location) else os.path.realpath(location)
    except InvalidUrl as error:
        raise UsageError(f"{redact_password(location)}: {error}") from None


def _expand_argument(path: str) -> list[str]:
    if path == "-" or is_url(path):
        return [path]
    if not os.path.lexists(path) and re.match(r"www\.|\w+://|[\w-]+\.[\w.:-]+/|[^/]*:[^/]*@", path):
        cause = "no such file, and a URL must begin with http:// or https://"
        raise UsageError(f"cannot read {redact_password(path)}: {cause}")
    if not Path(check_readable(path)).is_dir():
        return [path]
    files = [file for file in walk_files(path) if not _NON_LIST_NAME.fullmatch(Path(file).name)]
    # A file that has a summary holds results.
    files = [it for it in files if not get_sidecar_path(Path(it), ".summary.json").exists()]
    if not files:
        raise UsageError(f"the directory {path} holds no lists")
    return [*map(check_readable, files)]


def is_url(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def check_readable(path: str) -> str:
    """Return `path` without opening it, which would disconnect a named pipe's writer."""
    if not os.access(path, os.R_OK):
        cause = "Permission denied" if path and Path(path).exists() else "No such file or directory"
        raise UsageError(f"cannot read {path}: {cause}")
    return path


def walk_files(directory: str) -> Iterator[str]:
    """Yield the non-hidden files in sorted order, without following links to directories."""
    try:
        children = sorted(os.scandir(directory), key=lambda child: child.name)
    except OSError:
        yield directory  # Reported by the caller as an unreadable file, like a dangling link.
        return
    for child in children:
        if child.name.startswith(".") or child.name == "__MACOSX":
            continue
        if child.is_dir(follow_symlinks=False):
            yield from walk_files(child.path)
        elif Path(child).is_file() or not Path(child).exists():
            yield child.path


def escape_path(path: str) -> str:
    """Escape the bytes of `path` that are not valid UTF-8, which a record cannot hold."""
    return os.fsencode(path).decode(errors="backslashreplace")
