"""Builders of small PDF, Word and PowerPoint files."""

import zlib
from io import BytesIO

import pytest

BODY = "The board met on the quay, and agreed to what is set out below. It meets again in May."

# No font is embedded. /Unicode maps each character code to itself, and code 1 to two letters.
_FONTS = (
    b"/Font <</Plain <</Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>"
    b" /Bold <</Subtype/Type1/BaseFont/Helvetica-Bold/Encoding/WinAnsiEncoding>>"
    b" /Chinese <</Type/Font/Subtype/Type0/BaseFont/STSong-Light/Encoding/UniGB-UCS2-H"
    b"/DescendantFonts[<</Type/Font/Subtype/CIDFontType0/BaseFont/STSong-Light/W[1 95 500]"
    b"/CIDSystemInfo<</Registry(Adobe)/Ordering(GB1)/Supplement 2>>/FontDescriptor"
    b"<</Type/FontDescriptor/FontName/STSong-Light/Flags 6/Ascent 880/Descent -120>>>>]>>"
    b" /Unicode <</Subtype/Type0/BaseFont/Any/Encoding/Identity-H/ToUnicode 5 0 R"
    b"/DescendantFonts[<</Subtype/CIDFontType2/BaseFont/Any/DW 500/FontDescriptor"
    b"<</Type/FontDescriptor/FontName/Any/Flags 4/Ascent 880/Descent -120>>>>]>>"
    b" /Unmapped <</Subtype/Type0/BaseFont/Own/Encoding/Identity-H"
    b"/DescendantFonts[<</Subtype/CIDFontType2/BaseFont/Own>>]>> >>"
)
_IDENTITY_RANGES = "".join(
    f"1 beginbfrange <{high:02x}{low:02x}> <{high:02x}ff> <{high:02x}{low:02x}> endbfrange\n"
    for high, low in ((0, 32), *((high, 0) for high in (*range(1, 7), 0x2E, 0x2F, 0xFE)))
)
_UNICODE_MAP = f"1 beginbfchar <0001> <06440627> endbfchar\n{_IDENTITY_RANGES}".encode()


def draw_text(text, size=11, y=100, x=72, font=None, matrix="1 0 0 1", spacing=0):
    """Returns the operators that draw `text` on an A4 page. `y` is measured from the top."""
    font = font or ("Plain" if text.isascii() else "Chinese")
    data = text.encode("cp1252" if font in ("Plain", "Bold") else "utf-16-be").hex()
    return f"BT /{font} {size} Tf {spacing} Tc {matrix} {x} {842 - y} Tm <{data}> Tj ET\n"


def _build_stream(content, keys=b""):
    """`content` is text to deflate, or bytes that are already deflated."""
    data = content if isinstance(content, bytes) else zlib.compress(content.encode())
    return b"<<%b/Length %d/Filter/FlateDecode>>\nstream\n%b\nendstream" % (keys, len(data), data)


def build_pdf(
    *pages,
    title=None,
    info_keys="",
    catalog_keys="",
    page_keys="",
    trailer_keys="",
    xmp=None,
    form="",
    padding=0,
):
    """Each page is a content stream, and may draw the stream `form` with `/Form Do`."""
    kids = " ".join(f"{7 + 2 * index} 0 R" for index in range(len(pages)))
    title_hex = ("\ufeff" + title).encode("utf-16-be").hex() if title else ""
    packet = (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/">'
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        '<rdf:Description rdf:about="" xmlns:dc="http://purl.org/dc/elements/1.1/"'
        f' xmlns:xmp="http://ns.adobe.com/xap/1.0/">{xmp}</rdf:Description></rdf:RDF></x:xmpmeta>'
    )
    objects = [
        f"<</Type/Catalog/Pages 2 0 R{'/Metadata 4 0 R' * bool(xmp)}{catalog_keys}>>".encode(),
        f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>".encode(),
        f"<</Title<{title_hex}>{info_keys}>>".encode(),
        _build_stream(packet, b"/Type/Metadata/Subtype/XML"),
        _build_stream(zlib.compress(_UNICODE_MAP)),
        _build_stream(form, b"/Subtype/Form/BBox[0 0 595 842]/Resources<<%b>>" % _FONTS),
    ]
    for page in pages:
        objects += [
            b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]%b/Contents %d 0 R"
            b"/Resources<<%b/XObject<</Form 6 0 R>>>>>>"
            % (page_keys.encode(), len(objects) + 2, _FONTS),
            _build_stream(page),
        ]
    data, table = b"%PDF-1.4\n%" + b"\0" * padding + b"\n", ""
    for number, content in enumerate(objects, 1):
        table += f"{len(data):010} 00000 n \n"
        data += b"%d 0 obj\n%b\nendobj\n" % (number, content)
    size = len(objects) + 1
    trailer = f"<</Size {size}/Root 1 0 R/Info 3 0 R{trailer_keys}>>"
    end = f"xref\n0 {size}\n0000000000 65535 f \n{table}trailer\n{trailer}\nstartxref\n{len(data)}"
    return data + end.encode() + b"\n%%EOF\n"


def build_titled_pdf(heading, **options):
    return build_pdf(draw_text(heading, 20) + draw_text(BODY, y=160), **options)


def build_scanned_pdf(**options):
    return build_pdf("72 72 451 698 re f", **options)


def build_encrypted_pdf():
    keys = f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{'1' * 64}>/U<{'2' * 64}>>>/ID[<01><01>]"
    return build_titled_pdf("Secret", trailer_keys=keys)


def build_word_document(*paragraphs, title=""):
    """Each paragraph is its text, and a font size or a style name."""
    docx = pytest.importorskip("docx")
    document = docx.Document()
    document.core_properties.title = title
    for text, style in paragraphs:
        paragraph = document.add_paragraph(text, style if isinstance(style, str) else None)
        if isinstance(style, int):
            paragraph.runs[0].font.size = docx.shared.Pt(style)
    return document


def build_presentation(*slides):
    """Each slide is its title and its subtitle."""
    presentation = pytest.importorskip("pptx").Presentation()
    for title, subtitle in slides:
        slide = presentation.slides.add_slide(presentation.slide_layouts[0])
        slide.shapes.title.text, slide.placeholders[1].text = title, subtitle
    return presentation


def serialize_office_file(document):
    document.save(file := BytesIO())
    return file.getvalue()
