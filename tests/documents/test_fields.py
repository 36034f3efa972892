"""A document's description, language, date, site name and text."""

from datetime import datetime

import pytest

from crawler.documents import extract
from tests.document_files import (
    BODY,
    build_pdf,
    build_titled_pdf,
    build_word_document,
    draw_text,
    serialize_office_file,
)
from tests.documents.helpers import PROSE, extract_document

SUMMARY = "Times and heights of high water"


def get_fields(result):
    return result.description, result.language, result.published_at, result.site_name


def test_fields_from_information_dictionary():
    data = build_titled_pdf(
        "Tide tables",
        title="Tide tables | Harbour Trust",
        info_keys=f"/Subject({SUMMARY})/CreationDate(D:20240304093000+08'00')",
        catalog_keys="/Lang(EN-gb)",
    )
    expected = SUMMARY, "en-GB", "2024-03-04T09:30:00+08:00", "Harbour Trust"
    assert get_fields(extract_document(data)) == expected


def test_fields_from_xmp():
    xmp = (
        f"<dc:description><rdf:Alt><rdf:li>{SUMMARY}</rdf:li></rdf:Alt></dc:description>"
        "<dc:language><rdf:Bag><rdf:li>en-IE</rdf:li></rdf:Bag></dc:language>"
        "<dc:publisher><rdf:Bag><rdf:li>Harbour Trust</rdf:li></rdf:Bag></dc:publisher>"
        "<xmp:CreateDate>2024-03-04T09:30:00+01:00</xmp:CreateDate>"
    )
    expected = SUMMARY, "en-IE", "2024-03-04T09:30:00+01:00", "Harbour Trust"
    assert get_fields(extract_document(build_titled_pdf("Tide tables", xmp=xmp))) == expected


def test_fields_from_office_properties():
    document = build_word_document(("停水通知", "Title"), ("本周六上午城东片区暂停供水。", None))
    properties = document.core_properties
    properties.subject, properties.created = SUMMARY, datetime(2024, 3, 4, 9, 30)
    result = extract_document(serialize_office_file(document))
    assert get_fields(result)[:2] == (SUMMARY, "zh")
    assert datetime.fromisoformat(result.published_at).timestamp() == 1709544600


@pytest.mark.parametrize("subject", ["Tide tables for spring", "General"])
def test_subject_that_adds_nothing_is_no_description(subject):
    data = build_titled_pdf("Tide tables for spring", info_keys=f"/Subject({subject})")
    assert extract_document(data).description is None


def test_abstract_is_description():
    page = draw_text("Tide tables", 20) + draw_text("Abstract", 12, 200) + draw_text(BODY, y=216)
    page += draw_text(BODY, y=230) + draw_text("Keywords: tides", y=244) + PROSE
    assert extract_document(build_pdf(page)).description == f"{BODY} {BODY}"


@pytest.mark.parametrize(
    ("date_line", "expected"),
    [
        ("September 29, 2015", "2015-09-29"),
        ("发布日期：2012 年 3 月 7 日", "2012-03-07"),
        ("1 May 2030", "2030-05-01"),
        ("1 May 2024", "2024-03-04T09:30:00"),
        ("Founded on 1 May 1998", "2024-03-04T09:30:00"),
    ],
)
def test_date_line_overrules_distant_creation_time(date_line, expected):
    page = draw_text("Tide tables", 20) + draw_text(date_line, y=160)
    data = build_pdf(page, info_keys="/CreationDate(D:20240304093000)")
    assert extract_document(data).published_at == expected


def test_text_overrules_declared_language():
    page = draw_text("停水通知", 20) + draw_text("本周六上午城东片区暂停供水。", y=160)
    assert extract_document(build_pdf(page, catalog_keys="/Lang(en-US)")).language == "zh"


def test_text_is_optional_and_bounded(monkeypatch):
    data = build_pdf(draw_text("Tide tables", 20), *[draw_text(BODY)] * 4)
    without_text, with_text = extract_document(data), extract_document(data, include_text=True)
    assert (without_text.text, with_text.text) == (None, "\n".join(["Tide tables", *[BODY] * 4]))
    assert without_text.text_length == with_text.text_length > 0
    monkeypatch.setattr(extract, "MAX_TEXT_LENGTH", 21)
    assert extract_document(data, include_text=True).text == "Tide tables\nThe board"


def test_fingerprint_identifies_content():
    first, copy, other = (build_titled_pdf(f"Tide tables {year}") for year in (2023, 2023, 2024))
    first, copy, other = (extract_document(data).fingerprint for data in (first, copy, other))
    assert first == copy != other
