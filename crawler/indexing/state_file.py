"""The file of --save-state: a header, then one JSON array for each document of the index."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec

from crawler.core.errors import UsageError, format_newer_version
from crawler.storage.migrations import migrate_export_state

# id, url, list, address, title, body, due_since: a row of `IndexDiff`'s table.
type _Row[Body] = tuple[str, str, str | None, str | None, str | None, Body, float | None]
type StateRow = _Row[bytes | None]

_PREFIX = b'{"title-crawler index state":'
_VERSION = 2


def is_state_file(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_PREFIX)) == _PREFIX


def write_state(rows: Iterable[StateRow], file: BinaryIO) -> None:
    encode = msgspec.json.Encoder().encode
    file.write(b"%b%d}\n" % (_PREFIX, _VERSION))
    for *head, body, due_since in rows:
        file.write(encode((*head, body and msgspec.Raw(body), due_since)) + b"\n")


def read_state(path: Path, name: str) -> Iterator[StateRow]:
    with path.open("rb") as file:
        try:
            [version] = msgspec.json.decode(file.readline(), type=dict[str, int]).values()
            if version == 1:
                yield from migrate_export_state(file)
            elif version == _VERSION:
                for row in map(msgspec.json.Decoder(_Row[msgspec.Raw]).decode, file):
                    body = bytes(row[5])
                    yield *row[:5], None if body == b"null" else body, row[6]
        except ValueError as error:
            raise UsageError(f"{name} is damaged: {error}") from None
    if version not in (1, _VERSION):
        raise UsageError(format_newer_version(name))
