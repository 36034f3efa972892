import gzip
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from crawler.content.media_types import MAX_PAGE_BYTES
from crawler.core.errors import UsageError
from crawler.core.record import InputRow
from crawler.inputs.saved import SavedPage, find_saved, read_saved
from tests.document_files import build_titled_pdf

HTML = b"<!doctype html><title>Tides</title>"


def test_single_file(tmp_path):
    file = tmp_path / "新闻 1.html"
    file.write_bytes(HTML)
    pages = list(read_saved([str(file), str(file)]))
    assert pages == [SavedPage(body=HTML, entry=InputRow(file.as_uri(), str(file), 1))]


def test_directory_skips_assets(tmp_path):
    pages = {
        "a/about": HTML,
        "a/page.php@id=1": HTML,
        "b.html.gz": gzip.compress(HTML),
        "c.htm": b"",
    }
    assets = {"a.css": b"p {}", "x.js@v=2": HTML, "logo": b"\x89PNG", "robots.txt": b"x", "e": b""}
    (tmp_path / "a").mkdir()
    for name, content in (assets | pages).items():
        (tmp_path / name).write_bytes(content)
    saved_pages = list(read_saved([str(tmp_path)]))
    assert [page.entry.list for page in saved_pages] == [str(tmp_path / name) for name in pages]
    assert [page.body for page in saved_pages] == list(pages.values())
    assert [page.content_encoding for page in saved_pages] == [None, None, "gzip", None]


def test_oversized_file_is_truncated(tmp_path):
    (tmp_path / "a.html").write_bytes(HTML + b" " * MAX_PAGE_BYTES)
    [page] = read_saved([str(tmp_path)])
    assert (len(page.body), page.is_incomplete) == (MAX_PAGE_BYTES + 1, True)


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege")
def test_unreadable_file_does_not_stop_directory(tmp_path):
    (tmp_path / "a.html").symlink_to(tmp_path / "gone")
    (tmp_path / "b.html").write_bytes(HTML)
    unreadable, readable = read_saved([str(tmp_path)])
    assert unreadable.problem.startswith("cannot read")
    assert readable.body == HTML


def test_paths_are_validated_before_reading(tmp_path):
    with pytest.raises(UsageError, match="holds no saved pages"):
        find_saved([str(tmp_path)])
    with pytest.raises(UsageError, match=r"cannot read .*missing"):
        next(read_saved([__file__, str(tmp_path / "missing")]))


def test_warc_without_warcio(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "warcio", None)
    (tmp_path / "a.warc.gz").touch()
    with pytest.raises(UsageError, match=r'pip install "\.\[warc\]"'):
        find_saved([str(tmp_path)])


@pytest.mark.parametrize(
    "paths", [("a", "a/sub"), ("a/sub", "a"), ("a", "a/sub/2.html", "a/sub/../sub", "./a/")]
)
def test_overlapping_paths_yield_each_page_once(tmp_path, monkeypatch, paths):
    monkeypatch.chdir(tmp_path)
    for name in ("a/1.html", "a/sub/2.html", "a/sub/deep/3.html", "a/.hidden/4.html"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(HTML)
    saved_pages = [Path(page.entry.list).stem for page in read_saved([*paths, "a/.hidden"])]
    assert sorted(saved_pages) == ["1", "2", "3", "4"]


def test_documents_are_read_into_temporary_files(tmp_path):
    large = build_titled_pdf("Tides", padding=MAX_PAGE_BYTES)
    documents = {"a.PDF": large, "broken.docx": b"noise", "get.php@id=1": build_titled_pdf("Tides")}
    others = {"~$oken.docx": b"lock", "b.xlsx": b"PK\x03\x04" + bytes(26) + b"_rels/"}
    for name, content in (documents | others).items():
        (tmp_path / name).write_bytes(content)
    for page, content in zip(read_saved([str(tmp_path)]), documents.values(), strict=True):
        with page.file as file:
            file.seek(0)
            assert (file.read(), page.body, page.is_incomplete) == (content, b"", False)


def test_reading_directory_keeps_sqlite_lock(tmp_path):
    (tmp_path / "a.html").write_bytes(HTML)
    history = tmp_path / "pages.history.sqlite"
    write = "import sqlite3, sys; sqlite3.connect(sys.argv[1], timeout=0).execute('VACUUM')"
    with closing(sqlite3.connect(history)) as database:
        database.executescript("CREATE TABLE pages (url); BEGIN EXCLUSIVE")
        assert [page.body for page in read_saved([str(tmp_path)])] == [HTML]
        assert [page.body for page in read_saved([str(history)])] == [b""]
        writer = subprocess.run([sys.executable, "-c", write, history], capture_output=True)
    assert b"database is locked" in writer.stderr
