"""What one run leaves for the next."""

import sqlite3
import time
from contextlib import closing

import pytest

from crawler.core.errors import CrawlerError, UsageError
from crawler.core.files import find_rotated_files
from crawler.core.record import Record, format_timestamp
from crawler.engine import change_detector
from crawler.storage.history import (
    RETENTION_RUNS,
    History,
    HistoryReader,
    get_history_path,
    read_profile,
)
from crawler.storage.results import decode_record, read_records
from crawler.storage.summary import get_summary_path
from tests.storage.simulated_crawl import (
    NOT_FOUND,
    make_article,
    make_error,
    make_page,
    make_urls,
    make_wall,
)

URLS = make_urls("a.test", 6)
A, B = URLS[0], "http://b.test/news/1"
PRIVATE, PUBLIC = "http://127.0.0.1/admin", "http://example.org/"
OLD, NEW = "Mon, 01 Jan 2024 00:00:00 GMT", "Fri, 01 Jan 2027 00:00:00 GMT"


def get_changes(records):
    return [records[url].change for url in sorted(records)]


@pytest.mark.parametrize(
    ("respond", "change"),
    [
        (NOT_FOUND, "gone"),
        (make_error("http_error", status=410), "gone"),
        (make_error("soft_404", status=200, cause="removed"), "gone"),
        (make_error("soft_404", status=200, cause="unavailable"), "failed"),
        (make_error("soft_404", status=200, cause="placeholder"), "failed"),
        (make_error("http_error", status=500), "failed"),
        (make_error("dns"), "failed"),
    ],
)
def test_change_is_gone_only_for_removed_page(crawler, respond, change):
    assert get_changes(crawler.crawl([A], {A: respond})) == ["failed"]
    crawler.crawl([A])
    for _ in range(2):
        record = crawler.crawl([A], {A: respond})[A]
        assert (record.change, record.previous_title) == (change, make_article(A).title)


def make_file_server(crawler, title, date, sends_date=False):
    """Returns 304 unless its file is newer than the date that it is sent."""

    def respond(url):
        sent = crawler.engine.requests[url].validators
        if sent and sent.last_modified in (date, NEW):
            return Record(status=304, last_modified=date if sends_date else None)
        return make_page(title, last_modified=date)

    return respond


@pytest.mark.parametrize("run_count", [1, 2, 3, 4])
def test_304_does_not_keep_notice_after_older_original_returns(crawler, run_count):
    original, notice = (
        make_file_server(crawler, "Tides", OLD),
        make_file_server(crawler, "Back soon", NEW),
    )
    assert [crawler.crawl([A], original)[A].status for _ in range(3)] == [200, 304, 304]
    for _ in range(run_count):
        assert crawler.crawl([A], notice)[A].title == "Back soon"
    assert [crawler.crawl([A], original)[A].title for _ in range(3)][1:] == ["Tides", "Tides"]


def test_304_with_other_date_forces_full_fetch(crawler):
    crawler.crawl([A], make_file_server(crawler, "Back soon", NEW))
    original = make_file_server(crawler, "Tides", OLD, sends_date=True)
    assert [crawler.crawl([A], original)[A].title for _ in range(2)] == ["Back soon", "Tides"]


def test_date_is_trusted_again_later_and_etag_always(crawler, monkeypatch):
    for title in ("First", "Second"):
        crawler.crawl([A], {A: make_page(title, etag='"x"', last_modified=NEW)})
    crawler.crawl([A], {A: Record(status=304)})
    assert (
        crawler.engine.requests[A].validators.etag,
        crawler.engine.requests[A].validators.last_modified,
    ) == (
        '"x"',
        None,
    )
    monkeypatch.setattr(change_detector, "DATE_DISTRUST_SECONDS", -60)
    crawler.crawl([A], {A: Record(status=304)})
    assert crawler.engine.requests[A].validators.last_modified == NEW


def test_rendered_page_is_never_revalidated(crawler):
    for _ in range(2):
        crawler.crawl([A], {A: make_page("Tides", etag='"shell"', rendered=True)})
    assert crawler.engine.requests[A].validators is None


@pytest.mark.parametrize(
    ("rule", "refetched"),
    [
        ('["a.test"]\nstrip = "x"', {A}),
        ('["b.test/news/1"]\ntitle = "x"', {B}),
        ('["moved.test"]\nstrip = "x"', {B}),
        ('["b.test/docs/*"]\nstrip = "x"', set()),
        ('["a.test"]\nheaders = {Cookie = "session=s3cret"}', {A}),
        ('["a.test"]\ndelay = 1', set()),
    ],
)
def test_changed_rule_refetches_only_matching_urls(crawler, tmp_path, rule, refetched):
    (tmp_path / "rules.toml").write_text(rule)
    responses = {
        A: make_page("A", etag="a"),
        B: make_page("B", etag="b", final_url="http://moved.test/"),
    }
    crawler.crawl([A, B], responses)
    for expected in (refetched, set()):
        crawler.crawl([A, B], responses, rules=tmp_path / "rules.toml", refresh_after="1d")
        assert crawler.engine.requests.keys() == expected
        assert not any(request.validators for request in crawler.engine.requests.values())
    assert not any(b"s3cret" in path.read_bytes() for path in tmp_path.glob("urls.*"))


