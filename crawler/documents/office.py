"""The Word and PowerPoint reader."""

from collections.abc import Iterator
from io import BytesIO
from itertools import islice
from typing import Any
from zipfile import ZipFile

lazy import docx
lazy import pptx
lazy from docx.text.paragraph import Paragraph
lazy from docx.text.run import Run

from crawler.content.media_types import OLE_SIGNATURE, POWERPOINT, WORD, MediaType
from crawler.documents.model import (
    Document,
    DocumentError,
    Metadata,
    Page,
    TextLine,
    select_title_pages,
)
from crawler.documents.text import CJK, join_text, normalize_line

MAX_UNPACKED_BYTES = 100 * 2**20
MAX_MEMBERS = 10_000
MAX_PAGE_PARAGRAPHS = 60
MAX_TEXT_PARAGRAPHS = 20_000

_A4_WIDTH, _A4_HEIGHT, _MARGIN = 595.0, 842.0, 72.0
_LEADING = 1.3
_EMU_PER_POINT = 12_700
_MAX_STYLE_DEPTH = 10  # Style inheritance can be cyclic.
_WORD_PARAGRAPH = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}p"
# Excludes hidden and moved text, unfilled content controls, and a text box's legacy duplicate.
_VISIBLE_RUNS = (
    ".//w:r[not(w:rPr/w:vanish[not(@w:val = '0' or @w:val = 'false')] or ancestor::w:moveFrom"
    " or ancestor::w:sdt[1]/w:sdtPr/w:showingPlcHdr[not(@w:val = '0' or @w:val = 'false')]"
    " or w:rPr/w:rStyle[@w:val = 'PlaceholderText'] or ancestor::*[local-name() = 'Fallback'])]"
)


def read_office(data: bytes, max_text_length: int) -> Document:
    if data.startswith(OLE_SIGNATURE):
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise DocumentError("the Office file is encrypted, and needs a password", "encrypted")
        raise DocumentError("not a web page: Office files in the old binary formats are not read")
    try:
        media = _detect_format(ZipFile(file := BytesIO(data)))
        package, pages, paragraphs = _open_word(file) if media is WORD else _open_slides(file)
        text = join_text(map(normalize_line, paragraphs), max_text_length)
        return Document(media.type, _read_metadata(package), select_title_pages(pages), text)
    except ImportError:
        advice = 'in the clone, run pip install ".[office]"'
        detail = f"Word and PowerPoint files need the extra office: {advice}"
        raise DocumentError(detail, media_type=media.type) from None
    except DocumentError, MemoryError:
        raise
    except Exception:  # zipfile, lxml, python-docx and python-pptx document no exception types.
        raise DocumentError("the Office file is damaged", "damaged") from None


def _detect_format(archive: ZipFile) -> MediaType:
    members = archive.infolist()
    # zipfile decompresses no more of a member than its declared size.
    if len(members) > MAX_MEMBERS or sum(m.file_size for m in members) > MAX_UNPACKED_BYTES:
        limits = f"{MAX_UNPACKED_BYTES // 2**20} MiB or {MAX_MEMBERS:,} parts"
        raise DocumentError(
            f"the Office file is too large: it unpacks to over {limits}", "too_large"
        )
    content_types = archive.read("[Content_Types].xml").decode(errors="replace")
    for media in (WORD, POWERPOINT):
        if f"{media.type}.main+xml" in content_types:
            return media
    raise DocumentError("not a web page: of Office files, only .docx and .pptx are read")


def _read_metadata(package: Any) -> Metadata:
    # Both libraries create default properties for a file that has none.
    if not any(link.reltype.endswith("/core-properties") for link in package.iter_rels()):
        return Metadata()
    properties = package.core_properties
    created_at = f"{properties.created:%Y-%m-%dT%H:%M:%SZ}" if properties.created else ""
    comments = "" if properties.comments.startswith("generated ") else properties.comments
    return Metadata(
        properties.title, comments or properties.subject, properties.language, created_at
    )


def _open_word(file: BytesIO) -> tuple[Any, Iterator[Page], Iterator[str]]:
    """Returns the package, and lazy iterators over its pages and its paragraphs' text."""
    document = docx.Document(file)
    # Not `document.paragraphs`, which omits tables and text boxes.
    elements = list(islice(document.element.body.iter(_WORD_PARAGRAPH), MAX_TEXT_PARAGRAPHS))
    paragraphs = ("".join(run.text for run in _find_runs(element)) for element in elements)
    return document.part.package, _paginate(document, elements), paragraphs


def _find_runs(element: Any) -> list[Any]:
    """Includes the runs in links, fields and insertions, but not those in nested text boxes."""
    runs = element.xpath(_VISIBLE_RUNS)
    return [run for run in runs if next(run.iterancestors(element.tag)) is element and run.text]


