"""Which records an export loads."""

import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.core.errors import UsageError
from crawler.core.urls import parse_input_url
from crawler.indexing.export import export_results
from crawler.indexing.options import SEARCH_FIELDS, ExportOptions
from crawler.storage.summary import get_summary_path
from tests.indexing.fake_index import FakeIndex, export_bytes
from tests.indexing.results_files import make_failure, make_record, write_results

A, B, C = "https://a.test/1", "https://b.test/1", "https://c.test/1"


def export_titles(results, **options):
    return FakeIndex().load_bulk(export_bytes(results, **options)).titles


def get_summary_line(results, **options):
    return export_results(
        str(results), io.BytesIO(), ExportOptions(format="bulk", **options)
    ).format_summary("Exported")


@pytest.mark.parametrize(("index", "target"), [(None, {}), ("pages", {"_index": "pages"})])
def test_bulk_upserts_by_id(tmp_path, index, target):
    record = make_record(A, '潮汐\n"原理"')
    body = export_bytes(write_results(tmp_path / "r.jsonl", [record]), index=index)
    assert [json.loads(line) for line in body.splitlines()] == [
        {"update": {**target, "_id": record.id}},
        {"doc": {"url": A, "title": record.title}, "doc_as_upsert": True},
    ]


def test_summary_counts_every_record_by_outcome(tmp_path):
    records = [
        make_record(A, "Not modified", status=304),
        make_record(A + "/limit", confidence=0.5),
        make_record(A + "/under", confidence=0.49),
        make_record(A + "/same"),
        make_record("B.test/1", "Sign in"),
        make_failure(C, previous_title="Good"),
        make_record(C + "/private", noindex=True),
    ]
    older = write_results(tmp_path / "older.jsonl", [make_record(A + "/same")])
    results = write_results(tmp_path / "r.jsonl", records, collapsed_hosts={"b.test": "Sign in"})
    options = {"since": str(older), "min_confidence": 0.5}
    assert set(export_titles(results, **options)) == {A, A + "/limit"}
    written, _, skipped = get_summary_line(results, **options).partition("; left out ")
    assert written == "Exported 2 records"
    assert set(skipped.split(", ")) == {
        "1 under the confidence limit",
        "1 unchanged",
        "1 unconfirmed",
        "1 failed",
        "1 marked noindex (see --include-noindex)",
    }
    assert C + "/private" in export_titles(results, include_noindex=True)


def test_since_sends_title_that_baseline_skipped(tmp_path):
    before = [
        make_record(A, confidence=0.2),
        make_record(B),
        make_failure(C, previous_title="A title"),
    ]
    older = write_results(
        tmp_path / "r.2027-01-01.jsonl", before, collapsed_hosts={"b.test": "A title"}
    )
    results = write_results(
        tmp_path / "r.jsonl", [make_record(url, change="same") for url in (A, B, C)]
    )
    assert set(export_titles(results, since=older, min_confidence=0.5)) == {A, B, C}


def test_format_1_baseline_resends_changes_of_collapsed_host(tmp_path):
    records = [make_record(A, "Edited", change="changed", previous_title="Old"), make_record(B)]
    older = write_results(
        tmp_path / "older.jsonl", records, format=1, collapsed_hosts={"a.test": "Wall"}
    )
    assert set(export_titles(write_results(tmp_path / "r.jsonl", records), since=older)) == {A}


urls = st.sampled_from([A, A + "/2", B])
records = st.builds(make_failure, urls) | st.builds(
    make_record, urls, st.sampled_from(["甲", "乙"]), confidence=st.sampled_from([None, 0.2, 0.9])
)
runs = st.tuples(st.lists(records, max_size=6), st.sampled_from([{}, {}, {"a.test": "甲"}]))


@settings(max_examples=60)
@given(
    st.lists(runs, min_size=2, max_size=4),
    st.sampled_from([None, 0.5]),
    st.sampled_from([{}, {"same": 1}]),
)
def test_incremental_exports_match_full_exports(tmp_path_factory, runs, limit, changes):
    """A run with a history (`changes`) takes the streaming path, and any other an IndexDiff."""
    directory = tmp_path_factory.mktemp("runs")
    from_full, from_differences, older = {}, {}, None
    for number, (records, collapsed) in enumerate(runs):
        results = write_results(
            directory / f"{number}.jsonl", records, collapsed_hosts=collapsed, changes=changes
        )
        from_full |= export_titles(results, min_confidence=limit)
        from_differences |= export_titles(results, min_confidence=limit, since=older)
        assert from_differences == from_full
        older = results


def test_last_capture_of_url_wins(tmp_path):
    results = write_results(tmp_path / "r.jsonl", [make_record(A, "First"), make_record(A, "Last")])
    for title, expected in [("First", {A: "Last"}), ("Last", {})]:
        assert (
            export_titles(
                results, since=write_results(tmp_path / "older.jsonl", [make_record(A, title)])
            )
            == expected
        )


@pytest.mark.parametrize("order", [list, reversed])
def test_unique_prefers_canonical_then_shortest_url(tmp_path, order):
    records = [
        make_record("https://t.test/", final_url=A),
        make_record(A, final_url=A),
        make_record(A, final_url=A),
        make_record(A + "?from=feed", final_url=A + "?from=feed", canonical=A),
        make_record(A + "?page=2", "A title, part 2", canonical=A),
        make_record(B + "?a=long", canonical=C),
        make_record(B + "?b", canonical=C),
        make_record(B, final_url=B),
    ]
    index = FakeIndex().load_bulk(
        export_bytes(write_results(tmp_path / "r.jsonl", order(records)), unique=True)
    )
    assert index.titles.keys() == {A, A + "?page=2", B + "?b", B}
    assert len(index.actions) == 4


