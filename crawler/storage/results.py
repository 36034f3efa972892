"""The results file: one record a line."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import batched, chain
from pathlib import Path

import msgspec

from crawler.core.errors import UsageError
from crawler.core.record import Record
from crawler.core.retry import is_retryable_status
from crawler.storage.migrations import migrate_record

type BatchDecoder = Callable[[Sequence[bytes]], list[Record | None]]

MAX_LINE_BYTES = 16 * 2**20
_BATCH_SIZE = 100

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Record).decode
# Legal in JSON, but line ends to str.splitlines() and to JavaScript.
_LINE_ENDS = [(character.encode(), b"\\u%04x" % ord(character)) for character in "\x85\u2028\u2029"]


def encode_record(record: Record) -> bytes:
    line = _encode(record)
    if not line.isascii():
        for character, escape in _LINE_ENDS:
            line = line.replace(character, escape)
    return line + b"\n"


def decode_record(line: bytes) -> Record | None:
    """A record of any format, or None if the line is partial or not a record."""
    try:
        record = _decode(line)
    except ValueError, RecursionError:
        return None
    migrate_record(record, line)
    return record if record.id else None


def read_lines(path: Path) -> Iterator[tuple[bytes, Record | None]]:
    with path.open("rb", buffering=2**18) as file:
        while line := file.readline(MAX_LINE_BYTES):
            yield line, decode_record(line)


def read_records(path: Path, name: str | None = None) -> Iterator[Record]:
    return chain.from_iterable(read_record_batches(path, name))


def read_record_batches(
    path: Path, name: str | None = None, decode_batch: BatchDecoder | None = None
) -> Iterator[list[Record]]:
    """The records of a results file, except a partial last line that a crash left.

    `decode_batch` is a fast path: it gives None for each line that `decode_record` must decode.
    """
    try:
        with path.open("rb", buffering=2**18) as file:
            batches = batched(
                iter(partial(file.readline, MAX_LINE_BYTES), b""), _BATCH_SIZE, strict=False
            )
            for batch_number, lines in enumerate(batches):
                records: list[Record | None] = [None] * len(lines)
                with suppress(ValueError, RecursionError):
                    records = decode_batch(lines) if decode_batch else records
                for offset in [offset for offset, record in enumerate(records) if record is None]:
                    records[offset] = decode_record(line := lines[offset])
                    if records[offset] is None and line.strip() and not is_partial_line(line):
                        number = batch_number * _BATCH_SIZE + offset + 1
                        raise UsageError(
                            f"{name or path}, line {number}: not a title-crawler record"
                        )
                yield list(filter(None, records))
    except OSError as error:
        raise UsageError(f"cannot read {name or path}: {error.strerror}") from error


def is_partial_line(line: bytes) -> bool:
    return not line.endswith(b"\n") and b'{"id":"'.startswith(line[:7])


def is_retryable(record: Record) -> bool:
    """Whether --retry-failed fetches this URL again."""
    if record.error in ("http_error", "blocked"):
        return is_retryable_status(record.status or 0)
    transient_errors = ("dns", "connect", "timeout", "rate_limited")
    return record.error in transient_errors or record.cause == "unavailable"
