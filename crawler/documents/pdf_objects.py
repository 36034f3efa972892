"""The parts of a PDF that PDFium does not expose, read with pikepdf: catalog, XMP and streams."""

import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from itertools import islice
from typing import Any

import pikepdf
from pikepdf.models.metadata import decode_pdf_date

from crawler.documents.file_names import clean_metadata_title
from crawler.documents.model import Metadata

MAX_CONTENT_BYTES = 2 * 2**20  # A page with more content is reduced to its text operators.
MAX_TEXT_OPERATORS = 50_000
MAX_FORM_COUNT = 1000

_SAVED_STATES_WITHOUT_TEXT = re.compile(rb"q\s[^qQTD(]*+Q\s++(?:q\s[^qQTD(]*+Q\s++)*+")
_TEXT_OPERATOR = re.compile(rb"BT\b(?s:.*?)(?:\bET\b|\Z)|cm\b|Do\b|Tf\b|q\b|Q\b")
_MAX_OPERAND_BYTES = 120

# pikepdf logs each defect that it repairs, with tracebacks and without the file's URL.
logging.getLogger("pikepdf").setLevel(logging.CRITICAL)


def has_placeholder_pages(pdf: pikepdf.Pdf) -> bool:
    """A portfolio or a dynamic XFA form has pages only for viewers that cannot display it."""
    form = pdf.Root.get("/AcroForm")
    is_xfa = isinstance(form, pikepdf.Dictionary) and "/XFA" in form
    if form is not None and is_xfa and (pdf.Root.get("/NeedsRendering") or not form.get("/Fields")):
        return True
    return "/Collection" in pdf.Root


def read_metadata(pdf: pikepdf.Pdf) -> Metadata:
    """The information dictionary outranks XMP, unless its title is a default or a file name."""
    xmp: dict[str, Any] = {}
    with suppress(pikepdf.PikepdfError, ValueError, TypeError):
        packet = pdf.open_metadata()
        keys = "dc:title", "dc:description", "dc:language", "dc:publisher", "xmp:CreateDate"
        xmp = {key: packet.get(key) for key in keys}
    info = pdf.trailer.get("/Info")
    title, xmp_title = _get_string(info, "/Title"), _get_string(xmp, "dc:title")
    if not title or (clean_metadata_title(xmp_title) and clean_metadata_title(title) != title):
        title = xmp_title
    created_at = _get_string(xmp, "xmp:CreateDate")
    with suppress(ValueError):
        created_at = decode_pdf_date(_get_string(info, "/CreationDate")).isoformat()
    return Metadata(
        title,
        _get_string(info, "/Subject") or _get_string(xmp, "dc:description"),
        _get_string(pdf.Root, "/Lang") or _get_string(xmp, "dc:language"),
        created_at,
        _get_string(xmp, "dc:publisher"),
    )


def _get_string(mapping: Any, key: str) -> str:
    value = mapping.get(key) if isinstance(mapping, dict | pikepdf.Dictionary) else None
    if isinstance(value, list | set):  # An XMP array.
        value = min(filter(None, value), default=None)
    with suppress(UnicodeDecodeError):
        return str(value).strip() if isinstance(value, str | pikepdf.String) else ""
    return ""


def simplify_page(page: pikepdf.Page) -> bytes | None:
    """Returns a PDF of `page` without its vector graphics, or None if these are small.

    PDFium allocates about 300 bytes for each path, and a map can have millions of them.
    """
    if _estimate_content_bytes(page) <= MAX_CONTENT_BYTES:
        return None
    page.obj.Annots = []  # Links and widgets would pull other pages into the copy.
    with pikepdf.new() as pdf:
        pdf.pages.append(page)
        copy = pdf.pages[0]
        copy.contents_coalesce()  # A text object may span two streams.
        for stream in (copy.Contents, *islice(_find_forms(copy.obj, set()), MAX_FORM_COUNT)):
            operators = b"\n".join(_find_text_operators(stream.get_stream_buffer()))
            stream.write(operators[:MAX_CONTENT_BYTES])
        pdf.save(file := BytesIO(), compress_streams=False)
    return file.getvalue()


def _estimate_content_bytes(page: pikepdf.Page) -> float:
    """A form counts once for each `Do` operator, since PDFium parses it each time."""
    contents: Any = page.obj.get("/Contents", [])
    streams = [contents] if isinstance(contents, pikepdf.Stream) else list(contents)
    forms = list(islice(_find_forms(page.obj, set()), MAX_FORM_COUNT))
    sizes, call_count = [], 0
    for stream in streams + forms:
        sizes.append(len(content := stream.get_stream_buffer()))
        if sum(sizes) > MAX_CONTENT_BYTES:
            break
        call_count += bytes(content).count(b"Do")
    return sum(sizes) + call_count * sum(sizes[len(streams) :]) / max(len(forms), 1)


def _find_forms(parent: Any, visited: set[tuple[int, int]]) -> Iterator[Any]:
    """Yields the form XObjects, which are nested content streams, below `parent`."""
    for _, child in parent.get("/Resources", {}).get("/XObject", {}).items():
        is_form = isinstance(child, pikepdf.Stream) and child.get("/Subtype") == "/Form"
        if is_form and child.objgen not in visited:
            visited.add(child.objgen)
            yield child
            yield from _find_forms(child, visited)


def _find_text_operators(content: Any) -> Iterator[bytes]:
    """Yields text objects and the operators that position them, each with its operands."""
    content, end = _SAVED_STATES_WITHOUT_TEXT.sub(b"", content), 0
    for match in islice(_TEXT_OPERATOR.finditer(content), MAX_TEXT_OPERATORS):
        yield content[max(end, match.start() - _MAX_OPERAND_BYTES) : match.end()]
        end = match.end()
