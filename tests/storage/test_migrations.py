"""format1/ and format2/ are as title-crawler 1.0.0 and 2.0.0 wrote them, through a loopback proxy.

In the second run of `finished`, wall.test showed a wall, /gone returned 404 and /removed a
not-found page. In format 1, the robots.txt of down.test returned 500. In format 2, /moved
redirected to the home page, /edited changed, and loaded.jsonl is the first run's export state.
`unfinished` stopped at its deadline.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from crawler import Record
from crawler.core.files import find_rotated_files
from crawler.storage.history import HistoryReader, get_history_path, read_profile
from crawler.storage.results import read_records
from tests.loopback import get_headline
from tests.storage.simulated_crawl import (
    NOT_FOUND,
    SimulatedCrawler,
    load_export,
    make_error,
    make_page,
    make_urls,
    make_wall,
)

TIDES, GONE, REMOVED, EDITED = (
    f"http://news.test/{name}" for name in ("tides", "gone", "removed", "edited")
)
WALLED = make_urls("wall.test", 5)
each_format = pytest.mark.parametrize("version", [1, 2])


def copy_fixture(version, name, directory):
    source = Path(__file__).with_name(f"format{version}") / name
    shutil.copytree(source, directory, dirs_exist_ok=True)
    return (directory / "results").rename(directory / "output") / "urls.jsonl"


@pytest.fixture
def results(tmp_path, version):
    return copy_fixture(version, "finished", tmp_path)


def make_original_page(url):
    return make_page(get_headline(url.rpartition("/")[2]))


@each_format
def test_results_open_whole(results, version, cli_runner):
    lines = map(json.loads, results.read_bytes().splitlines())
    records = {record.url: record for record in read_records(results)}
    assert all(line.items() <= records[line["url"]].to_dict().items() for line in lines)
    assert (records[GONE].cause, records[REMOVED].cause) == (None, "removed")
    edited = {EDITED: "A new headline"} if version == 2 else {}
    assert load_export({}, results) == {TIDES: get_headline("tides")} | edited
    cli_runner.run("report", results, "-o", report := results.with_name("report.html"))
    assert "Become a member today" in report.read_text("utf-8")
    with closing(HistoryReader(results)) as reader:
        assert reader.get_last_good(records[WALLED[0]].id).title == get_headline("0")


@each_format
def test_history_keeps_titles_and_rotated_outputs(results):
    assert read_profile(results, "down.test") is None
    content, crawler = results.read_bytes(), SimulatedCrawler(results.parent)
    records = crawler.crawl([TIDES, GONE, *WALLED], make_original_page, keep=1)
    assert {record.change for record in records.values()} == {"same"}
    assert not any(request.validators for request in crawler.engine.requests.values())
    assert [path.read_bytes() for path in find_rotated_files(results)] == [content]
    assert crawler.summary.format == 3


@each_format
def test_wall_from_before_upgrade_stays_out(results):
    crawler = SimulatedCrawler(results.parent)
    for _ in range(3):
        crawler.crawl(WALLED, make_wall("Become a member today"))
        assert crawler.sync_index().get(WALLED[0]) in (None, get_headline("0"))


@pytest.mark.parametrize("version", [1])
def test_history_drops_meta_of_format_1(results):
    with closing(sqlite3.connect(get_history_path(results))) as database, database:
        padded = (
            'replace(record, \'"meta":{\', \'"meta":{"a":"\' || hex(zeroblob(50000)) || \'",\')'
        )
        database.execute(f"UPDATE pages SET record = CAST({padded} AS BLOB)")
    assert get_history_path(results).stat().st_size > 800_000
    SimulatedCrawler(results.parent).crawl([TIDES, GONE, REMOVED, *WALLED], make_original_page)
    assert get_history_path(results).stat().st_size < 100_000


@each_format
def test_first_export_deletes_what_older_version_left_in_index(results, version):
    load_export(index := {}, find_rotated_files(results)[0])
    responses = {TIDES: make_error(), GONE: NOT_FOUND, WALLED[0]: make_page("Edited")}
    SimulatedCrawler(results.parent).crawl(list(responses), responses)
    since = results.with_name("loaded.jsonl") if version == 2 else find_rotated_files(results)[-1]
    titles = load_export(index, results, "--since", str(since), "--delete", "--max-delete", "1")
    assert titles == {TIDES: get_headline("tides"), WALLED[0]: "Edited"}


@pytest.mark.parametrize(
    ("version", "source", "record_count"),
    [(1, "urls.csv", 4), (2, "http://news.test/sitemap.xml", 3)],
)
def test_unfinished_run_resumes(http_server, cli_runner, tmp_path, version, source, record_count):
    results, proxy = copy_fixture(version, "unfinished", tmp_path), http_server.site()
    before = cli_runner.records()
    cli_runner.run(source, "-o", results, "--proxy", proxy.origin)
    assert proxy.paths == ["/slow"]
    records = cli_runner.records()
    assert before[0].items() <= records[0].items()
    assert all(tuple(record) == Record.__struct_fields__ for record in records)
    summary = cli_runner.summary()
    assert (summary["format"], summary["finished"], summary["records"]) == (3, True, record_count)
    assert find_rotated_files(results) == []
