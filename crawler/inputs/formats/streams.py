"""Decompression, decoding and line splitting for streams that cannot be rewound."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, cast

lazy from charset_normalizer import from_bytes
lazy from w3lib.encoding import resolve_encoding

from crawler.core.errors import UsageError

CHUNK_BYTES = 64 * 1024
MAX_LINE_CHARS = 1024 * 1024  # Also limits a table row, a JSON array item and an XML link.

type Line = tuple[int, str]  # The 1-based line number and the text.

# On a small sample, charset-normalizer is accurate only among few encodings. The first wins ties.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "gb18030", "cp950", "cp1252"]
_WIDE_ENCODINGS = ["utf_16_le", "utf_16_be"]
_DECLARATION = re.compile(rb"(?i)<(?:\?xml[^<>]+encoding|meta[^<>]+charset)\s*=\W*([\w-]+)")
_ASCII = bytes(range(128))
# A sample is whole lines up to the 32nd non-ASCII byte or, from a pipe, those already received.
_LINES = rb"\A(?![\xfe\xff]{2})(?:[\x01-\x7f]*+[\x80-\xff]){%d,32}[^\r\n\0]*+[\r\n](?!\0)"
_FILE_SAMPLE, _PIPE_SAMPLE = re.compile(_LINES % 32), re.compile(_LINES % 1)


class PeekableChunks[T: (bytes, str)]:
    def __init__(self, buffer: T, chunks: Iterator[T]) -> None:
        self._buffer: T = buffer
        self._chunks: Iterator[T] = chunks

    def peek(self, size: int, until: re.Pattern[T] | None = None) -> T:
        """Return up to `size` items without consuming them. Stop reading once `until` matches."""
        while len(self._buffer) < size and not (until and until.search(self._buffer)):
            if (chunk := next(self._chunks, None)) is None:
                break
            self._buffer += chunk
        return self._buffer[:size]

    def read(self, size: int) -> T:
        self.peek(min(size, 2))  # GzipFile accepts short reads, except of its signature.
        data, self._buffer = self._buffer[:size], self._buffer[size:]
        return data

    def __iter__(self) -> Iterator[T]:
        return chain([self._buffer], self._chunks)


def read_bytes(name: str, stream: io.BufferedIOBase) -> PeekableChunks[bytes]:
    """Return the bytes of `stream` as they arrive, decompressed if they are gzip."""
    content = PeekableChunks(b"", iter(lambda: stream.read1(CHUNK_BYTES), b""))
    is_gzip = content.peek(2) == b"\x1f\x8b"
    return PeekableChunks(b"", _decompress_gzip(name, content)) if is_gzip else content


def _decompress_gzip(name: str, content: PeekableChunks[bytes]) -> Iterator[bytes]:
    try:
        with gzip.GzipFile(fileobj=cast(Any, content), mode="rb") as file:
            yield from iter(lambda: file.read1(CHUNK_BYTES), b"")
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        state = "truncated" if type(error) is EOFError else "corrupt"
        raise UsageError(f"{name} is a {state} gzip file: copy or compress it again") from error


def decode_text(content: PeekableChunks[bytes], is_pipe: bool, header: str) -> PeekableChunks[str]:
    """Decode with universal newlines. A declaration overrides the Content-Type `header`."""
    sample = content.peek(CHUNK_BYTES, until=re.compile(rb"[\r\n]") if is_pipe else None)
    declaration = _DECLARATION.search(sample + b"<meta " + header.encode(errors="replace"))
    charset = declaration[1].decode() if declaration else ""
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    texts = chain(filter(None, _decode_chunks(content, is_pipe, charset)), [""])
    return PeekableChunks("", (newlines.decode(text, final=not text) for text in texts))


def _decode_chunks(content: PeekableChunks[bytes], is_pipe: bool, charset: str) -> Iterator[str]:
    is_wide = b"\0" in content.peek(2)
    sample_pattern = _PIPE_SAMPLE if is_pipe else _FILE_SAMPLE
    for chunk in (chunks := iter(content)):
        tail = chunk if is_wide or "2022" in charset else chunk.lstrip(_ASCII)  # ASCII is neutral.
        yield chunk[: len(chunk) - len(tail)].decode()
        if tail:
            remainder = PeekableChunks(tail, chunks)
            sample = remainder.peek(CHUNK_BYTES, until=sample_pattern)
            sample = lines[0] if (lines := sample_pattern.match(sample)) else sample
            encoding = _detect_encoding(sample, is_wide, charset)
            yield from codecs.iterdecode(remainder, encoding, errors="replace")


def _detect_encoding(sample: bytes, is_wide: bool, charset: str) -> str:
    """Valid UTF-8 overrides `charset`, since templates often declare an obsolete encoding."""
    if len(sample) == CHUNK_BYTES:  # Drop a partial character: a byte below "0" ends a character.
        sample = sample[: next((n for n in range(len(sample), 0, -4) if sample[n - 1] < 0x30), 0)]
    encodings = _WIDE_ENCODINGS if is_wide else _ENCODINGS
    # URLs have a high mess ratio in every encoding, so the threshold is disabled.
    matches = from_bytes(sample, cp_isolation=encodings, threshold=9, preemptive_behaviour=False)
    by_priority = sorted(matches, key=lambda match: encodings.index(match.encoding))
    best = min(by_priority, key=lambda match: (match.encoding != "utf_8", match), default=None)
    declared = (resolve_encoding(charset) if charset else None) or "utf_8"
    # One or two characters of a multi-byte encoding can coincidentally be valid UTF-8.
    is_certain = best and (declared == "cp1252" or len(sample) - len(str(best)) > 2)
    if "utf" in declared or (is_certain and best and "utf" in best.encoding):
        return best.encoding if best else "utf_8"
    return declared


def split_lines(name: str, texts: Iterable[str]) -> Iterator[Line]:
    line_count, partial_line = 0, ""
    for text in texts:
        lines = (partial_line + text).split("\n")
        check_length(name, line_count + 1, lines[0])  # The others are shorter than one chunk.
        partial_line = lines.pop()
        yield from enumerate(lines, line_count + 1)
        line_count += len(lines)
    if partial_line:
        yield line_count + 1, partial_line


def check_length(name: str, line_number: int, text: str, limit: int = MAX_LINE_CHARS) -> None:
    if len(text) > limit:
        advice = "put one URL or record on each line"
        raise UsageError(f"{name}, line {line_number}: longer than {limit:,} characters; {advice}")
