"""Character encodings, writing directions, metadata and placeholder pages of PDF files."""

import pypdfium2
import pytest

from crawler.documents.text import is_garbled
from tests.document_files import BODY, build_pdf, build_scanned_pdf, build_titled_pdf, draw_text
from tests.documents.helpers import PROSE, extract_document

XMP_TITLE = "<dc:title><rdf:Alt><rdf:li>Mill race survey</rdf:li></rdf:Alt></dc:title>"


def shift_code_points(text, offset):
    return "".join(chr(ord(each) + offset) if each.isalpha() else each for each in text)


@pytest.mark.parametrize(
    ("visual", "logical"),
    [
        ("תואגה תוחול", "לוחות הגאות"),
        ("2024 תנשל תואגה תוחול", "לוחות הגאות לשנת 2024"),
        ("(הטויט) Open Tide תכרעמל ךירדמ", "מדריך למערכת Open Tide (טיוטה)"),
        ("The word םולש in speech", "The word שלום in speech"),
        ("رحبلا يف ةم\x01سلا", "السلامة في البحر"),
        ("\ufe94\ufee3\ufefc\ufeb4\ufedf\ufe8d", "السلامة"),
    ],
    ids=["Hebrew", "number", "brackets", "embedded", "ligature", "presentation forms"],
)
def test_right_to_left_text_is_in_logical_order(visual, logical):
    result = extract_document(build_pdf(draw_text(visual, 20, font="Unicode")), include_text=True)
    assert (result.title, result.text) == (logical, logical)


def test_accents_are_combined_with_their_letters():
    # Each glyph is 10 points wide. TeX raises the accent of a capital.
    accents = [("´", 0, 96), ("¸", 10, 100), ("`", 18, 100), ("¨", 23, 100)]
    page = draw_text("Etude francaise, tres naıve", 20, font="Unicode")
    for accent, index, y in accents:
        page += draw_text(accent, 20, y, 72 + 10 * (index + (index > 10)), font="Unicode")
    result = extract_document(build_pdf(page), include_text=True)
    assert result.title == result.text == "Étude française, très naïve"


def test_accent_beside_a_letter_is_kept():
    page = draw_text("Reed´s `tide` tables", 20, font="Unicode")
    assert extract_document(build_pdf(page)).title == "Reed´s `tide` tables"


def test_radicals_become_ideographs():
    page = draw_text("⻘⻰⼭⻔⻋⻢", 20, font="Unicode")
    assert extract_document(build_pdf(page)).title == "青龙山门车马"


@pytest.mark.parametrize("is_in_form", [False, True])
def test_single_glyphs_of_a_missing_font_are_read(is_in_form):
    glyphs = "".join(draw_text(each, 20, x=72 + 20 * i) for i, each in enumerate("停水通知"))
    data = build_pdf("/Form Do", form=glyphs) if is_in_form else build_pdf(glyphs)
    assert extract_document(data).title == "停水通知"


@pytest.mark.parametrize("offset", [-29, 1, 3])
@pytest.mark.parametrize("is_body_garbled", [False, True])
def test_metadata_replaces_title_from_wrong_font_map(offset, is_body_garbled):
    title = "Repairing harbour walls"
    page = draw_text(shift_code_points(title, offset), 20)
    page += draw_text(shift_code_points(BODY, offset * is_body_garbled), y=160)
    assert extract_document(build_pdf(page, title=title)).title == title


def test_metadata_replaces_pronounceable_cipher():
    title = "Repairing harbour walls"
    cipher = title.translate(str.maketrans("aeiourlnph", "eiouanrlhp"))
    assert extract_document(build_titled_pdf(cipher, title=title)).title == title
    assert extract_document(build_titled_pdf(title.upper(), title=title)).title == title.upper()


def test_garbled_page_without_metadata_has_no_title():
    page = draw_text(shift_code_points("Tide tables", 3), 20)
    page += "".join(draw_text(shift_code_points(BODY, 3), y=y) for y in (160, 174))
    assert extract_document(build_pdf(page)).error == "no_title"


@pytest.mark.parametrize(
    "text",
    [
        "Zpráva o čtvrtletním vývoji trhu v Brně",
        "Szczegółowy przegląd przepisów w Bydgoszczy",
        "Hướng dẫn sử dụng hệ thống cấp nước đô thị",
        "HTTP, TLS and DNS",
        "關於辦理臺灣鐵路局員工獎懲之規定",
        "潮汐表の読み方と港湾の安全管理",
        "Таблицы приливов для порта (PDF, HTML)",
    ],
)
def test_real_text_is_not_garbled(text):
    assert not is_garbled(text)


@pytest.mark.parametrize(
    "text",
    [
        shift_code_points("居民小区长期停车管理办法实施细则", 7),
        "Ðóêîâîäñòâî ïî ñîçäàíèþ",
        "ԱกᄀཀაሀԲขᄁཁბሁकঅ",
    ],
)
def test_wrongly_mapped_text_is_garbled(text):
    assert is_garbled(text)


@pytest.mark.parametrize(
    ("info_title", "expected"),
    [(None, "Mill race survey"), ("scan0001.pdf", "Mill race survey"), ("Weir plan", "Weir plan")],
)
def test_scan_takes_title_from_metadata(info_title, expected):
    result = extract_document(build_scanned_pdf(title=info_title, xmp=XMP_TITLE))
    assert (result.title, result.title_source) == (expected, "metadata")


def test_malformed_metadata_is_ignored(caplog):
    keys = {"info_keys": "/Subject 7/CreationDate(soon)", "catalog_keys": "/Lang[1]/AcroForm 3"}
    result = extract_document(build_titled_pdf("Tide tables", xmp="<unknown:title>&", **keys))
    assert (result.title, result.description, result.published_at) == ("Tide tables", None, None)
    assert not caplog.records


@pytest.mark.parametrize("title", [None, "Mooring application"])
@pytest.mark.parametrize(
    "catalog_keys",
    ["/Collection<<>>", "/AcroForm<</Fields[<<>>]/XFA 4 0 R>>/NeedsRendering true"],
    ids=["portfolio", "dynamic XFA"],
)
def test_placeholder_page_is_ignored(catalog_keys, title):
    data = build_titled_pdf("Bitte warten", title=title, catalog_keys=catalog_keys)
    assert extract_document(data).title == title


def test_static_xfa_form_is_read():
    data = build_titled_pdf("Mooring fees", catalog_keys="/AcroForm<</Fields[<<>>]/XFA 4 0 R>>")
    assert extract_document(data).title == "Mooring fees"


@pytest.mark.parametrize("stroke", ["1 1 m 9 9 l S\n", "q 1 0 0 1 5 5 cm 1 1 m 9 9 l S Q\n"])
@pytest.mark.parametrize("is_in_form", [False, True])
def test_large_drawing_is_not_loaded(monkeypatch, stroke, is_in_form):

    object_counts = []
    get_text_page = pypdfium2.PdfPage.get_textpage

    def count_objects(page):
        object_counts.append(sum(1 for _ in page.get_objects()))
        return get_text_page(page)

    monkeypatch.setattr(pypdfium2.PdfPage, "get_textpage", count_objects)
    scaled_title = f"q 2 0 0 2 0 -842 cm {draw_text('Harbour chart', 10, 50, 36)}Q\n"
    content = stroke * 200_000 + scaled_title + draw_text("Sheet one", 14, 300) + PROSE
    data = build_pdf("/Form Do", form=content) if is_in_form else build_pdf(content)
    assert extract_document(data, include_text=True).title == "Harbour chart"
    assert 0 < max(object_counts) < 100
