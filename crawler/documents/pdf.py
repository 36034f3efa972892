"""The PDF reader. PDFium supplies each page's glyphs, and `pdf_layout` arranges them in lines."""

import math
import re
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from ctypes import addressof, c_double, c_float, create_string_buffer
from io import BytesIO
from threading import Lock
from time import process_time
from typing import Any

import pikepdf
import pypdfium2 as pdfium  # type: ignore[import-untyped]
from pypdfium2 import raw

from crawler.content.media_types import PDF
from crawler.documents.model import (
    Document,
    DocumentError,
    Metadata,
    Page,
    select_title_pages,
)
from crawler.documents.pdf_layout import RIGHT_TO_LEFT, Span, build_page, rotate_point
from crawler.documents.pdf_objects import has_placeholder_pages, read_metadata, simplify_page
from crawler.documents.text import is_garbled, join_text, normalize_line

MAX_PAGE_CHARACTERS = 10_000
MAX_TEXT_PAGES = 200
MAX_TEXT_CPU_SECONDS = 3  # Reading `text` must not cost the record its title by a worker timeout.

_BOLD_FONT = re.compile(rb"bold|black|heavy|demi|medi\b|bx\d|hei", re.IGNORECASE)
_DETACHED_ACCENT = re.compile("[´ˆ˜¯˘˙¨˚˝ˇ¸˛]")
_SEPARATE_GLYPH = re.compile(f" |{_DETACHED_ACCENT.pattern}")
_LAM_LIGATURE = re.compile("ل[آأإا]|ا?لله")
# Ligatures and accents in TeX's OT1 and T1 font encodings.
_TEXT_BY_TEX_CODE = {
    **dict(zip("\x0b\x0c\x0d\x0e\x0f\x1b\x1c\x1d\x1e\x1f", 2 * "ﬀﬁﬂﬃﬄ", strict=True)),
    **dict(zip("\x12\x13\x14\x18\x7f", "`´ˇ¸¨", strict=True)),
}
_LINE_END_HYPHEN = "\x02"  # In FPDFText_GetUnicode. In a text range it is U+FFFE.
_PIKEPDF_ERRORS = (
    pikepdf.PikepdfError,
    RuntimeError,
    ValueError,
    LookupError,
    AttributeError,
    TypeError,
)
_pdfium_lock = Lock()  # PDFium is not thread-safe.

# Only PDFium's built-in fonts substitute for missing ones, so results are equal on every machine.
raw.FPDF_SetSystemFontInfo(None)


def read_pdf(data: bytes, max_text_length: int) -> Document:
    try:
        with _pdfium_lock, ExitStack() as stack:
            document = stack.enter_context(closing(pdfium.PdfDocument(data)))
            objects, metadata = None, Metadata()
            with suppress(UnicodeDecodeError):
                metadata = Metadata(document.get_metadata_value("Title"))
            with suppress(*_PIKEPDF_ERRORS):  # PDFium opens some files that qpdf cannot repair.
                objects = stack.enter_context(pikepdf.open(BytesIO(data)))
                metadata = read_metadata(objects)
                if has_placeholder_pages(objects):
                    return Document(PDF.type, metadata, [])
            pages = select_title_pages(_read_pages(document, objects))
            text = join_text(_read_page_texts(document, objects), max_text_length)
            return Document(PDF.type, metadata, pages, text)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise DocumentError("the PDF is encrypted, and needs a password", "encrypted") from None
        raise DocumentError("the PDF is damaged", "damaged") from None


def _read_pages(document: Any, objects: pikepdf.Pdf | None) -> Iterator[Page]:
    for number in range(len(document)):
        with _open_text_page(document, objects, number) as text_page:
            page = _analyze_layout(text_page, number)
        yield page


def _read_page_texts(document: Any, objects: pikepdf.Pdf | None) -> Iterator[str]:
    """PDFium's own text is fast and keeps columns apart, but mishandles accents and bidi text."""
    deadline = process_time() + MAX_TEXT_CPU_SECONDS
    for number in range(min(len(document), MAX_TEXT_PAGES)):
        with _open_text_page(document, objects, number) as text_page:
            text = text_page.get_text_range() if text_page else ""
            if RIGHT_TO_LEFT.search(text) or _DETACHED_ACCENT.search(text):
                text = _analyze_layout(text_page, number).text
        if not is_garbled(text):
            yield from map(normalize_line, text.splitlines())
        if process_time() > deadline:
            return


@contextmanager
def _open_text_page(document: Any, objects: pikepdf.Pdf | None, number: int) -> Iterator[Any]:
    """Yields None if this page alone is damaged."""
    with ExitStack() as stack:
        with suppress(*_PIKEPDF_ERRORS):
            if objects is not None and (simplified := simplify_page(objects.pages[number])):
                document, number = stack.enter_context(closing(pdfium.PdfDocument(simplified))), 0
        text_page = None
        with suppress(pdfium.PdfiumError):
            page = stack.enter_context(closing(document[number]))
            _widen_empty_text_objects(page.raw, raw.FPDFPage_CountObjects, raw.FPDFPage_GetObject)
            text_page = page.get_textpage()
        yield text_page


