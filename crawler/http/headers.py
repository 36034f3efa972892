"""Normalizes a response's header block that browsers accept and aiohttp's parser would refuse."""

import re

MAX_HEADER_BYTES = 64 * 1024  # Of one field. A longer block is parsed without normalization.
MAX_HEADER_COUNT = 512

_NAME = rb"[\w!#$%&'*+.^`|~-]+"
_BLOCK_END = re.compile(rb"\n\r?\n")
_STATUS_LINE = re.compile(rb"HTTP/(1\.0)?[\d.]*[ \t]+(\d{3})", re.I)
_INTERIM_STATUS = re.compile(rb"\S+\s+1\d\d")
_FIELD = re.compile(rb"\n(%b)[ \t]*:(.*(?:\n[ \t].*)*)" % _NAME)
_LINE_BREAKS = re.compile(rb"[\r\n\0]+[ \t]*")
_OTHER_FIELDS = rb"(?:(?!(?i:content-length|transfer-encoding):)%b:[^\n]*+\n)*+" % _NAME
_FRAMING_FIELD = rb"(?i:content-length: *\d+|transfer-encoding: *chunked)\r\n"
_WELL_FORMED_BLOCK = re.compile(
    rb"HTTP/1\.[01] \d[^\n]*+\n%b(?:%b%b)?\r\n" % (_OTHER_FIELDS, _FRAMING_FIELD, _OTHER_FIELDS)
)


def split_header_block(buffered: bytes, received: bytes) -> tuple[bytes | None, bytes]:
    """Return the final response's header block and the rest, or None and the bytes to buffer."""
    data, search_start = buffered + received, max(0, len(buffered) - 2)
    while b"HTTP/".startswith((data := data.lstrip())[:5].upper()):
        if not (end := _BLOCK_END.search(data, search_start, MAX_HEADER_BYTES)):
            if len(data) < MAX_HEADER_BYTES:
                return None, data
            break
        block, data, search_start = data[: end.end()], data[end.end() :], 0
        if not _INTERIM_STATUS.match(block):
            return normalize_headers(block), data
    return data, b""  # The parser reports the error.


def normalize_headers(block: bytes) -> bytes:
    """Keep only well-formed fields, of which at most one frames the body."""
    if _WELL_FORMED_BLOCK.fullmatch(block) and b"\0" not in block:
        return block
    if not (status := _STATUS_LINE.match(block)):
        return block
    lines = [b"HTTP/%b %b " % (status[1] or b"1.1", status[2])]
    lengths: set[bytes] = set()
    codings: list[bytes] = []
    for name, folded_value in _FIELD.findall(block):
        value = _LINE_BREAKS.sub(b" ", folded_value).strip()
        if name.lower() == b"content-length":
            lengths.update(filter(bytes.isdigit, value.replace(b",", b" ").split()))
        elif name.lower() == b"transfer-encoding":
            codings += value.lower().replace(b",", b" ").split()
        else:
            lines.append(b"%b: %b" % (name, value))
    # A transfer coding such as gzip is decoded as the outermost content coding.
    lines += [b"Content-Encoding: " + name for name in codings if b"chunked" not in name]
    if any(b"chunked" in name for name in codings):
        lines.append(b"Transfer-Encoding: chunked")
    else:  # The parser refuses lengths that disagree, as browsers do.
        lines += [b"Content-Length: " + length for length in sorted(lengths)]
    return b"\r\n".join(lines) + b"\r\n\r\n"
