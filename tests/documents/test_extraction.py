"""Unreadable documents, response headers and rules."""

import gzip
import random
import runpy
import sys
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from urllib.parse import quote
from zipfile import ZIP_DEFLATED, ZipFile

import pytest

from crawler.content.media_types import MAX_DOCUMENT_BYTES, MAX_PAGE_BYTES, OLE_SIGNATURE, WORD
from crawler.core.rules import TitleRule
from crawler.documents import office
from tests.document_files import (
    build_encrypted_pdf,
    build_pdf,
    build_scanned_pdf,
    build_titled_pdf,
    build_word_document,
    draw_text,
    serialize_office_file,
)
from tests.documents.helpers import extract_document

TIDES_PDF = build_titled_pdf("Tide tables", title="Draft")


def build_zip(members):
    with ZipFile(file := BytesIO(), "w", ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def test_document_has_detected_type_and_obeys_robots_header():
    result = extract_document(
        gzip.compress(TIDES_PDF), "text/html", "gzip", robots_tags=("noindex",)
    )
    assert (result.title, result.content_type) == ("Tide tables", "application/pdf")
    assert (result.noindex, result.canonical, result.encoding) == (True, None, None)
    assert not extract_document(TIDES_PDF, robots_tags=("otherbot: noindex",)).noindex


def test_document_may_exceed_page_size_limit():
    result = extract_document(build_titled_pdf("Tide tables", padding=MAX_PAGE_BYTES))
    assert (result.title, result.truncated) == ("Tide tables", False)


def test_content_overrides_declared_type():
    page = extract_document(
        b"<title>Tide tables</title>" + b" " * MAX_PAGE_BYTES, "application/pdf"
    )
    assert (page.title, page.content_type, page.truncated) == ("Tide tables", "text/html", True)
    image = extract_document(b"\x89PNG", "text/html")
    assert (image.error, image.content_type) == ("not_html", "image/png")


@pytest.mark.parametrize(
    ("header", "title"),
    [
        ('attachment; filename="Annual report 2023.pdf"', "Annual report 2023"),
        ("inline; FILENAME=tide_tables-2024.PDF", "tide tables 2024"),
        ('attachment; filename="C:\\\\up\\\\Fees; a guide (2).doc.pdf"', "Fees; a guide"),
        (f"attachment; filename=a.pdf; filename*=UTF-8''{quote('招生简章')}.pdf", "招生简章"),
        (f"attachment;filename={quote('停水通知', encoding='gbk')}.pdf", "停水通知"),
        (f"filename={quote('停水通知')}.pdf", "停水通知"),
        ('attachment; filename="停水通知.pdf"', "停水通知"),
        ('attachment; filename="Geb%FChrenordnung.pdf"', "Gebührenordnung"),
        ("attachment; filename*=nonsense''Tide%20tables.pdf", "Tide tables"),
        ("attachment; filename*=idna''Tide%20tables.pdf", "Tide tables"),
        ("attachment; filename=scan0001.pdf", None),
        ("attachment; filename=download.pdf", None),
        ("attachment; filename=download.php", None),
        ('attachment; filename="Scanned Document (3).pdf"', None),
        ("attachment; filename=IMG_20240301_0001.pdf", None),
        ("attachment; filename=P020240301123456.pdf", None),
        ("attachment; filename=3f2abcde-face-4c1d-9e77-0a1b2c3d4e5f.pdf", None),
        (f"attachment; filename={quote('扫描件1')}.pdf", None),
        ("attachment", None),
        (None, None),
    ],
)
def test_scan_uses_only_descriptive_file_name(header, title):
    data, url = build_scanned_pdf(title="Office printer job"), "https://a.example/harbour-plan.pdf"
    result = extract_document(data, url=url, content_disposition=header)
    assert (result.title, result.error) == (title, None if title else "no_title")
    assert (result.confidence or 0) < 0.5


@pytest.mark.parametrize(
    "page",
    [draw_text("Scanned with CamScanner", y=820), draw_text("Tide tables", 20, font="Unmapped")],
    ids=["scanner watermark", "a font without Unicode"],
)
def test_unreadable_text_gives_no_title(page):
    assert extract_document(build_pdf(page)).error == "no_title"


ENCRYPTED_OFFICE_FILE = OLE_SIGNATURE + bytes(600) + "EncryptedPackage".encode("utf-16-le")
OVERSIZED = b"%PDF-1.7" + bytes(MAX_DOCUMENT_BYTES)


@pytest.mark.parametrize(
    ("data", "fields", "cause", "expected_detail"),
    [
        (build_encrypted_pdf(), {}, "encrypted", "password"),
        (ENCRYPTED_OFFICE_FILE, {"content_type": WORD.type}, "encrypted", "password"),
        (TIDES_PDF[:200], {}, "damaged", "damaged"),
        (build_pdf(), {}, "damaged", "damaged"),
        (TIDES_PDF, {"is_incomplete": True}, "damaged", "incomplete"),
        (gzip.compress(TIDES_PDF)[:-20], {"content_encoding": "gzip"}, "damaged", "incomplete"),
        (b"", {"content_type": "application/pdf"}, "damaged", "empty"),
        (build_zip({"[Content_Types].xml": ""})[:60], {}, "damaged", "damaged"),
        (OVERSIZED, {}, "too_large", "20 MiB"),
        (gzip.compress(OVERSIZED, 1), {"content_encoding": "gzip"}, "too_large", "20 MiB"),
        (b"", {"content_type": "application/pdf", "length": 10**9}, "too_large", "20 MiB"),
        (TIDES_PDF, {"documents": False}, None, "--no-documents"),
        (TIDES_PDF, {"is_text": True}, None, "as bytes"),
        (OLE_SIGNATURE + bytes(600), {}, None, "old format"),
        (build_zip({"[Content_Types].xml": "spreadsheetml"}), {}, None, ".docx and .pptx"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_file_reports_cause(data, fields, cause, expected_detail):
    result = extract_document(data, **fields)
    assert (result.title, result.error, result.cause) == (None, "not_html", cause)
    assert expected_detail in result.detail


@pytest.mark.parametrize("limit", ["MAX_UNPACKED_BYTES", "MAX_MEMBERS"])
def test_zip_bomb_is_rejected(monkeypatch, limit):
    monkeypatch.setattr(office, limit, 1)
    assert (
        extract_document(build_zip({"[Content_Types].xml": "<a/>", "b": ""})).cause == "too_large"
    )


def test_missing_office_extra_is_reported(monkeypatch):
    data = serialize_office_file(build_word_document(("Tide tables", "Title")))
    monkeypatch.setitem(sys.modules, "docx", None)
    unresolved = runpy.run_path(office.__file__)  # A copy whose lazy imports are not yet resolved.
    monkeypatch.setattr("crawler.documents.extract.read_office", unresolved["read_office"])
    result = extract_document(data)
    assert (result.error, result.content_type) == ("not_html", WORD.type)
    assert 'pip install ".[office]"' in result.detail


def test_random_corruption_never_raises():
    generator = random.Random(1)
    for original, count in (
        (TIDES_PDF, 200),
        (serialize_office_file(build_word_document(("Tide tables", "Title"))), 10),
    ):
        for _ in range(count):
            data = bytearray(original)
            for _ in range(3):
                data[generator.randrange(len(data))] = generator.randrange(256)
            result = extract_document(bytes(data))
            assert bool(result.title) != bool(result.error)


def test_reader_is_thread_safe():
    with ThreadPoolExecutor(8) as threads:
        assert {result.title for result in threads.map(extract_document, [TIDES_PDF] * 100)} == {
            "Tide tables"
        }


@pytest.mark.parametrize(
    ("data", "rule", "title"),
    [
        (TIDES_PDF, TitleRule(strip=("tables",)), "Tide"),
        (TIDES_PDF, TitleRule(strip_regex=(r"^T\w+",)), "tables"),
        (TIDES_PDF, TitleRule(clean=False), "Draft"),
        (TIDES_PDF, TitleRule(title="Tides", strip=("s",)), "Tides"),
        (build_scanned_pdf(), TitleRule(title="Tides"), "Tides"),
        (build_encrypted_pdf(), TitleRule(title="Tides"), "Tides"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_rules_apply_to_documents(data, rule, title):
    result = extract_document(data, rule=rule)
    assert (result.title, result.title_source, result.error) == (title, "rule", None)