@pytest.mark.parametrize(
    "option",
    [
        {"method": "classic"},
        {"render": True},
        {"no_documents": True},
        {"header": "Accept-Language: de"},
        {},
    ],
)
def test_changed_settings_or_model_force_full_fetch(crawler, monkeypatch, option):
    crawler.crawl([A], {A: make_page("A", etag="a")})
    if not option:
        monkeypatch.setattr(change_detector, "compute_model_digest", lambda: "refitted")
    assert get_changes(crawler.crawl([A], {A: make_page("A")}, **option)) == ["same"]
    assert crawler.engine.requests[A].validators is None


def test_refresh_after_skips_fresh_good_records(crawler):
    first = crawler.crawl(URLS[:2], {URLS[1]: NOT_FOUND}, meta={"n": 1})
    carried = crawler.crawl(URLS[2::-1], refresh_after="7d")[A]
    assert crawler.engine.requests.keys() == set(URLS[1:3])
    assert carried.to_dict() == first[A].to_dict() | {"line": 3, "change": "same", "meta": None}


def test_unreached_urls_go_first_on_changed_list(crawler):
    crawler.crawl(URLS[:5], stop_after=3)
    assert list(crawler.crawl(URLS, stop_after=4)) == [*URLS[3:], A]


def test_retry_failed_refetches_only_transient_errors(crawler):
    permanent = [
        make_error("http_error", status=501),
        make_error("robots"),
        make_error("soft_404", cause="removed"),
    ]
    transient = [
        make_error(),
        make_error("http_error", status=502),
        make_error("robots", cause="unavailable"),
    ]
    crawler.crawl(URLS, dict(zip(URLS, permanent + transient, strict=True)))
    crawler.crawl(URLS, retry_failed=True)
    assert list(crawler.engine.requests) == URLS[3:]
    assert (crawler.summary.failed, find_rotated_files(crawler.results)) == (3, [])


def test_last_good_title_survives_outage_and_keep(crawler):
    crawler.crawl([A])
    foreign_file = crawler.results.with_name("urls.2020-01-01_000000.jsonl")
    foreign_file.write_text("mine")
    for _ in range(3):
        assert (
            crawler.crawl([A], {A: make_error()}, keep=1)[A].previous_title == make_article(A).title
        )
    assert len(find_rotated_files(crawler.results)) == 2
    crawler.crawl([], keep=0)
    assert len(find_rotated_files(crawler.results)) == 3  # An empty list deletes nothing.
    assert get_changes(crawler.crawl([A], keep=0)) == ["same"]
    assert find_rotated_files(crawler.results) == [foreign_file]


def test_foreign_file_at_output_path_is_rotated(crawler):
    crawler.results.write_text("my notes\n")
    assert len(crawler.crawl([A])) == 1
    assert [path.read_text() for path in find_rotated_files(crawler.results)] == ["my notes\n"]


def test_results_without_history_serve_as_history(crawler):
    crawler.crawl([A])
    get_summary_path(crawler.results).unlink(), get_history_path(crawler.results).unlink()
    assert get_changes(crawler.crawl([A])) == ["same"]


def test_files_of_later_format_are_refused(crawler):
    crawler.crawl([A])
    saved = crawler.results.read_bytes()
    get_summary_path(crawler.results).write_text('{"format": 4}')
    with pytest.raises(UsageError, match=r"summary\.json .* upgrade"):
        crawler.crawl([A])
    get_summary_path(crawler.results).unlink()
    with closing(sqlite3.connect(get_history_path(crawler.results))) as database:
        database.execute("PRAGMA user_version = 4")
    with pytest.raises(CrawlerError, match=r"history\.sqlite .* upgrade"):
        crawler.crawl([A])
    assert crawler.results.read_bytes() == saved


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda data: b"x" * 100 + data[100:],
        lambda data: data[:4096] + b"\xff" * 4096 + data[8192:],
        lambda data: data[:-4096] + bytes(4096),
        lambda data: data[: len(data) // 2],
        lambda data: data.replace(b'"line":7,', bytes(9)),
        lambda data: data.replace(b"CREATE TABLE runs", b"\xff" * 17),
    ],
    ids=["header", "root page", "last page", "cut short", "one record", "schema"],
)
def test_corrupt_history_is_rotated_and_rebuilt(crawler, caplog, corrupt):
    urls = make_urls("a.test", 40)
    crawler.crawl(urls, {A: make_page("Before the edit")})
    crawler.crawl(urls)
    crawler.crawl(urls, lambda url: make_wall())
    crawler.crawl(urls, lambda url: make_error())
    path = get_history_path(crawler.results)
    path.write_bytes(corrupted := corrupt(path.read_bytes()))
    assert set(get_changes(crawler.crawl(urls, keep=1))) == {"same"}
    [rotated_path] = find_rotated_files(path)
    assert rotated_path.read_bytes() == corrupted
    assert f"{path} was damaged. It is renamed to {rotated_path}" in caplog.text
    assert len(find_rotated_files(crawler.results)) == 1


