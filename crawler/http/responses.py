"""Builds a Response from a connection, and reads no more of the body than extraction needs."""

import re
import string
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import quote
lazy from tempfile import TemporaryFile

from aiohttp import StreamReader
from multidict import CIMultiDictProxy

from crawler.content.compression import DecompressionError, decompress_body
from crawler.content.media_types import SNIFF_BYTES, detect_media_type, select_content_type
from crawler.core.errors import CrawlerError
from crawler.core.messages import CHALLENGE_STATUSES, Request, Response
from crawler.http.aiohttp_compat import Connection
from crawler.http.errors import DESCRIPTOR_ERRNOS
from crawler.http.headers import MAX_HEADER_BYTES

_REDIRECT_STATUSES = (301, 302, 303, 307, 308)
_MAX_ROBOTS_TAGS = 32
_MAX_ZSTD_BLOCK_BYTES = 129 * 1024  # zstd yields no output before a whole block.
_RANGE_FROM_START = re.compile(r"bytes 0-(\d{1,15})/(\d{1,15})")


async def read_response(
    connection: Connection, request: Request, *, documents: bool, reads_404: bool
) -> Response:
    headers, status, stream = connection.headers, connection.status, connection.body
    assert stream is not None
    response = _parse_headers(status, headers)
    if request.keeps_headers or request.max_bytes is not None:
        response.headers = tuple((name, _escape_bytes(value)) for name, value in headers.items())
    if status in _REDIRECT_STATUSES:
        response.location = _clean_header(headers.get("Location"), MAX_HEADER_BYTES)
    elif request.max_bytes is not None:
        await _read_into_memory(stream, response, request.max_bytes)
    elif status < 300 or status in CHALLENGE_STATUSES or (reads_404 and status == 404):
        await _read_by_media_type(stream, response, documents=documents and status < 300)
    is_partial = status == 206 and "Range" not in request.headers and not _is_full_range(headers)
    if is_partial or (connection.is_incomplete and stream.at_eof()):
        response.is_incomplete = True
    else:  # A 304 would otherwise preserve the title of a partial body.
        response.etag = _clean_validator(headers.get("ETag"))
        response.last_modified = _clean_validator(headers.get("Last-Modified"))
    return response


def _parse_headers(status: int, headers: CIMultiDictProxy[str]) -> Response:
    length = headers.get("Content-Length")
    robots_tags: Sequence[str] = headers.getall("X-Robots-Tag", ())
    return Response(
        status,
        content_type=_clean_header(select_content_type(headers.getall("Content-Type", ()))),
        content_encoding=_clean_header(", ".join(headers.getall("Content-Encoding", ()))) or None,
        length=int(length.lstrip("0") or 0) if length else None,
        retry_after=headers.get("Retry-After"),
        content_disposition=_clean_header(headers.get("Content-Disposition"), 1000),
        robots_tags=tuple([_escape_bytes(tag[:1000]) for tag in robots_tags[:_MAX_ROBOTS_TAGS]]),
        refresh=_clean_header(headers.get("Refresh"), MAX_HEADER_BYTES),
        cookies=tuple(filter(str.isprintable, headers.getall("Set-Cookie", ()))),
    )


def _is_full_range(headers: CIMultiDictProxy[str]) -> bool:
    match = _RANGE_FROM_START.fullmatch(headers.get("Content-Range", ""))
    return match is not None and int(match[1]) + 1 == int(match[2])


async def _read_by_media_type(stream: StreamReader, response: Response, *, documents: bool) -> None:
    media_type = detect_media_type(response.content_type, b"")
    if not media_type.get_read_limit(response.length, documents=documents):
        return
    # Sniffing decides whether to download the rest, so is not worth decompressing a received page.
    is_received = stream.is_eof() and stream.total_bytes <= media_type.max_bytes
    if not (is_received and media_type.is_page and response.content_encoding):
        media_type = detect_media_type(response.content_type, await _read_prefix(stream, response))
    if max_bytes := media_type.get_read_limit(response.length, documents=documents):
        read_body = _read_into_file if media_type.is_document else _read_into_memory
        await read_body(stream, response, max_bytes)


async def _read_prefix(stream: StreamReader, response: Response) -> bytes:
    """Return the first decompressed bytes, or none on an error, which the worker then reports."""
    for size in (SNIFF_BYTES, _MAX_ZSTD_BLOCK_BYTES):
        await _read_beyond(stream, response, size)
        with suppress(DecompressionError):
            return decompress_body(
                response.body[:size], response.content_encoding, SNIFF_BYTES
            ).data
    return b""


async def _read_beyond(stream: StreamReader, response: Response, size: int) -> None:
    """Extend `response.body`, still compressed, until it exceeds `size` or the stream ends."""
    chunks, total = [response.body] if response.body else [], len(response.body)
    while total <= size and (chunk := await stream.readany()):
        chunks.append(chunk)
        total += len(chunk)
    response.body = b"".join(chunks)


async def _read_into_memory(stream: StreamReader, response: Response, max_bytes: int) -> None:
    await _read_beyond(stream, response, max_bytes)
    response.is_truncated = len(response.body) > max_bytes
    response.body = response.body[: max_bytes + 1]


async def _read_into_file(stream: StreamReader, response: Response, max_bytes: int) -> None:
    """Keeps hundreds of concurrent document downloads out of memory."""
    chunk, response.body, remaining, file = response.body, b"", max_bytes + 1, None
    try:
        file = TemporaryFile()  # noqa: SIM115
        while chunk and (remaining := remaining - file.write(chunk[:remaining])):
            chunk = await stream.readany()
        file.flush()
        response.is_truncated, response.file = not remaining, file
    except OSError as error:
        if error.errno in DESCRIPTOR_ERRNOS:
            raise
        raise CrawlerError(f"cannot write a download to TMPDIR: {error.strerror}") from error
    finally:
        if file and not response.file:
            file.raw.close()  # file.close() would retry the failed write.


def _clean_header(value: str | None, max_length: int = 200) -> str | None:
    return value and _escape_bytes(value[:max_length])


def _escape_bytes(value: str) -> str:
    """Percent-encode non-ASCII bytes, whatever their encoding, as browsers do."""
    if value.isascii() and value.isprintable():
        return value
    return quote(value, safe=string.punctuation + " ", errors="surrogateescape")


def _clean_validator(value: str | None) -> str | None:
    """Keep only a value that can be sent back unchanged."""
    return value if value and len(value) <= 1000 and value.isprintable() else None
