import gzip
import json
import shutil
import subprocess

import pytest

from tests.indexing.results_files import make_record, write_results
from tests.loopback import html, make_response

COMPARED_FIELDS = (
    "raw_title",
    "title",
    "removed",
    "title_source",
    "confidence",
    "encoding",
    "error",
)


def test_demo_titles_reach_report_and_export(cli_runner, run_main):
    cli_runner.run("demo")
    records = cli_runner.records(cli_runner.directory / "output" / "demo.jsonl")
    assert [record["title"] or record["error"] for record in records] == [
        "Why there are two tides a day",
        "Wi-Fi 7 tested - and found wanting",
        "Sourdough: Why Yours Is Flat",
        "Night trains return to the northern coast",
        "候鸟为什么不会迷路",
        "绿茶用多少度的水泡最好喝",
        "2025-03-05 城东片区停水通知",
        "逛夜市必吃的五種小吃",
        "冷めてもおいしいお弁当のコツ",
        "关于开展节水型校园创建工作的通知",
        "Library to open on Sundays from March",
        "http_error",
        "blocked",
    ]
    run_main("report", "output/demo.jsonl", "-o", "report.html")
    assert "候鸟为什么不会迷路" in (cli_runner.directory / "report.html").read_text("utf-8")
    table = run_main("export", "output/demo.jsonl", "--format", "csv").out
    assert "逛夜市必吃的五種小吃" in table
    for own_file in ("demo.jsonl", "demo.history.sqlite", "demo.summary.json"):
        run_main(
            "export", "output/demo.jsonl", "--format", "csv", "-o", f"output/{own_file}", code=2
        )


def test_explain_reads_a_url_or_a_file(http_server, cli_runner, run_main):
    page = html("候鸟为什么不会迷路", "青芦网").encode("gbk")
    (cli_runner.directory / "page.html").write_bytes(page)
    site = http_server.site(
        {"/a": make_response(status=302, location="/b"), "/b": make_response(page)},
        make_response(status=404),
    )
    for name in ("page.html", site.url("/a")):
        assert "Title       候鸟为什么不会迷路\n" in cli_runner.run("explain", name).stdout
    assert "HTTP 404" in cli_runner.run("explain", site.url("/c"), code=1).stderr
    assert "neither a file nor a URL" in run_main("explain", "absent.html", code=2).err


def test_purify_reads_a_directory(cli_runner, run_main):
    (cli_runner.directory / "pages").mkdir()
    cli_runner.write("pages/a.html", html("Why owls hunt at dusk"))
    (cli_runner.directory / "pages/b.html.gz").write_bytes(
        gzip.compress(html("Plum tart").encode())
    )
    cli_runner.write("pages/c.html", "")
    cli_runner.run("purify", "pages")
    records = cli_runner.records(cli_runner.directory / "output" / "pages.jsonl")
    titles = [record["title"] or record["error"] for record in records]
    assert titles == ["Why owls hunt at dusk", "Plum tart", "no_title"]
    assert "absent" in run_main("purify", "absent", code=2).err
    (cli_runner.directory / "other").mkdir()
    cli_runner.write("other/pages.html", "")
    assert "-o" in run_main("purify", "other/pages.html", code=2).err


def test_purify_exits_3_when_every_page_fails(cli_runner):
    cli_runner.run("purify", cli_runner.write("urls.html", ""), code=3)
    assert (cli_runner.summary()["finished"], cli_runner.summary()["exit_code"]) == (True, 3)


def test_refused_export_leaves_files_unchanged(cli_runner, run_main):
    write_results(cli_runner.directory / "older.jsonl", [make_record("https://a.test/")])
    write_results(cli_runner.directory / "cut.jsonl", [])
    files = (
        cli_runner.write("bulk", "previous content"),
        cli_runner.write("state", "previous content"),
    )
    options = ["--format", "bulk", "--since", "older.jsonl", "--delete", "-o", "bulk"]
    assert (
        "--max-delete"
        in run_main("export", "cut.jsonl", *options, "--save-state", "state", code=2).err
    )
    assert [(cli_runner.directory / name).read_text() for name in files] == ["previous content"] * 2
    assert (
        "a file each"
        in run_main("export", "cut.jsonl", *options, "--save-state", "bulk", code=2).err
    )


@pytest.mark.skipif(not shutil.which("wget"), reason="needs wget")
def test_a_warc_from_wget_gives_the_records_of_a_crawl(http_server, cli_runner):
    gbk = make_response(html("候鸟为什么不会迷路", "青芦网").encode("gbk"))
    site = http_server.site({"/1": gbk, "/2": make_response(html("Gone"), status=404)})
    cli_runner.list(site.urls(3))
    wget = ["wget", "-q", "-i", "urls.txt", "-O", "bodies", "--warc-file", "saved"]
    subprocess.run(wget, cwd=cli_runner.directory, timeout=30, check=False)
    saved = map(
        json.loads, cli_runner.run("purify", "saved.warc.gz", "-o", "-").stdout.splitlines()
    )

    def get_compared_fields(records):
        return {each["id"]: [each[key] for key in ("status", *COMPARED_FIELDS)] for each in records}

    assert get_compared_fields(saved) == get_compared_fields(cli_runner.crawl())
