"""Titles of Word and PowerPoint files."""

import pytest

from tests.document_files import (
    BODY,
    build_presentation,
    build_word_document,
    serialize_office_file,
)
from tests.documents.helpers import extract_document


def extract_office_file(document):
    return extract_document(serialize_office_file(document), include_text=True)


def test_word_font_sizes_come_from_runs_and_styles():
    document = build_word_document(("附件1", 16), ("申报指南", 22), (BODY, 12))
    assert extract_office_file(document).title == "申报指南"
    paragraphs = ("Harbour Trust", 28), ("Tide tables", "Title"), (BODY, None)
    result = extract_office_file(build_word_document(*paragraphs, title="Template"))
    assert (result.raw_title, result.title) == ("Template", "Tide tables")


def test_word_title_in_table_outranks_hidden_text_and_next_page():
    document = build_word_document(("Left from the template", 30))
    document.paragraphs[0].runs[0].font.hidden = True
    document.add_table(1, 1).cell(0, 0).text = "Tide tables"
    document.add_page_break()
    document.add_paragraph("High water", "Title")
    result = extract_office_file(document)
    assert (result.title, result.text) == ("Tide tables", "Tide tables\nHigh water")


@pytest.mark.parametrize("is_block", [False, True])
@pytest.mark.parametrize(
    ("properties", "expected"), [("<w:showingPlcHdr/>", "Tide tables"), ("", "Titel eingeben")]
)
def test_content_control_counts_only_when_filled(is_block, properties, expected):
    oxml = pytest.importorskip("docx.oxml")
    document = build_word_document(("Titel eingeben", "Title"), ("Tide tables", 16), (BODY, 11))
    paragraph = document.element.body[0]
    wrapped = paragraph if is_block else paragraph[-1]
    content = f"<w:sdtPr>{properties}</w:sdtPr><w:sdtContent/>"
    control = oxml.parse_xml(f"<w:sdt {oxml.ns.nsdecls('w')}>{content}</w:sdt>")
    wrapped.addprevious(control)
    control[-1].append(wrapped)
    assert extract_office_file(document).title == expected


def test_slide_title_placeholder():
    result = extract_office_file(build_presentation(("Why there are\vtwo tides", "A club talk")))
    assert result.title == "Why there are two tides"
    assert result.content_type.endswith("presentationml.presentation")


def test_hidden_slides_and_shapes_are_skipped():
    presentation = build_presentation(*[("Template notes", "")] * 4, ("Tide tables", "Reminder"))
    *hidden_slides, visible_slide = presentation.slides
    for slide in hidden_slides:
        slide.element.set("show", "0")
    visible_slide.placeholders[1].element.xpath("*/p:cNvPr")[0].set("hidden", "1")
    result = extract_office_file(presentation)
    assert (result.title, result.text) == ("Tide tables", "Tide tables")
    assert result.confidence > 0.9
