import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawler.content.media_types import (
    HTML,
    MAX_DOCUMENT_BYTES,
    MAX_PAGE_BYTES,
    OLD_OFFICE,
    OLE_SIGNATURE,
    PDF,
    WORD,
    XHTML,
    ZIP,
    MediaType,
    detect_media_type,
)

PAGE = b"<!doctype html><title>Sign in</title>"


def make_zip_prefix(first_member):
    return b"PK\x03\x04" + bytes(26) + first_member


@pytest.mark.parametrize(
    ("content_type", "start", "media"),
    [
        (None, PAGE, HTML),
        ("text/plain", PAGE, HTML),
        ("application/pdf", PAGE, HTML),
        ("application/xhtml+xml", PAGE, XHTML),
        ("text/html", "<p>Tides".encode("utf-16"), HTML),
        ("text/html", b"<p>A file starts with %PDF-1.7", HTML),
        ("text/html; charset=gbk", b"%PDF-1.7", PDF),
        ("application/octet-stream", b"\xef\xbb\xbf\r\n%PDF-1.7", PDF),
        ("Application/PDF; charset=binary", b"<div>Warning</div>%PDF-1.7", PDF),
        ("application/pdf", b"noise", PDF),
        ("application/pdf", b"\x89PNG", MediaType("image/png")),
        ("application/msword", make_zip_prefix(b"[Content_Types].xml"), ZIP),
        ("application/octet-stream", make_zip_prefix(b"word/document.xml"), ZIP),
        ("application/zip", make_zip_prefix(b"photo.jpg"), MediaType("application/zip")),
        (WORD.type, make_zip_prefix(b"anything"), WORD),
        (WORD.type, OLE_SIGNATURE, WORD),
        ("application/msword", OLE_SIGNATURE, MediaType("application/msword")),
        ("application/octet-stream", OLE_SIGNATURE, OLD_OFFICE),
        ("text/plain", b"Just words", MediaType("text/plain")),
        ("text/html", bytes(100), MediaType(None)),
    ],
)
def test_signature_overrides_content_type(content_type, start, media):
    assert detect_media_type(content_type, start) == media


@pytest.mark.parametrize(
    ("content_type", "length", "documents", "limit"),
    [
        ("text/html", 10**9, False, MAX_PAGE_BYTES),
        ("application/octet-stream", None, True, MAX_PAGE_BYTES),
        ("application/pdf", None, True, MAX_DOCUMENT_BYTES),
        ("application/pdf", MAX_DOCUMENT_BYTES, True, MAX_DOCUMENT_BYTES),
        ("application/pdf", MAX_DOCUMENT_BYTES + 1, True, 0),
        ("application/pdf", 10, False, 0),
        (WORD.type, 10, False, 0),
        ("video/mp4", 10, True, 0),
        ("application/vnd.ms-excel", 10, True, 0),
    ],
)
def test_read_limit_from_headers(content_type, length, documents, limit):
    assert detect_media_type(content_type, b"").get_read_limit(length, documents=documents) == limit


@given(st.text(), st.binary())
def test_detected_type_is_printable_ascii(content_type, start):
    name = detect_media_type(content_type, start).type or "a/b"
    assert name.isascii() and name.isprintable() and name.count("/") == 1
