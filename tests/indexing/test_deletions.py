"""Which documents --delete removes, and which it must keep."""

import json
import time

import pytest

from crawler.core.errors import UsageError
from crawler.core.record import format_timestamp
from crawler.core.urls import compute_digest
from tests.indexing.fake_index import FakeIndex, IncrementalIndex, export_bytes
from tests.indexing.results_files import make_failure, make_record, write_results

A, B, C = "https://a.test/1", "https://b.test/1", "https://c.test/1"


def make_404(url, **fields):
    return make_failure(url, error="http_error", status=404, previous_title="A title", **fields)


def make_timeout(url, **fields):
    return make_failure(url, previous_title="A title", **fields)


@pytest.fixture(params=[False, True], ids=["results", "state"])
def index(tmp_path, request):
    return IncrementalIndex(tmp_path, request.param)


@pytest.mark.parametrize(
    "records",
    [
        [make_404(A)],
        [make_timeout(A, error="soft_404", status=200, cause="removed")],
        [make_record(A, noindex=True, change="same")],
        [],
    ],
    ids=["404", "removed", "noindex", "unlisted"],
)
@pytest.mark.parametrize("has_outage", [False, True])
def test_document_is_deleted_once_and_can_be_upserted_again(index, records, has_outage):
    index.load_run([make_record(A), make_record(B)])
    if has_outage:
        index.load_run([make_timeout(A), make_record(B)])
    assert index.load_run([*records, make_record(B, "Edited")]) == {B}
    assert index.actions == ["update", "delete"]
    index.load_run([*records, make_record(B, "Edited")])
    assert index.actions == []
    assert index.load_run([make_record(A, change="same"), make_record(B, "Edited")]) == {A, B}


@pytest.mark.parametrize(
    ("record", "options"),
    [
        (make_404(A), {"delete": False, "max_delete": None}),
        (make_timeout(A), {}),
        (make_timeout(A, error="http_error", status=503), {}),
        (make_timeout(A, error="robots", status=404), {}),
        (make_timeout(A, error="soft_404", status=200, cause="unavailable"), {}),
        (make_timeout(A, error="blocked", status=200, cause="login", noindex=True), {}),
        (
            make_record(A, "Sign in", noindex=True),
            {"summary": {"collapsed_hosts": {"a.test": "Sign in"}}},
        ),
        (make_record(A, "Unsure", confidence=0.1), {"min_confidence": 0.5}),
        (make_record(A, noindex=True), {"include_noindex": True}),
        (make_404(B), {"summary": {"finished": False}}),
        (make_404(B), {"summary": {"incomplete_lists": ["https://a.test/sitemap.xml"]}}),
        (make_404(B), {"summary": {"size": 10**6}}),
    ],
)
def test_document_is_kept_without_delete_or_on_transient_failure(index, record, options):
    index.load_run([make_record(A)])
    index.load_run([record], **options)
    assert index.titles == {A: "A title"}


def test_never_indexed_url_is_not_deleted(index):
    index.load_run(
        [
            make_failure(A),
            make_record(B, noindex=True),
            make_failure(C, error="http_error", status=404),
        ]
    )
    assert index.actions == []
    index.load_run([])
    assert index.actions == []


def test_url_missed_by_unfinished_run_is_deleted_later(index):
    index.load_run([make_record(A), make_record(B), make_record(C)])
    index.load_run([make_record(C)], {"finished": False})
    assert index.load_run(
        [make_404(A), make_record(B, noindex=True, change="same"), make_record(C)]
    ) == {C}


def test_state_keeps_postponed_deletions(tmp_path):
    index = IncrementalIndex(tmp_path, uses_state=True)
    index.load_run([make_record(A), make_record(B), make_record(C)])
    assert index.load_run([make_404(A), make_record(C)], delete=False, max_delete=None) == {A, B, C}
    assert index.load_run([make_record(C)], {"finished": False}) == {A, B, C}
    assert index.load_run([make_404(A), make_record(C)]) == {C}


def test_damaged_state_error_names_the_file(tmp_path):
    index = IncrementalIndex(tmp_path, uses_state=True)
    index.load_run([make_record(A)])
    index.baseline.write_bytes(index.baseline.read_bytes()[:-9])
    with pytest.raises(UsageError, match=r"1\.state is damaged"):
        index.load_run([make_record(A)])


def test_duplicate_replaces_indexed_entry_only_when_it_is_gone(index):
    alias = make_record(A + "?x", canonical=A, change="same")
    assert index.load_run([make_record(A), alias], unique=True) == {A}
    assert index.load_run([make_timeout(A), alias], unique=True) == {A}
    assert index.load_run([make_404(A), alias], unique=True) == {alias.url}
    assert index.load_run([make_record(A), alias], unique=True) == {A}


def test_id_from_keeps_document_when_url_changes(index):
    def set_id(record, number):
        record.meta = {"id": number}
        return record

    index.load_run([set_id(make_record(A), 1), set_id(make_record(B), 2)], id_from="id")
    index.load_run(
        [set_id(make_404(A), 1), set_id(make_record(C), 1), set_id(make_404(B), 2)], id_from="id"
    )
    assert index.documents == {"1": {"url": C, "title": "A title"}}


