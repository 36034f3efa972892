"""Reads pages from disk: HTML files, documents, directories and WARC files."""

import gzip
import io
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

lazy from warcio import archiveiterator, bufferedreaders, exceptions, limitreader  # type: ignore

from crawler.content import media_types
from crawler.content.compression import DecompressionError, decompress_body
from crawler.core.errors import UsageError
from crawler.core.messages import Response
from crawler.core.record import InputRow
from crawler.inputs.paths import DATABASE_NAME, check_readable, escape_path, walk_files

_SNIFF_COMPRESSED_BYTES = 256 * 1024  # A zstd block yields no output until it is complete.
_MAX_HEADER_BYTES = 1024 * 1024
_MAX_CHUNKED_BYTES = media_types.MAX_DOCUMENT_BYTES * 9 // 8  # warcio buffers a whole chunk.
_TYPES = {"pdf": media_types.PDF, "docx": media_types.WORD, "pptx": media_types.POWERPOINT}
_PAGE_NAME = re.compile(r"\.([sx]?html?|xht|pdf|docx|pptx)(?:\.gz)?$", re.IGNORECASE)
_WARC_NAME = re.compile(r"\.warc(?:\.gz)?$", re.IGNORECASE)
_ASSET_NAME = re.compile(  # wget appends the query, after "@" on Windows. "~$" is an Office lock.
    r"(?i)[^?]*\.(?:css|m?js|json|map|png|jpe?g|gif|webp|avif|svg|ico|woff2?|[ot]tf|eot|mp[34]"
    rf"|webm|zip|xlsx|md|orig|(?:wat|wet)(?:\.gz)?)(?:[?@].*)?|~\$.*|{DATABASE_NAME.pattern}"
)


class SavedPage(Response, kw_only=True, gc=False):
    entry: InputRow
    fetched_at: str | None = None
    problem: str | None = None  # Why the page cannot be read.

    def read_body(self, stream: IO[bytes]) -> None:
        """Read `stream` up to the size limit of its media type."""
        body = stream.read(_SNIFF_COMPRESSED_BYTES)
        media = media_types.detect_media_type(self.content_type, self.decompress_prefix(body))
        if limit := media.get_read_limit(self.length, documents=True):
            body += stream.read(limit + 1 - len(body))
            self.is_incomplete |= not (self.length or 0) <= len(body) <= limit
        if limit and media.is_document:
            self.file = TemporaryFile()  # noqa: SIM115 (The extraction pool closes it.)
            self.file.write(body)
        else:
            self.body = body

    def decompress_prefix(self, prefix: bytes) -> bytes:
        with suppress(DecompressionError):  # Extraction reports a corrupt body.
            return decompress_body(prefix, self.content_encoding, media_types.SNIFF_BYTES).data
        return b""


def find_saved(paths: Iterable[str]) -> list[str]:
    """Return each path once. Raise UsageError for anything that would stop `read_saved`."""
    unique_paths: dict[str, str] = {}
    for path in paths:
        if not any(_list_files(check_readable(path))):
            raise UsageError(f"the directory {path} holds no saved pages")
        for file in () if find_spec("warcio") else filter(_WARC_NAME.search, _list_files(path)):
            _require_warcio(file)
        unique_paths.setdefault(os.path.realpath(path), path)
    return list(unique_paths.values())


def read_saved(paths: Iterable[str]) -> Iterator[SavedPage]:
    """Yield every page, in order. All paths are validated before any is read."""
    roots = {os.path.realpath(path): path for path in find_saved(paths)}
    for path in roots.values():
        for file in _list_files(path):
            if len(roots) == 1 or _find_nearest_root(file, roots) in (path, None):
                yield from _read_file(file, is_page=file == path or bool(_PAGE_NAME.search(file)))


def _find_nearest_root(file: str, roots: dict[str, str]) -> str | None:
    """A file under several of the given paths belongs to the innermost one."""
    parent = Path(file).parent.resolve()
    ancestors = map(str, (os.path.realpath(file), parent, *parent.parents))
    return next((roots[path] for path in ancestors if path in roots), None)


def _list_files(path: str) -> Iterable[str]:
    files = (file for file in walk_files(path) if not _ASSET_NAME.fullmatch(Path(file).name))
    return files if Path(path).is_dir() else [path]