def _paginate(document: Any, elements: list[Any]) -> Iterator[Page]:
    default_sizes = document.styles.element.xpath("w:docDefaults//w:sz/@w:val")
    default_size = float(default_sizes[0]) / 2 if default_sizes else 10.0
    page, baseline, has_page_break = Page(0, [], _A4_WIDTH, _A4_HEIGHT), _MARGIN, False
    for element in elements[: 2 * MAX_PAGE_PARAGRAPHS]:
        has_page_break |= bool(element.xpath("w:r/w:lastRenderedPageBreak"))
        if page.lines and (has_page_break or len(page.lines) >= MAX_PAGE_PARAGRAPHS):
            yield page
            page, baseline = page._replace(number=page.number + 1, lines=[]), _MARGIN
        lines = list(_read_paragraph(Paragraph(element, document), default_size))
        for line in lines:
            baseline += _LEADING * line.font_size
            page.lines.append(line._replace(baseline=baseline))
        if not lines:
            baseline += 2 * _LEADING * default_size
        has_page_break = bool(element.xpath("w:r/w:br[@w:type = 'page']"))
    yield page


def _read_paragraph(paragraph: Any, default_size: float) -> Iterator[TextLine]:
    runs = [Run(run, paragraph) for run in _find_runs(paragraph.paragraph_format.element)]
    if not runs:
        return
    longest = max(runs, key=lambda run: len(run.text.strip()))
    styles = list(_get_style_chain(paragraph.style))
    fonts = [longest.font, *(style.font for style in (*_get_style_chain(longest.style), *styles))]
    font_size = next((font.size.pt for font in fonts if font.size), default_size)
    is_bold = next((font.bold for font in fonts if font.bold is not None), False)
    formats = [paragraph.paragraph_format, *(style.paragraph_format for style in styles)]
    alignments = (value for each in formats for value in each.element.xpath("w:pPr/w:jc/@w:val"))
    is_centered = next(alignments, None) == "center"
    is_title = any(style.name == "Title" for style in styles)
    for text in filter(None, map(normalize_line, "".join(run.text for run in runs).splitlines())):
        # The file stores no positions, so the width is an estimate.
        width = min(font_size * (len(text) + len(CJK.findall(text))) / 2, _A4_WIDTH - 2 * _MARGIN)
        left = (_A4_WIDTH - width) / 2 if is_centered else _MARGIN
        yield TextLine(text, font_size, is_bold, left, left + width, 0, is_title)


def _get_style_chain(style: Any) -> Iterator[Any]:
    for _ in range(_MAX_STYLE_DEPTH):
        if style is not None:
            yield style
            style = style.base_style


def _open_slides(file: BytesIO) -> tuple[Any, Iterator[Page], Iterator[str]]:
    """Returns the package, and lazy iterators over its slides and their paragraphs' text."""
    deck = pptx.Presentation(file)
    width, height = _to_points(deck.slide_width) or 720, _to_points(deck.slide_height) or 540

    def read_slides() -> Iterator[Page]:
        visible = (
            slide for slide in deck.slides if slide.element.get("show") not in ("0", "false")
        )
        for number, slide in enumerate(visible):
            lines = [line for shape in slide.shapes for line in _read_shape(shape, width)]
            yield Page(number, sorted(lines, key=lambda line: line.baseline), width, height)

    paragraphs = (line.text for page in read_slides() for line in page.lines)
    return deck.part.package, read_slides(), paragraphs


def _read_shape(shape: Any, slide_width: float) -> Iterator[TextLine]:
    role = shape.placeholder_format.type.name if shape.is_placeholder else None
    is_hidden = shape.element.xpath("*/p:cNvPr[@hidden = '1' or @hidden = 'true']")
    if is_hidden or role in ("DATE", "FOOTER", "SLIDE_NUMBER"):
        return
    for member in getattr(shape, "shapes", ()):  # Of a group.
        yield from _read_shape(member, slide_width)
    if shape.has_text_frame:
        frames = [shape.text_frame]
    elif getattr(shape, "has_table", False):
        frames = [cell.text_frame for cell in shape.table.iter_cells()]
    else:
        return
    is_title = role in ("TITLE", "CENTER_TITLE", "VERTICAL_TITLE")
    left, baseline = _to_points(shape.left), _to_points(shape.top)
    right = left + (_to_points(shape.width) or slide_width)
    paragraphs = (paragraph for frame in frames for paragraph in frame.paragraphs)
    for paragraph in islice(paragraphs, MAX_TEXT_PARAGRAPHS):
        font = max(paragraph.runs or [paragraph], key=lambda run: len(run.text)).font
        # Text without a size inherits the slide master's, which is usually one of these.
        font_size = font.size.pt if font.size else 44.0 if is_title else 18.0
        for text in map(normalize_line, paragraph.text.splitlines() or [""]):
            baseline += _LEADING * font_size
            if text:
                yield TextLine(text, font_size, bool(font.bold), left, right, baseline, is_title)


def _to_points(emu: int | None) -> float:
    return (emu or 0) / _EMU_PER_POINT