def test_duplicate_is_skipped_while_indexed_entry_has_no_record(index):
    alias = make_record(A + "?x", canonical=A, change="same")
    index.load_run([make_record(A), alias], unique=True)
    assert index.load_run([alias], {"finished": False}, unique=True) == {A}
    assert index.load_run([make_404(A), alias], unique=True) == {alias.url}


def test_deletion_is_not_repeated_after_unfinished_run(tmp_path):
    index = IncrementalIndex(tmp_path, uses_state=True)
    for records, finished in [
        ([make_record(A)], True),
        ([make_404(A)], True),
        ([], False),
        ([make_404(A)], True),
    ]:
        index.load_run(records, {"finished": finished})
    assert index.actions == []


def test_first_export_deletes_gone_url_with_previous_title(index):
    others = [make_record(B, change="same"), *(make_timeout(f"{C}/{n}") for n in range(3))]
    index.load_run([make_404(A), *others], max_delete=0.2)
    assert index.actions == ["update", "delete"]


def make_host(host, url_count, **fields):
    return [make_record(f"http://{host}/{number}", **fields) for number in range(url_count)]


@pytest.mark.parametrize(
    ("host_size", "removed", "limit", "is_held"),
    [
        (30, slice(0, 6), None, False),
        (30, slice(0, 7), None, True),
        (29, slice(0, 29), None, False),
        (30, slice(30, 70), None, False),
        (30, slice(30, 71), None, True),
        (30, slice(0, 200), 1, False),
        (30, slice(99, 100), 0, True),
    ],
)
def test_max_delete_boundaries(index, host_size, removed, limit, is_held):
    records = make_host("large.test", host_size)
    records += [make_record(f"http://h{number}.test/") for number in range(200 - host_size)]
    index.load_run(records)
    removed_count = len(records[removed])
    del records[removed]
    if is_held:
        with pytest.raises(UsageError, match=f"{removed_count} deletions exceed --max-delete"):
            index.load_run(records, max_delete=limit)
    else:
        assert len(index.load_run(records, max_delete=limit)) == 200 - removed_count


@pytest.mark.parametrize("host_size", [20, 40])
def test_mass_deletion_is_held_for_its_host_only(tmp_path, caplog, host_size):
    index = IncrementalIndex(tmp_path, uses_state=True)
    old, other = make_host("moved.test", host_size), make_host("other.test", 3)
    index.load_run(old + other)
    records = make_host("moved.test/new", host_size) + other[1:]
    expected = {record.url for record in records}
    assert index.load_run(records, max_delete=None) == expected | {each.url for each in old}
    assert f"{host_size} of the {host_size} documents of moved.test" in caplog.text
    assert all(f"held (unlisted): {record.url}\n" in caplog.text for record in old)

    with pytest.raises(UsageError, match="nothing was exported"):
        index.load_run(records, max_delete=None)
    assert index.load_run(records, max_delete=None, expire_after=0) == expected


def test_hold_restarts_after_urls_are_listed_again(tmp_path):
    index = IncrementalIndex(tmp_path, uses_state=True)
    index.load_run(records := make_host("a.test", 40))
    index.load_run([], delete=False, max_delete=None)
    index.load_run(records)
    with pytest.raises(UsageError, match="40 deletions"):
        index.load_run([], max_delete=None, expire_after=0)


@pytest.mark.parametrize("summary_key", ["incomplete_lists", "feeds"])
def test_partial_list_protects_only_its_own_documents(index, summary_key):
    index.load_run([make_record(A, list="feed.xml"), make_record(B, list="urls.txt")])
    assert index.load_run([], {summary_key: ["feed.xml"]}) == {A}


def test_failing_url_is_deleted_after_expire_after(index):
    index.load_run([make_record(A)])
    failure = make_timeout(A, failing_since=format_timestamp(time.time() - 10 * 86400))
    assert index.load_run([failure]) == {A}
    assert index.load_run([failure], expire_after=9 * 86400) == set()


def test_version_1_state_is_migrated(tmp_path):
    rows = [(A, "A title", True), (B, "A title", True), (C, None, False), (A + "?x", None, True)]
    lines = [[compute_digest(url)] * 2 + [url, title, url, held] for url, title, held in rows]
    state = tmp_path / "state"
    state.write_text('{"title-crawler index state":1}\n' + "\n".join(map(json.dumps, lines)))
    records = [make_record(A), make_404(C), make_record(A + "?x")]
    body = export_bytes(
        write_results(tmp_path / "r.jsonl", records), since=state, delete=True, max_delete=1
    )
    index = FakeIndex().load_bulk(body)
    assert (index.actions, list(index.titles)) == (["update", "delete"], [A + "?x"])
    assert compute_digest(B).encode() in body


@pytest.mark.parametrize(("options", "exit_code"), [((), 2), (("--save-state", "state"), 0)])
def test_partial_export_succeeds_only_if_state_records_the_hold(cli_runner, options, exit_code):
    other = make_host("other.test", 10)
    write_results(cli_runner.directory / "older.jsonl", make_host("moved.test", 30) + other)
    write_results(cli_runner.directory / "r.jsonl", other[1:])
    options += ("--format", "jsonl", "--since", "older.jsonl", "--delete", "--expire-after", "7d")
    output = cli_runner.run("export", "r.jsonl", *options, code=exit_code).stdout
    assert json.loads(output)["url"] == other[0].url