def test_id_from_takes_the_id_from_meta(tmp_path):
    values = [" doc-1", 2, 3.0, "", None, True, ["x"], "x" * 513]
    records = [make_record(f"{A}/{n}", meta={"sku": value}) for n, value in enumerate(values)]
    results = write_results(tmp_path / "r.jsonl", [*records, make_record(B)])
    assert set(FakeIndex().load_bulk(export_bytes(results, id_from="sku")).documents) == {
        "doc-1",
        "2",
        "3",
    }
    assert get_summary_line(results, id_from="sku").endswith("left out 6 with no id for --id-from")
    with pytest.raises(UsageError, match=r"--id-from: .* nearest known one is 'sku'"):
        export_bytes(results, id_from="SKU")


def test_unfinished_results_or_baseline_require_unfinished_flag(tmp_path):
    done = write_results(tmp_path / "done.jsonl", [make_record(A), make_record(B)])
    partial = write_results(tmp_path / "partial.jsonl", [make_record(A)], finished=False)
    partial.write_bytes(partial.read_bytes() + b'{"id":"torn')
    for results, since in [(partial, None), (done, partial)]:
        with pytest.raises(UsageError, match=r"partial\.jsonl .* --unfinished"):
            export_bytes(results, since=since)
    assert set(export_titles(partial, unfinished=True)) == {A}
    assert set(export_titles(done, since=partial, unfinished=True)) == {B}


def test_stand_ins_are_found_without_summary(tmp_path):
    stand_ins = [make_record(f"{B}/{n}", "Sign in", previous_title=f"Story {n}") for n in range(5)]
    results = write_results(tmp_path / "r.jsonl", [make_record(A), *stand_ins])
    get_summary_path(results).unlink()
    assert set(export_titles(results)) == {A}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "csv", "index": "pages"}, "--index requires"),
        ({"format": "csv", "delete": True, "since": "x"}, "--delete requires"),
        ({"delete": True}, "--delete requires --since"),
        ({"max_delete": 0.5}, "requires --delete"),
        ({"expire_after": 1}, "--expire-after requires --delete"),
        ({"fields": ("url", "")}, "--fields has an invalid name"),
        ({"format": "jsonl", "fields": ("action",)}, "reserved"),
        ({"index": ""}, "--index is empty"),
        ({"min_confidence": 80}, "from 0 to 1"),
        ({"max_delete": float("nan")}, "--max-delete must be from 0 to 1"),
        ({"since": "absent.jsonl"}, "cannot read absent"),
    ],
)
def test_invalid_option_error_names_the_option(tmp_path, options, message):
    results = str(write_results(tmp_path / "r.jsonl", []))
    with pytest.raises(UsageError, match=message):
        export_bytes(results, **options)


def test_jsonl_has_one_flat_object_for_each_change(tmp_path):
    older = write_results(tmp_path / "older.jsonl", [deleted := make_record(B)])
    record = make_record(A, "潮汐", language="zh")
    results = write_results(tmp_path / "r.jsonl", [record])
    body = export_bytes(results, format="jsonl", since=older, delete=True, max_delete=1)
    assert list(map(json.loads, body.splitlines())) == [
        {"action": "upsert", "id": record.id} | {x: getattr(record, x) for x in SEARCH_FIELDS},
        {"action": "delete", "id": deleted.id, "url": B, "reason": "unlisted"},
    ]


@pytest.mark.parametrize("changes", [{}, {"same": 1}])
def test_fields_select_what_is_sent_and_compared(tmp_path, changes):
    older = write_results(tmp_path / "older.jsonl", [make_record(A, meta={"栏目": "旧"})])
    records = [make_record(A, meta={"栏目": "新"})]
    results = write_results(tmp_path / "r.jsonl", records, changes=changes)
    assert export_bytes(results, since=older) == b""
    index = FakeIndex().load_bulk(export_bytes(results, since=older, fields=("title", "栏目")))
    assert list(index.documents.values()) == [{"title": "A title", "栏目": "新"}]
    with pytest.raises(UsageError, match=r"--fields: .*'titel'.* 'title'"):
        export_bytes(results, fields=("titel",))


@pytest.mark.parametrize("unique", [False, True])
@pytest.mark.parametrize(
    ("listed", "final_url", "expected"),
    [
        ("a.test/1", "https://a.test/1", "https://a.test/1"),
        ("//a.test/1#/x", "http://a.test/2", "http://a.test/1#/x"),
        ("a.test:81/?u=http://x", "https://b.test/", "http://a.test:81/?u=http://x"),
        ("HTTPS://a.test/?u=http://x", None, "https://a.test/?u=http://x"),
    ],
)
def test_schemeless_url_is_exported_as_absolute(tmp_path, unique, listed, final_url, expected):
    record = make_record(listed, final_url=final_url)
    record.id = parse_input_url(listed).id
    results = write_results(tmp_path / "r.jsonl", [record])
    assert list(export_titles(results, unique=unique)) == [expected]