def _widen_empty_text_objects(parent: Any, count_objects: Any, get_object: Any) -> None:
    """PDFium skips text of zero width, such as one CJK character whose font is not embedded.

    A stroke gives it a width, and the identity transform makes PDFium recompute its bounds.
    """
    left, bottom, right, top = c_float(), c_float(), c_float(), c_float()
    for index in range(count_objects(parent)):
        child = get_object(parent, index)
        object_type = raw.FPDFPageObj_GetType(child)
        if object_type == raw.FPDF_PAGEOBJ_FORM:
            _widen_empty_text_objects(
                child, raw.FPDFFormObj_CountObjects, raw.FPDFFormObj_GetObject
            )
        elif object_type == raw.FPDF_PAGEOBJ_TEXT:
            raw.FPDFPageObj_GetBounds(child, left, bottom, right, top)
            if right.value - left.value < 0.01:
                raw.FPDFTextObj_SetTextRenderMode(child, raw.FPDF_TEXTRENDERMODE_STROKE)
                raw.FPDFPageObj_SetStrokeWidth(child, 1)
                raw.FPDFPageObj_Transform(child, 1, 0, 0, 1, 0, 0)


def _analyze_layout(text_page: Any, number: int) -> Page:
    if text_page is None:
        return Page(number, [], 1, 1)
    page, glyphs = text_page.page, _read_glyphs(text_page)
    return build_page(number, glyphs, page.get_bbox(), page.get_rotation() // 90)


def _read_glyphs(text_page: Any) -> list[Span]:
    handle, box, x, y = text_page.raw, raw.FS_RECTF(), c_double(), c_double()
    glyphs: list[Span] = []
    styles: dict[int, tuple[float, bool, int, bool] | None] = {}  # By text object address.
    right_to_left_ligatures: dict[int, Span] = {}
    previous_origin, follows_space = None, False
    for index in range(min(text_page.count_chars(), MAX_PAGE_CHARACTERS)):
        text = chr(min(raw.FPDFText_GetUnicode(handle, index), 0x10FFFF))
        text_object = raw.FPDFText_GetTextObject(handle, index)
        if not text_object or (text.isspace() and raw.FPDFText_IsGenerated(handle, index)):
            follows_space = True
            continue
        if (address := addressof(text_object.contents)) not in styles:
            styles[address] = _read_style(handle, index, text_object)
        if not (style := styles[address]):
            continue
        font_size, is_bold, quarter_turns, has_font_name = style
        # Without a Unicode map, only TeX's unnamed bitmap fonts use letters as character codes.
        if has_font_name and raw.FPDFText_HasUnicodeMapError(handle, index):
            continue
        text = text if has_font_name else _TEXT_BY_TEX_CODE.get(text, text)
        text = " " if text.isspace() else "-" if text == _LINE_END_HYPHEN else text
        raw.FPDFText_GetLooseCharBox(handle, index, box)
        raw.FPDFText_GetCharOrigin(handle, index, x, y)
        edges = box.left, box.bottom, -box.right, -box.top  # The left one, by `quarter_turns`.
        left, baseline = rotate_point(x.value, y.value, quarter_turns)
        right, origin = -edges[quarter_turns - 2], (address, x.value, y.value)
        if origin != previous_origin or _SEPARATE_GLYPH.search(glyphs[-1].text + text):
            glyphs.append(
                Span(text, font_size, is_bold, left, right, baseline, quarter_turns, follows_space)
            )
        else:  # A ligature. Its characters share a box, unless they come from ActualText.
            glyph, is_right_to_left = glyphs[-1], RIGHT_TO_LEFT.match(text)
            if is_right_to_left and right == glyph.right:
                right_to_left_ligatures[len(glyphs)] = glyph
            is_before = is_right_to_left and right > glyph.right
            glyph.text = text + glyph.text if is_before else glyph.text + text
            glyph.left, glyph.right = min(glyph.left, edges[quarter_turns]), max(glyph.right, right)
        previous_origin, follows_space = origin, text == " "
    _restore_ligature_order(list(right_to_left_ligatures.values()))
    for glyph in glyphs:  # PDFium returns a supplementary character as a surrogate pair.
        if not glyph.text.isprintable():
            glyph.text = glyph.text.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")
    return glyphs


def _restore_ligature_order(ligatures: list[Span]) -> None:
    """PDFium reverses those that a font maps to several letters, but not presentation forms.

    Its API does not say which it met, so the ligatures that exist in one order only decide.
    """
    is_page_reversed = not any(_LAM_LIGATURE.fullmatch(glyph.text) for glyph in ligatures)
    for glyph in ligatures:
        if is_page_reversed or _LAM_LIGATURE.fullmatch(glyph.text[::-1]):
            glyph.text = glyph.text[::-1]


def _read_style(handle: Any, index: int, text_object: Any) -> tuple[float, bool, int, bool] | None:
    """Returns (font_size, is_bold, quarter_turns, has_font_name), or None for diagonal text."""
    matrix, font_name = raw.FS_MATRIX(), create_string_buffer(128)
    raw.FPDFText_GetMatrix(handle, index, matrix)
    scale = raw.FPDFText_GetFontSize(handle, index)
    angle = math.atan2(matrix.b * scale, matrix.a * scale) / (math.pi / 2)
    font_size = abs(scale) * math.hypot(matrix.c, matrix.d)
    if not 0 < font_size < math.inf or not abs(angle - round(angle, 0)) < 0.1:
        return None
    raw.FPDFText_GetFontInfo(handle, index, font_name, len(font_name), None)
    # Word synthesises bold with an outline for fonts without a bold face, such as Chinese ones.
    is_outlined = (
        raw.FPDFTextObj_GetTextRenderMode(text_object) == raw.FPDF_TEXTRENDERMODE_FILL_STROKE
    )
    is_bold = is_outlined or bool(_BOLD_FONT.search(font_name.value))
    return font_size, is_bold, round(angle) % 4, bool(font_name.value)
