import codecs
import csv
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.core.record import Record
from crawler.indexing.csv_format import encode_csv
from tests.indexing.fake_index import export_bytes
from tests.indexing.results_files import make_failure, make_record, write_results

A, B, C = "https://a.test/1", "https://b.test/1", "https://c.test/1"


def export_rows(results, **options):
    content = export_bytes(results, format="csv", **options)
    assert content.startswith(codecs.BOM_UTF8)
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline="")))


def round_trip_row(values, delimiter=","):
    text = encode_csv([[value] for value in values]).decode()
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
    return [cell for row in rows for cell in row]


def test_row_has_every_field(tmp_path):
    record = make_record(A, '潮汐, "原理"', removed=["新浪网"], meta={"编号": 7}, confidence=0.0)
    (row,) = export_rows(write_results(tmp_path / "r.jsonl", [record]))
    assert set(row) == set(Record.__struct_fields__)
    assert (row["title"], row["confidence"], row["error"]) == (record.title, "0.0", "")
    assert (json.loads(row["removed"]), json.loads(row["meta"])) == (["新浪网"], {"编号": 7})


def test_failed_and_collapsed_records_have_rows_without_titles(tmp_path):
    records = [
        make_record(A, "Good"),
        make_record(B, "Sign in", previous_title="Tides"),
        make_failure(C),
    ]
    results = write_results(tmp_path / "r.jsonl", records, collapsed_hosts={"b.test": "Sign in"})
    good, collapsed, failure = export_rows(results)
    assert (good["title"], collapsed["title"], failure["title"]) == ("Good", "", "")
    assert "collapsed" in collapsed["detail"]
    assert (collapsed["previous_title"], failure["error"]) == ("Tides", "timeout")
    assert [row["url"] for row in export_rows(results, min_confidence=0)] == [A]


def test_since_keeps_every_row_of_changed_url(tmp_path):
    older = write_results(tmp_path / "older.jsonl", [make_record(A, "Old"), make_record(B)])
    results = write_results(
        tmp_path / "r.jsonl",
        [make_record(A, line=1), make_record(B, line=2), make_record(A, line=3)],
    )
    assert [row["line"] for row in export_rows(results, since=str(older))] == ["1", "3"]
    assert len(export_rows(results, since=older, unique=True)) == 1


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "＝1", '"=1'])
def test_formula_is_prefixed_with_apostrophe(text):
    assert round_trip_row([text, -1]) == ["'" + text.replace("\t", "\t'"), "-1"]


@settings(max_examples=300)
@given(st.text("=+-@;,\"'\t\r\n\0\u3000 a潮", max_size=8), st.sampled_from(",;\t"))
def test_no_cell_is_formula_with_any_delimiter(text, delimiter):
    cells = round_trip_row([text, [text], {text: text}], delimiter)
    assert not [cell for cell in cells if cell.startswith(tuple("=+-@"))]


@given(st.lists(st.text(';,"\r\n a潮', max_size=6).map("x{}".format), min_size=1))
def test_ordinary_text_round_trips(cells):
    assert round_trip_row(cells) == cells


def test_control_characters_are_replaced():
    cells = round_trip_row(["a\x1b[2Jb", {"note": "\u202etxt.exe"}, "\x9b=1"])
    assert cells == ["a\ufffd[2Jb", '{"note":"\ufffdtxt.exe"}', "\ufffd=1"]


def test_cell_fits_excel_limit():
    [cell] = round_trip_row(["🌊" * 40_000])
    assert 0 < len(cell.encode("utf-16-le")) // 2 <= 32_767


def test_fields_select_columns(tmp_path):
    results = write_results(tmp_path / "r.jsonl", [make_record(A, meta={"=sku": 7})])
    assert export_rows(results, fields=("=sku", "url")) == [{"'=sku": "7", "url": A}]
