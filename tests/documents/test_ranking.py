"""Which text of a document becomes its title."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from crawler.documents.model import Page, TextLine
from crawler.documents.ranking import rank_candidates
from tests.document_files import (
    BODY,
    build_pdf,
    build_titled_pdf,
    draw_text,
)
from tests.documents.helpers import PROSE, extract_document

PAGES = {
    "wrapped": (
        draw_text("Why there are two", 20)
        + draw_text("tides a day", 20, 124)
        + draw_text("Ann Reed", 12, 150),
        "Why there are two tides a day",
    ),
    "drawn out of order": (
        draw_text("tides a day", 20, 124) + draw_text("Why there are two", 20),
        "Why there are two tides a day",
    ),
    "hyphenated": (
        draw_text("Tidal measure-", 20) + draw_text("ments at sea", 20, 124),
        "Tidal measurements at sea",
    ),
    "open phrase": (
        draw_text("A short history of", 20) + draw_text("the harbour", 15, 124),
        "A short history of the harbour",
    ),
    "smaller line names the kind": (
        draw_text("Widget 3000", 24) + draw_text("Owner's Manual", 20, 128),
        "Widget 3000 Owner's Manual",
    ),
    "stamp in the margin": (
        draw_text("Preprint, not reviewed", 30, 400, 40, matrix="0 1 -1 0")
        + draw_text("Tide tables", 16),
        "Tide tables",
    ),
    "watermark": (
        draw_text("DRAFT COPY", 70, 300, matrix=".7 .7 -.7 .7") + draw_text("Tide tables", 16),
        "Tide tables",
    ),
    "off the page": (
        draw_text("Old layout", 30, -50) + draw_text("Tide tables", 16),
        "Tide tables",
    ),
    "shadow": (draw_text("Tide tables", 30) + draw_text("Tide tables", 30, 103, 75), "Tide tables"),
    "letter-spaced": (draw_text("TIDE TABLES", 16, spacing=7), "TIDE TABLES"),
    "footnote mark": (draw_text("Tide tables", 20) + draw_text("1", 10, 96, 172), "Tide tables"),
    "in the body's size": (
        draw_text("Board papers", y=80) + draw_text("Winter opening hours", y=140, font="Bold"),
        "Winter opening hours",
    ),
    "date below": (
        draw_text("Board Meeting", 16) + draw_text("4 March 2024", 16, 120),
        "Board Meeting",
    ),
    "byline": (draw_text("Tide tables", 16) + draw_text("by Ann Reed", 16, 120), "Tide tables"),
    "large footer": (
        draw_text("Tide tables", 16) + draw_text("Reed Press", 20, 800),
        "Tide tables",
    ),
    "large section": (
        draw_text("Tide tables", 14) + draw_text("1 Introduction", 18, 200),
        "Tide tables",
    ),
    "letterhead": (
        draw_text("City of Reedmouth", 26) + draw_text("Changes to parking fees", 14, 200),
        "Changes to parking fees",
    ),
    "official notice": (
        draw_text("青芦市人民政府文件", 48)
        + draw_text("青政发〔2024〕12号", 16, 170)
        + draw_text("青芦市人民政府关于印发", 22, 240)
        + draw_text("供水应急预案的通知", 22, 272),
        "青芦市人民政府关于印发供水应急预案的通知",
    ),
    "tender": (
        draw_text("城东水厂扩建招标文件", 26) + draw_text("第一册 商务", 16, 300),
        "城东水厂扩建招标文件",
    ),
    "translation below": (
        draw_text("候鸟迁徙研究", 20) + draw_text("A Study of Bird Migration", 20, 130),
        "候鸟迁徙研究",
    ),
    "spaced characters": (draw_text("通知", 26, spacing=52), "通 知"),
}


@pytest.mark.parametrize(("page", "title"), PAGES.values(), ids=PAGES)
def test_title_is_selected_from_layout(page, title):
    assert extract_document(build_pdf(page + PROSE)).title == title


def test_rotated_page():
    page = draw_text("Tide tables", 20, 700, 100, matrix="0 1 -1 0")
    page += draw_text(BODY, 11, 700, 160, matrix="0 1 -1 0")
    assert extract_document(build_pdf(page, page_keys="/Rotate 90")).title == "Tide tables"


def test_vertical_writing():
    columns = [("社会救助金申请办法", 18, 500), ("本办法自公布之日起施行。", 12, 440)]
    page = "".join(
        draw_text(character, size, 100 + size * index, x)
        for text, size, x in columns
        for index, character in enumerate(text)
    )
    assert extract_document(build_pdf(page)).title == "社会救助金申请办法"


def test_page_text_outranks_metadata_title():
    result = extract_document(build_titled_pdf("Tide tables", title="Microsoft Word - Minutes.doc"))
    assert (result.raw_title, result.title) == ("Microsoft Word - Minutes.doc", "Tide tables")
    assert (result.title_source, result.removed) == ("heading", [result.raw_title])


def test_metadata_and_file_name_break_ties():
    page = draw_text("Harbour Trust News", 16) + draw_text("Dredging the channel", 16, 200) + PROSE
    unnamed = extract_document(build_pdf(page))
    assert unnamed.title == "Harbour Trust News"
    assert unnamed.confidence < 0.7 < extract_document(build_titled_pdf("Tide tables")).confidence
    assert (
        extract_document(build_pdf(page, title="Dredging the channel")).title
        == "Dredging the channel"
    )
    named = extract_document(build_pdf(page), url="https://a.example/dredging-the-channel.pdf?v=2")
    assert named.title == "Dredging the channel"


def test_later_page_has_lower_confidence():
    pages = draw_text("1", y=800), draw_text("Our year in brief", 20) + PROSE
    assert extract_document(build_pdf(*pages)).title == "Our year in brief"
    assert extract_document(build_pdf(*pages)).confidence < 0.7
    result = extract_document(build_pdf(pages[0], PROSE, title="Harbour Yearbook"))
    assert (result.title, result.title_source) == ("Harbour Yearbook", "metadata")


ARTICLE = "Silt transport in a tidal harbour basin"
ARTICLE_PAGE = draw_text(ARTICLE, 16) + PROSE
COVERS = {
    "unknown banner": draw_text("Quayside Research Online", 26) + draw_text(ARTICLE, 12, 200),
    "title in a citation": draw_text("Quayside Research Online", 26)
    + draw_text(f"Reed, A. (2024) {ARTICLE}. Coastal Notes 4.", 10, 200),
    "no title": draw_text("Quayside Library", 26) + draw_text("Document delivery", 12, 200),
}


@pytest.mark.parametrize("cover", COVERS.values(), ids=COVERS)
def test_cover_sheet_is_skipped(cover):
    assert extract_document(build_pdf(cover, ARTICLE_PAGE)).title == ARTICLE


@pytest.mark.parametrize("banner", ["Accepted Manuscript", "ARTICLE IN PRESS", "[Document title]"])
def test_banner_is_not_a_title(banner):
    page = draw_text(banner, 26) + draw_text(ARTICLE, 14, 200) + PROSE
    assert extract_document(build_pdf(page)).title == ARTICLE


@pytest.mark.parametrize(
    "first_page_text",
    ["", draw_text("Contents", 12, 180) + draw_text(ARTICLE, 11, 200)],
    ids=["title page", "table of contents"],
)
def test_heading_of_second_page_does_not_replace_title(first_page_text):
    first_page = draw_text("Harbour studies", 20) + first_page_text
    assert extract_document(build_pdf(first_page, ARTICLE_PAGE)).title == "Harbour studies"


_LENGTH = st.floats(0, 900)
_LINES = st.builds(
    TextLine, st.text(max_size=20), st.floats(0, 99), st.booleans(), _LENGTH, _LENGTH, _LENGTH
)


@example([TextLine("Tide tables", 0, False, 0, 9, 9)], "")
@given(st.lists(_LINES, max_size=8), st.text(max_size=20))
def test_probabilities_are_sorted_and_sum_below_one(lines, metadata):
    candidates = rank_candidates([Page(0, lines, 595, 842)], metadata, "")
    probabilities = [candidate.probability for candidate in candidates]
    assert probabilities == sorted(probabilities, reverse=True)
    assert sum(probabilities) < 1
