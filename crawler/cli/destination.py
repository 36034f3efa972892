"""Where a command writes, and what it must not overwrite."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from crawler.core.errors import UsageError
from crawler.core.files import is_stream, prepare_output, write_atomically
from crawler.core.urls import compute_digest, redact_password
from crawler.inputs.paths import escape_path, is_url
from crawler.storage.history import get_history_path
from crawler.storage.summary import get_summary_path, read_summary

_MAX_NAME_BYTES = 100


def get_default_output(first_input: str) -> str:
    if is_url(first_input):
        return str(Path("output", _make_name_from_url(first_input) + ".jsonl"))
    name = "stdin" if first_input == "-" else Path(first_input).absolute().name
    return str(Path("output", Path(name.removesuffix(".gz")).stem + ".jsonl"))


def _make_name_from_url(url: str) -> str:
    """https://example.com/news/sitemap.xml gives example.com-news-sitemap."""
    rest = re.sub(r"^[^/?#]*@", "", redact_password(url).partition("://")[2])
    name = re.sub(r"[^\w.]+", "-", re.sub(r"(\.xml)?(\.gz)?$", "", rest)).strip("-.")
    if len(name.encode()) <= _MAX_NAME_BYTES:
        return name or "url"
    return f"{name.encode()[:_MAX_NAME_BYTES].decode(errors='ignore')}-{compute_digest(rest)[:8]}"


def choose_output(first_input: str) -> str:
    """The default output, unless it holds the results of another input with the same name."""
    target = get_default_output(first_input)
    summary = read_summary(Path(target)) if Path(target).is_file() else None
    name = redact_password(first_input) if is_url(first_input) else escape_path(first_input)
    if summary and summary.lists and not any(_contains_list(each, name) for each in summary.lists):
        owner = summary.lists[0]
        if is_url(owner) or os.path.lexists(owner):  # Otherwise the list has only moved.
            raise UsageError(
                f"{target} holds the results of {owner}; choose an output for {name} with -o"
            )
    return target


def _contains_list(list_name: str, argument: str) -> bool:
    """Whether `argument` resolves to `list_name` or to a directory that contains it."""
    if is_url(list_name) or is_url(argument):
        return list_name == argument
    resolvers = (os.path.abspath, os.path.realpath)
    return any(
        Path(resolve_path(list_name)).is_relative_to(resolve_path(argument))
        for resolve_path in resolvers
    )


def list_run_files(results: str) -> list[str]:
    summary = read_summary(path := Path(results))
    lists = [name for name in summary.lists if name != "-"] if summary else []
    return [results, str(get_summary_path(path)), str(get_history_path(path)), *lists]


@contextmanager
def open_derived_file(target: str, inputs: Iterable[str]) -> Iterator[BinaryIO]:
    """Where a report or an export goes. An older one is replaced, once the new one is complete."""
    if target == "-":
        yield sys.stdout.buffer
        sys.stdout.flush()
    elif is_stream(target):
        with Path(target).open("wb") as file:
            yield file
    else:
        path = prepare_output(target, [name for each in inputs for name in list_run_files(each)])
        if get_summary_path(path).exists():
            raise UsageError(f"{target} holds a run's results; choose another output with -o")
        with write_atomically(path) as file:
            yield file