def _read_file(path: str, *, is_page: bool) -> Iterator[SavedPage]:
    page = SavedPage(entry=_make_file_row(path))
    try:
        if DATABASE_NAME.fullmatch(str(Path(path).readlink()) if Path(path).is_symlink() else path):
            raise OSError(0, "it is an SQLite database")
        with Path(path).open("rb") as file:
            page.content_encoding = "gzip" if file.peek().startswith(b"\x1f\x8b") else None
            prefix = page.decompress_prefix(file.peek()).lstrip()
            if prefix.startswith(b"WARC/") or _WARC_NAME.search(path):
                _require_warcio(path)
                stream = gzip.GzipFile(fileobj=file) if page.content_encoding else file
                yield from _read_warc(path, _ArchiveStream(stream))
            # With a declared type of text/plain, only the bytes can select a reader.
            elif is_page or (prefix and media_types.detect_media_type("text/plain", prefix).reader):
                if (match := _PAGE_NAME.search(path)) and match[1].lower() in _TYPES:
                    page.content_type = _TYPES[match[1].lower()].type
                page.read_body(file)
                yield page
    except OSError as error:
        yield SavedPage(entry=page.entry, problem=f"cannot read the file: {error.strerror}")


def _make_file_row(path: str, line: int = 1) -> InputRow:
    # Path.resolve would follow links, and so name a file that the user never gave.
    return InputRow(Path(os.path.abspath(path)).as_uri(), escape_path(path), line)  # noqa: PTH100


def _require_warcio(path: str) -> None:
    if not find_spec("warcio"):
        raise UsageError(f'{path} is a WARC file: in the clone, run pip install ".[warc]"')


class _ArchiveStream:
    """Ends at the first error. warcio ignores corrupt gzip, and reads headers of any length."""

    def __init__(self, file: io.BufferedIOBase) -> None:
        self._file, self.remaining_bytes, self.error = file, _MAX_HEADER_BYTES, ""

    def read(self, size: int) -> bytes:
        self.error = self.error or ("corrupt" if self.remaining_bytes < 0 else "")
        try:
            data = b"" if self.error else self._file.read1(size)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            data, self.error = b"", "truncated" if isinstance(error, EOFError) else "corrupt"
        self.remaining_bytes -= len(data)
        return data


def _read_warc(path: str, stream: _ArchiveStream) -> Iterator[SavedPage]:
    """Yield the pages and then, if the archive is truncated or corrupt, one with a `problem`."""
    archive, ordinal = archiveiterator.WARCIterator(stream, no_record_parse=True), 0
    try:
        for ordinal, record in enumerate(archive, 1):
            if _parse_integer(record.rec_headers.get("Content-Length", "")) is None:
                stream.error = stream.error or "truncated"
                break
            stream.remaining_bytes = record.length + _MAX_HEADER_BYTES
            url = record.rec_headers.get("WARC-Target-URI", "")
            page = SavedPage(entry=InputRow(url, escape_path(path), ordinal))
            if is_page := record.rec_type in ("response", "resource") and url[:4].lower() == "http":
                _read_record(page, record, archive.loader.http_parser)
            while record.raw_stream.read(64 * 1024):
                pass
            if record.raw_stream.tell() < record.length:
                stream.error, page.is_incomplete = stream.error or "truncated", True
            if is_page:
                yield page
    except exceptions.ArchiveLoadFailed:
        stream.error = stream.error or "corrupt"
    if stream.error:
        problem = f"the WARC file is {stream.error}; nothing after record {ordinal} can be read"
        yield SavedPage(entry=_make_file_row(path, ordinal + 1), problem=problem)


def _read_record(page: SavedPage, record: Any, http_parser: Any) -> None:
    with suppress(ValueError, OverflowError):
        date = datetime.fromisoformat(record.rec_headers.get("WARC-Date", ""))
        page.fetched_at = f"{date.astimezone(UTC) if date.tzinfo else date:%Y-%m-%dT%H:%M:%SZ}"
    body, page.is_incomplete = record.raw_stream, "WARC-Truncated" in record.rec_headers
    if record.rec_type == "resource":  # A body without HTTP headers, as renderers save it.
        page.content_type = record.content_type
        return page.read_body(body)
    head = limitreader.LimitReader(body, _MAX_HEADER_BYTES)
    try:
        while (headers := http_parser.parse(head)).get_statuscode().startswith("1"):
            pass  # An interim response, such as 103 Early Hints.
    except EOFError:
        page.problem = "the WARC record has no final response"
        return None
    page.status = _parse_integer(headers.get_statuscode()) or 0
    for field in ("content_encoding", "content_disposition", "etag", "last_modified", "refresh"):
        setattr(page, field, headers.get(field.replace("_", "-")))
    values = [value for name, value in headers.headers if name.lower() == "content-type"]
    page.content_type = media_types.select_content_type(values)
    page.robots_tags = tuple(v for k, v in headers.headers if k.lower() == "x-robots-tag")
    if "chunked" in headers.get("Transfer-Encoding", "").lower():
        body = bufferedreaders.ChunkedDataReader(limitreader.LimitReader(body, _MAX_CHUNKED_BYTES))
    else:
        page.length = _parse_integer(headers.get("Content-Length", ""))
    return page.read_body(body)


def _parse_integer(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) < 19 else None
