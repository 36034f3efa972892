"""Decodes a Content-Encoding, up to a size limit.

Servers confuse coding names and also label uncompressed bodies, so signatures take precedence.
"""

import re
from collections.abc import Callable
from compression import zstd
from functools import partial
from typing import Any, NamedTuple

import brotli  # type: ignore[import-untyped,unused-ignore]
from isal import isal_zlib

ACCEPT_ENCODING = "gzip, deflate, br, zstd"
MAX_CODINGS = 5

_GZIP_SIGNATURE = re.compile(rb"\x1f\x8b")
_ZSTD_SIGNATURE = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")  # Or a skippable frame.
_UNCOMPRESSED_SIGNATURES = (b"\xff\xfe", b"\xfe\xff", b"<\0", b"\0<", b"%PDF-", b"PK\x03\x04")
_CONTROL_BYTES = bytes([*range(0x09), *range(0x0E, 0x1B), *range(0x1C, 0x20)])
_CHUNK_BYTES = 32 * 1024
_MAX_MEMBERS = 10_000  # Bounds the time for a body of empty members.


class DecompressionError(Exception):
    """The body cannot be decoded with its Content-Encoding."""


class DecompressedBody(NamedTuple):
    data: bytes
    is_truncated: bool  # The output exceeds `max_bytes`, or the stream ends early.


def decompress_body(body: bytes, content_encoding: str | None, max_bytes: int) -> DecompressedBody:
    """The cost follows `max_bytes`. A prefix of a body decodes to a prefix of its content."""
    names = (content_encoding or "").lower().replace(",", " ").split()
    codings = [name for name in names if name != "identity"]
    if len(codings) > MAX_CODINGS:
        raise DecompressionError(f"the body has more than {MAX_CODINGS} content encodings")
    is_truncated = False
    while codings and body:
        coding = codings.pop()
        # Compressed data can be slightly larger than its content.
        body, is_incomplete = _decode_layer(
            coding, body, max_bytes + _CHUNK_BYTES if codings else max_bytes + 1
        )
        if is_incomplete and not body:
            raise DecompressionError("the compressed body ends before any content")
        is_truncated |= is_incomplete
    return DecompressedBody(body[:max_bytes], is_truncated or len(body) > max_bytes)


def _decode_layer(coding: str, data: bytes, size: int) -> DecompressedBody:
    if _GZIP_SIGNATURE.match(data):
        return _decompress_members(
            partial(isal_zlib.decompressobj, 31), _GZIP_SIGNATURE, data, size
        )
    if _ZSTD_SIGNATURE.match(data):
        return _decompress_members(zstd.ZstdDecompressor, _ZSTD_SIGNATURE, data, size)
    # The other formats have no reliable signature, so text must decode completely to count.
    try:
        result = _decode_without_signature(coding, data, size)
    except DecompressionError:
        if not _is_uncompressed(data):
            raise
    else:
        if (result.data and not result.is_truncated) or not _is_uncompressed(data):
            return result
    return DecompressedBody(data, False)


def _decode_without_signature(coding: str, data: bytes, size: int) -> DecompressedBody:
    if coding == "br":
        return _decompress_brotli(data, size)
    if coding not in ("gzip", "x-gzip", "deflate", "zstd"):
        raise DecompressionError(f"unknown content encoding {coding[:40]!r}")
    if data[0] & 0x8F == 0x08 and int.from_bytes(data[:2]) % 31 == 0:  # A zlib header.
        return _decompress_members(partial(isal_zlib.decompressobj, 15), None, data, size)
    if coding == "deflate":
        return _decompress_members(partial(isal_zlib.decompressobj, -15), None, data, size)
    raise DecompressionError(f"the body is labelled {coding}, but is not")


def _decompress_members(
    create_stream: Callable[[], Any], start: re.Pattern[bytes] | None, data: bytes, size: int
) -> DecompressedBody:
    """Decompress a stream, and each following member that matches `start`."""
    pieces: list[bytes] = []
    position = 0
    for _ in range(_MAX_MEMBERS):
        stream = create_stream()
        while not stream.eof:
            # Later members are fed in chunks, because `unused_data` is a copy.
            chunk = data[position : position + _CHUNK_BYTES] if position else data
            if not chunk or size <= 0:
                return DecompressedBody(b"".join(pieces), True)
            try:
                pieces.append(stream.decompress(chunk, size))
            except (isal_zlib.error, zstd.ZstdError) as error:  # type: ignore[misc]  # A wrong stub.
                raise DecompressionError(f"the compressed body is corrupt ({error})") from None
            size -= len(pieces[-1])
            position += len(chunk) - len(stream.unused_data)
        if not (start and start.match(data, position)):
            return DecompressedBody(b"".join(pieces), False)
    return DecompressedBody(b"".join(pieces), True)


def _decompress_brotli(data: bytes, size: int) -> DecompressedBody:
    stream = brotli.Decompressor()
    try:
        output = stream.process(data, output_buffer_limit=size)
        # For an incomplete stream, each call returns only a part of the decoded output.
        while len(output) < size and not stream.is_finished():
            if not (chunk := stream.process(b"", output_buffer_limit=size - len(output))):
                break
            output += chunk
    except brotli.error:
        raise DecompressionError("the compressed body is corrupt (not valid Brotli)") from None
    return DecompressedBody(output, not stream.is_finished())


def _is_uncompressed(data: bytes) -> bool:
    # Text has few control bytes; compressed data has about one in ten.
    start = data[:1024]
    control_count = len(start) - len(start.translate(None, _CONTROL_BYTES))
    return control_count * 25 <= len(start) or start.startswith(_UNCOMPRESSED_SIGNATURES)