def test_history_omits_meta(crawler):
    records = crawler.crawl(URLS, meta={"body": "x" * 100_000})
    assert len(records[A].meta["body"]) == 100_000
    assert get_history_path(crawler.results).stat().st_size < 100_000


def test_deeply_nested_line_is_no_record():
    assert decode_record(b'{"id":"a","meta":{"a":%b%b}}' % (b"[" * 10**5, b"]" * 10**5)) is None


def test_profiles_persist_and_are_readable_when_unlocked(tmp_path):
    results = tmp_path / "urls.jsonl"
    assert (read_profile(results, "a.test"), list(tmp_path.iterdir())) == (None, [])
    with closing(History(get_history_path(results))) as history:
        history.save_profiles([("a.test", b"old"), ("a.test", b"new")])
        assert (history.get_profile("a.test"), history.get_profile("b.test")) == (b"new", None)
        with pytest.raises(CrawlerError, match="locked"):
            read_profile(results, "a.test")
    assert read_profile(results, "a.test") == b"new"


@pytest.mark.parametrize("corrupt", ['{"id":"ab","title":"潮'.encode()[:-1], bytes(300) + b"\n"])
def test_run_resumes_after_partial_or_corrupt_line(crawler, corrupt):
    crawler.crawl([*URLS, A], stop_after=2)
    with crawler.results.open("ab") as file:
        file.write(corrupt)
    crawler.crawl([*URLS, A])
    assert list(crawler.engine.requests) == URLS[2:]
    assert sorted(record.line for record in read_records(crawler.results)) == [*range(1, 8)]
    assert (crawler.summary.records, find_rotated_files(crawler.results)) == (7, [])


def test_public_list_cannot_name_private_address(crawler):
    for allow_private, expected in [(False, [PUBLIC]), (True, [PRIVATE, PUBLIC])]:
        records = crawler.crawl([PRIVATE, PUBLIC], source_host="a.com", allow_private=allow_private)
        assert list(crawler.engine.requests) == expected
        assert records[PRIVATE].error == (None if allow_private else "private_address")


def test_record_from_future_is_stale_and_goes_first(crawler):
    next_year = format_timestamp(time.time() + 365 * 86400)
    crawler.crawl(URLS[:3], {URLS[2]: make_page("A", fetched_at=next_year), A: make_error()})
    crawler.crawl(URLS[:3], refresh_after="7d")
    assert list(crawler.engine.requests) == [URLS[2], A]


def test_noindex_follows_header_of_304(crawler):
    def respond(url):
        if crawler.engine.requests[url].validators:
            return Record(status=304, noindex=has_header)
        return make_page("Tides", etag="a", noindex=has_header)

    for has_header in (False, True, True, False, False):
        crawler.crawl([A], respond)
        assert crawler.sync_index() == ({} if has_header else {A: "Tides"})


def test_history_size_follows_list(crawler):
    sizes = []
    for run in range(4 * RETENTION_RUNS):
        urls = make_urls(f"h{run:02}.test", 100)
        crawler.crawl([A, *urls], {A: make_error()} if run else {}, keep=0)
        with closing(History(get_history_path(crawler.results))) as history:
            history.save_profiles([(f"h{run:02}.test", bytes(20_000))])
        sizes.append(get_history_path(crawler.results).stat().st_size)
    assert sizes[-1] < 1.1 * sizes[2 * RETENTION_RUNS]
    assert read_profile(crawler.results, f"h{run - 1:02}.test")
    assert get_changes(crawler.crawl([A, urls[0]])) == ["same", "same"]


def test_unmodified_history_is_not_checked_again(crawler, monkeypatch):
    checks = []
    monkeypatch.setattr(History, "_check_integrity", lambda self: checks.append(1) or True)
    for stop_after in (None, None, 2, None):
        crawler.crawl(URLS, stop_after=stop_after)
    assert not checks
    get_history_path(crawler.results).touch()
    crawler.crawl(URLS)
    assert len(checks) == 1


def test_reader_returns_last_good_record_unless_page_has_gone(crawler):
    records = crawler.crawl([A, B])
    crawler.crawl([A, B], {A: make_error(), B: NOT_FOUND})
    crawler.crawl([A, B], {A: make_error(), B: make_wall()})
    with closing(HistoryReader(crawler.results)) as reader:
        assert [reader.get_last_good(records[url].id) for url in (A, B)] == [records[A], None]


def test_failed_hosts_names_only_hosts_that_had_titles_and_have_none(crawler):
    never_good, partly_good = "http://c.test/", [B, "http://b.test/news/2"]
    urls = [*URLS, *partly_good, never_good]
    crawler.crawl(urls, {never_good: make_error(), URLS[1]: NOT_FOUND})
    errors = dict.fromkeys([*URLS, B, never_good], make_error("dns"))
    crawler.crawl(urls, errors | {A: make_error("timeout"), URLS[1]: make_error("connect")})
    assert crawler.summary.failed_hosts == {"a.test": "dns"}
