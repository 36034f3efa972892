"""Media type detection from Content-Type and leading bytes, with each type's reader and limit."""

import re
from collections.abc import Sequence
from typing import NamedTuple

MAX_PAGE_BYTES = 5 * 2**20
MAX_DOCUMENT_BYTES = 20 * 2**20
SNIFF_BYTES = 1024


class MediaType(NamedTuple):
    type: str | None
    reader: str | None = None  # "html", "pdf" or "office".
    max_bytes: int = 0

    @property
    def is_page(self) -> bool:
        return self.reader == "html"

    @property
    def is_document(self) -> bool:
        """Unlike a page, a document must be complete to be parsed."""
        return self.reader not in (None, "html")

    def get_read_limit(self, length: int | None, *, documents: bool) -> int:
        """Return 0 if the body is not needed. `length` is the declared size."""
        if self.is_document and (not documents or (length or 0) > self.max_bytes):
            return 0
        return self.max_bytes


_OPEN_XML = "application/vnd.openxmlformats-officedocument."
HTML = MediaType("text/html", "html", MAX_PAGE_BYTES)
XHTML = MediaType("application/xhtml+xml", "html", MAX_PAGE_BYTES)
PDF = MediaType("application/pdf", "pdf", MAX_DOCUMENT_BYTES)
WORD = MediaType(_OPEN_XML + "wordprocessingml.document", "office", MAX_DOCUMENT_BYTES)
POWERPOINT = MediaType(_OPEN_XML + "presentationml.presentation", "office", MAX_DOCUMENT_BYTES)
ZIP = MediaType("application/zip", "office", MAX_DOCUMENT_BYTES)  # It may be either of those.
OLD_OFFICE = MediaType(
    "application/x-ole-storage"
)  # .doc, .ppt, .xls, and any encrypted Office file.

_BY_TYPE = {media.type: media for media in (HTML, XHTML, PDF, WORD, POWERPOINT, ZIP)}
_BY_TYPE["application/x-pdf"] = PDF
# Servers give these names to .docx and .pptx files too.
for _name in ("x-zip-compressed", "msword", "vnd.ms-word", "vnd.ms-powerpoint"):
    _BY_TYPE[f"application/{_name}"] = ZIP._replace(type=f"application/{_name}")
_UNSUPPORTED_TYPE = re.compile(
    r"(image|audio|video|font|model)/|text/(css|csv|javascript|calendar|event-stream)"
    r"|application/(vnd\.(?!wap)|.*(json|zip|javascript|wasm|rss|atom|tar|ogg))"
)
_MEDIA_TYPE = re.compile(r"\s*([\w.+-]{1,40}/[\w.+-]{1,100})", re.ASCII)
_TYPE_SEPARATOR = re.compile(r",(?=\s*[\w.+-]+/)")

_ZIP_SIGNATURE, OLE_SIGNATURE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_SIGNATURES = {
    b"%PDF-": PDF,
    _ZIP_SIGNATURE: MediaType(ZIP.type),
    OLE_SIGNATURE: OLD_OFFICE,
    b"%!PS": MediaType("application/postscript"),
    b"{\\rtf": MediaType("application/rtf"),
    b"\x89PNG": MediaType("image/png"),
    b"GIF8": MediaType("image/gif"),
    b"\xff\xd8\xff": MediaType("image/jpeg"),
}
# Scripts that send a file often print a byte order mark or a blank line first.
_SIGNATURE = re.compile(rb"(?:\xef\xbb\xbf|\s)*(%b)" % b"|".join(map(re.escape, _SIGNATURES)))
# The name of a ZIP file's first member, at offset 30.
_OFFICE_MEMBER = re.compile(rb"(?s).{30}(\[Content_Types]|_rels/|docProps/|customXml/|word/|ppt/)")

_UTF16_BOMS = (b"\xff\xfe", b"\xfe\xff")
# https://mimesniff.spec.whatwg.org/#binary-data-byte
_BINARY_BYTES = bytes([*range(0x09), 0x0B, *range(0x0E, 0x1B), *range(0x1C, 0x20)])
_HTML_TAG = re.compile(rb"<(!doctype\s+html|html|head|body|meta|script|h1|div|p)[\s>]", re.I)
_LEADING_TAG = re.compile(rb"(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?\s*<(title|!--)?", re.I)
_OTHER_XML = re.compile(rb"<(svg|rss|feed)[\s>]")


def select_content_type(values: Sequence[str]) -> str | None:
    """The last of repeated Content-Type values, as in browsers, but HTML and a charset first."""
    if len(values) == 1 and "," not in values[0]:
        return values[0]
    return max(
        reversed([part.strip() for value in values for part in _TYPE_SEPARATOR.split(value)]),
        key=lambda value: ("html" in value.lower(), "/" in value, "charset=" in value.lower()),
        default=None,
    )


def detect_media_type(content_type: str | None, first_bytes: bytes) -> MediaType:
    """Decompressed `first_bytes` override the type. If empty, an ambiguous type counts as HTML."""
    match = _MEDIA_TYPE.match(content_type or "")
    declared = match[1].lower() if match else None
    declared_type = _BY_TYPE.get(declared)
    prefix = first_bytes[:SNIFF_BYTES]
    if not prefix:
        return declared_type or (
            MediaType(declared) if _UNSUPPORTED_TYPE.match(declared or "") else HTML
        )
    if signature := _SIGNATURE.match(prefix):
        return _resolve_signature(signature[1], prefix[signature.start(1) :], declared_type)
    if prefix.startswith(_UTF16_BOMS) or prefix[:2] in (b"<\0", b"\0<"):
        prefix = prefix.replace(b"\0", b"")
    if declared_type is HTML or declared_type is XHTML or not declared:
        return MediaType(None) if _is_binary(prefix) else declared_type or HTML
    if _looks_like_html(prefix) and not (declared_type is PDF and b"%PDF-" in prefix):
        return HTML
    return declared_type if declared_type in (PDF, WORD, POWERPOINT) else MediaType(declared)


def _resolve_signature(
    signature: bytes, prefix: bytes, declared_type: MediaType | None
) -> MediaType:
    if signature in (_ZIP_SIGNATURE, OLE_SIGNATURE) and declared_type in (WORD, POWERPOINT):
        return declared_type
    if signature == OLE_SIGNATURE and declared_type and declared_type.reader == ZIP.reader:
        return MediaType(declared_type.type)
    return ZIP if _OFFICE_MEMBER.match(prefix) else _SIGNATURES[signature]


def _is_binary(prefix: bytes) -> bool:
    # Real pages have few control bytes; compressed data has about one in ten.
    binary_count = len(prefix) - len(prefix.translate(None, _BINARY_BYTES))
    return binary_count * 25 > len(prefix) and not _looks_like_html(prefix)


def _looks_like_html(prefix: bytes) -> bool:
    leading_tag = _LEADING_TAG.match(prefix)
    if not leading_tag:
        return not prefix.strip()
    tag = _HTML_TAG.search(prefix)
    if _OTHER_XML.search(prefix, 0, tag.start() if tag else len(prefix)):
        return False
    return bool(tag or leading_tag[2])
