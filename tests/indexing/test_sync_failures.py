"""`sync` against a mock of Elasticsearch that throttles, stalls and refuses."""

import asyncio
import base64
import json
import threading
import time
from email.utils import formatdate

import pytest

from crawler.core.errors import CrawlerError, UsageError
from crawler.indexing import search_client
from crawler.indexing.options import ExportOptions
from crawler.indexing.sync import sync_results
from tests.indexing.fake_index import FakeIndex
from tests.indexing.results_files import make_record, write_results
from tests.loopback import make_response

A, B, C = "https://a.test/1", "https://b.test/1", "https://c.test/1"


class MockServer(FakeIndex):
    def __init__(self, http_server):
        super().__init__()
        self.site = http_server.site(default=self.handle_request)
        self.bulk_responses = []  # Returned in place of applying the next bulk requests.
        self.is_stalling, self.has_stalled = False, threading.Event()

    async def handle_request(self, request):
        body = await request.reader.readexactly(int(request.headers.get("content-length", 0)))
        if request.path.endswith("/_bulk"):
            if self.bulk_responses:
                return self.bulk_responses.pop(0)
            self.load_bulk(body)
            if self.is_stalling:  # The changes are applied, but never acknowledged.
                self.has_stalled.set()
                await asyncio.sleep(100)
            return make_response('{"errors": false}')
        if "/_doc/" in request.path and request.path.rpartition("/")[2] not in self.documents:
            return make_response("{}", status=404)
        return make_response(
            json.dumps({"version": {"number": "9.1.0"}, "count": len(self.documents)})
        )


@pytest.fixture
def server(http_server):
    return MockServer(http_server)


@pytest.fixture
def delays(monkeypatch):
    monkeypatch.setattr(search_client.time, "sleep", (delays := []).append)
    return delays


def run_sync(directory, url, records, index="pages"):
    results = write_results(directory / "r.jsonl", records)
    return sync_results(str(results), url, ExportOptions(index=index, delete=True, max_delete=1))


def test_429_is_retried_for_requests_and_for_actions(tmp_path, server, delays):
    items = [{"update": {"status": 429, "error": {"type": "rejected_execution"}}}]
    throttled = make_response(json.dumps({"errors": True, "items": items}))
    server.bulk_responses = [make_response(status=429, retry_after=7), throttled]
    assert run_sync(tmp_path, server.site.origin, [make_record(A)]).upserted == 1
    assert (server.titles, delays) == ({A: "A title"}, [7, 0.25])


def test_retry_after_may_be_a_date(tmp_path, server, delays):
    date = formatdate(time.time() + 200, usegmt=True)
    server.bulk_responses = [make_response(status=503, retry_after=date)]
    run_sync(tmp_path, server.site.origin, [make_record(A)])
    [delay] = delays
    assert 100 < delay <= 200


@pytest.mark.parametrize(
    ("responses", "message"),
    [
        ([make_response(status=429)] * search_client.MAX_ATTEMPTS, "HTTP 429"),
        ([make_response("<h1>Sign in</h1>")], "unexpected response"),
    ],
)
def test_changes_stay_pending_after_server_error(tmp_path, server, delays, responses, message):
    server.bulk_responses = list(responses)
    with pytest.raises(CrawlerError, match=message):
        run_sync(tmp_path, server.site.origin, [make_record(A)])
    run_sync(tmp_path, server.site.origin, [make_record(A)])
    assert server.titles == {A: "A title"}


def test_kill_before_acknowledgement_loses_nothing(cli_runner, server):
    run_sync(cli_runner.directory, server.site.origin, [make_record(A)])
    write_results(cli_runner.directory / "r.jsonl", [make_record(A, "Edited"), make_record(B)])
    server.is_stalling = True
    process = cli_runner.start("sync", "r.jsonl", "--to", server.site.origin, "--index", "pages")
    assert server.has_stalled.wait(60)
    with pytest.raises(CrawlerError, match="another sync"):
        run_sync(cli_runner.directory, server.site.origin, [])
    process.kill()
    process.wait()
    assert server.titles == {A: "Edited", B: "A title"}

    server.is_stalling = False  # The next run reverts both unacknowledged changes.
    run_sync(cli_runner.directory, server.site.origin, [make_record(A)])
    assert server.titles == {A: "A title"}


@pytest.mark.parametrize(
    ("variables", "header"),
    [
        ({"ELASTIC_API_KEY": "s3cret"}, "ApiKey s3cret"),
        (
            {"SEARCH_USERNAME": "ann", "SEARCH_PASSWORD": "s3cret%41:/"},
            "Basic " + base64.b64encode(b"ann:s3cret%41:/").decode(),
        ),
    ],
)
def test_credentials_reach_no_log_or_file(cli_runner, server, monkeypatch, variables, header):
    for name, value in (variables | {"MEILI_API_KEY": "other-key"}).items():
        monkeypatch.setenv(name, value)
    server.bulk_responses = [make_response(f"invalid: {header}", status=401)]
    write_results(cli_runner.directory / "r.jsonl", [make_record(A)])
    target = "--to", server.site.origin, "--index", "pages"
    log = cli_runner.run("sync", "r.jsonl", *target, "-v", "--log-format", "json", code=1).stderr
    assert "HTTP 401" in json.loads(log.splitlines()[-1])["message"]
    assert {request.headers.get("authorization") for request in server.site.log} == {None, header}
    content = log.encode() + b"".join(path.read_bytes() for path in cli_runner.directory.iterdir())
    assert b"s3cret" not in content and header.split()[1].encode() not in content


def test_invalid_target_is_refused(tmp_path, server, http_server, closed_port, delays):
    with pytest.raises(UsageError, match="takes no credentials") as error:
        run_sync(tmp_path, server.site.origin.replace("//", "//ann:s3cret@"), [])
    assert "s3cret" not in str(error.value)
    with pytest.raises(UsageError, match="must name one index"):
        run_sync(tmp_path, server.site.origin, [], index="pages,*")
    with pytest.raises(UsageError, match="is not OpenSearch"):
        run_sync(tmp_path, http_server.site().origin, [])
    with pytest.raises(CrawlerError, match="refused"):
        run_sync(tmp_path, f"http://127.0.0.1:{closed_port}", [])
