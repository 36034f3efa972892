"""`sync` against real servers."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.indexing.results_files import make_failure, make_record, write_results
from tests.loopback import get_headline, html, make_response
from tests.running import ROOT

A, B, C = "https://a.test/1", "https://b.test/1", "https://c.test/1"


@pytest.fixture
def run_sync(cli_runner, server_index):
    def run(records, *options, code=0):
        write_results(cli_runner.directory / "r.jsonl", records)
        target = "--to", server_index.url, "--index", server_index.name
        return cli_runner.run("sync", "r.jsonl", *target, *options, code=code)

    return run


def test_created_index_is_searchable_in_chinese(run_sync, server_index):
    records = [
        make_record(A, "2026-03-04", published_at="2026-03-04"),
        make_record(
            B, "候鸟为什么不会迷路", description="导航", published_at="2026-03-04T08:00+08:00"
        ),
        make_record(C, "绿茶用多少度的水泡最好喝，时候到了", language="zh"),
    ]
    assert "Sent 3 records" in run_sync(records).stderr
    assert list(server_index.get_titles("候鸟")) == [B]
    assert server_index.search("迷路")[0]["description"] == "导航"
    assert server_index.search("绿茶")[0]["language"] == "zh"
    assert "Sent 0 records" in run_sync(records).stderr


@pytest.mark.parametrize("damage", ["drop_index", "delete_documents"])
def test_lost_index_is_refilled_including_failing_urls(run_sync, server_index, damage):
    run_sync([make_record(A), make_record(B), make_record(C)])
    getattr(server_index, damage)()
    records = [make_record(A), make_failure(B), make_failure(C, error="http_error", status=404)]
    assert "refilling" in run_sync(records, "--delete", "--max-delete", "1").stderr
    assert server_index.get_titles() == {A: "A title", B: "A title"}


def test_loss_is_detected_in_shared_index(run_sync, server_index):
    others = [make_record(B), make_record(C)]
    run_sync([make_record(A)])
    server_index.delete_documents()
    run_sync(others, "--state", "other.sqlite")
    run_sync([make_record(A)])
    assert set(server_index.get_titles()) == {A, B, C}


def test_rejected_document_is_reported_and_retried(run_sync, server_index):
    """OpenSearch cannot map the object, and Meilisearch finds no coordinates in it."""
    records = [make_record(f"{A}/{n}", meta={"_geo": {"lat": 1, "lng": n}}) for n in range(9)]
    options = "--fields", "url,title,_geo"
    run_sync(records[:1], *options)
    if hasattr(server_index, "run_task"):
        server_index.run_task("PATCH", "/settings", {"sortableAttributes": ["_geo"]})
    records[4].meta = {"_geo": {"lat": "north", "lng": 0}}
    for _ in range(2):
        assert re.findall(r"rejected (\S+):", run_sync(records, *options, code=3).stderr) == [
            f"{A}/4"
        ]
        assert len(server_index.get_titles()) == 8
    records[4].meta = None
    assert "Sent 1 record;" in run_sync(records, *options).stderr


def test_batch_over_payload_limit_is_split(run_sync, server_index):
    run_sync([make_record(f"{A}/{n}", text="word " * 60_000) for n in range(5)])
    assert len(server_index.get_titles()) == 5


def test_first_sync_adopts_existing_index(run_sync, server_index, cli_runner):
    run_sync(records := [make_record(A), make_record(B), make_record(C)], "--state", "other.sqlite")
    write_results(cli_runner.directory / "older.jsonl", records)
    records = [make_record(A), make_failure(B, error="http_error", status=404, previous_title="x")]
    run_sync(records, "--delete", "--max-delete", "1", "--state", "second.sqlite")
    assert set(server_index.get_titles()) == {A, C}
    run_sync(records, "--delete", "--max-delete", "1", "--since", "older.jsonl")
    assert set(server_index.get_titles()) == {A}


def test_dry_run_lists_held_deletions_and_changes_nothing(run_sync, server_index, cli_runner):
    records = [make_record(f"{A}/{n}") for n in range(30)]
    assert len(run_sync(records, "--dry-run").stdout.splitlines()) == 30
    assert not list(cli_runner.directory.glob("*.sqlite"))
    run_sync(records)
    lines = run_sync([make_record(B)], "--delete", "--dry-run", code=2).stdout.splitlines()
    assert {change["url"]: change["action"] for change in map(json.loads, lines)} == {
        B: "upsert"
    } | {record.url: "hold" for record in records}
    assert len(server_index.get_titles()) == 30
    assert "of a.test" in run_sync([make_record(B)], "--delete", code=2).stderr
    assert len(server_index.get_titles()) == 31


def test_nightly_job_from_docs(http_server, cli_runner, server_index):
    manual = (ROOT / "docs" / "nightly.md").read_text("utf-8")
    script = re.search(r"```sh\n(.*\n.* sync .*)\n```", manual)[1]
    script = script.replace("http://127.0.0.1:9200", server_index.url)
    script = script.replace("--index pages", f"--index {server_index.name}")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

    def run_job():
        environment = os.environ | {"PATH": path}
        subprocess.run(["sh", "-c", script], cwd=cli_runner.directory, env=environment, check=True)
        return server_index.get_titles()

    site = http_server.site()
    cli_runner.list(site.urls(20))
    expected = {site.url(f"/{n}"): get_headline(str(n)) for n in range(20)}
    assert run_job() == expected

    cli_runner.list(site.urls(19))
    site.routes |= {"/0": make_response(html("潮汐的原理与观测")), "/1": make_response(status=410)}
    site.routes["/2"] = make_response(status=401)
    expected[site.url("/0")] = "潮汐的原理与观测"
    del expected[site.url("/1")], expected[site.url("/19")]
    assert run_job() == expected

    server_index.drop_index()
    next(cli_runner.directory.glob("output/*.sync-*")).write_bytes(b"damaged" * 1000)
    assert run_job() == expected  # The document of /2 comes from the history.
