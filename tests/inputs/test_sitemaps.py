"""Remote lists and their snapshots, loaded through a stub of the downloader's `fetch`."""

import asyncio
import gzip
import hashlib
import json

import pytest
from msgspec.structs import replace

from crawler.core.errors import UsageError
from crawler.core.messages import FetchError, Response
from crawler.core.record import FailedSitemap
from crawler.inputs import sitemaps
from crawler.inputs.snapshots import GRACE_RUNS
from crawler.inputs.sources import Sources

SITE = "https://example.com"
ROOT = f"{SITE}/map.xml"


def make_urlset(*paths):
    urls = "".join(f"<url><loc>{SITE}/{path}</loc></url>" for path in paths)
    return f"<urlset>{urls}</urlset>".encode()


def make_index(*urls):
    children = "".join(f"<sitemap><loc>{url}</loc></sitemap>" for url in urls)
    return f"<sitemapindex>{children}</sitemapindex>".encode()


def make_feed(*paths):
    items = "".join(f"<item><link>{SITE}/{path}</link></item>" for path in paths)
    return f"<rss><channel>{items}</channel></rss>".encode()


class Run:
    """Reads `lists` once. `routes` maps a path to its body, Response or FetchError."""

    def __init__(self, routes, *lists, output=None, resume=None, **patterns):
        self.routes, self.requests = routes, []
        self.sources = Sources([*map(str, lists)] or [ROOT], **patterns)
        self.sources.validate_files()
        self.rows = asyncio.run(self._read_rows(output, resume))
        self.paths = [row.url.removeprefix(SITE + "/") for row in self.rows]
        self.is_complete = not self.sources.incomplete_lists

    async def _read_rows(self, output, resume):
        await self.sources.load_snapshots(self._fetch, output, resume)
        if output:
            self.sources.save_snapshots(output)
        return [row async for batch in self.sources.read_batches(None) for row in batch]

    async def _fetch(self, url, source_host, *, credentials, **_):
        self.requests.append((url, source_host, credentials))
        response = self.routes.get(url.removeprefix(SITE), Response(404))
        if isinstance(response, FetchError):
            return response
        response = Response(200, response) if isinstance(response, bytes) else response
        return replace(response, url=response.url or url)


@pytest.fixture
def output(tmp_path):
    return tmp_path / "results.jsonl"


def test_robots_txt_leads_through_nested_compressed_and_cyclic_indexes():
    inner = gzip.compress(make_index(f"{SITE}/top.xml", "/deep.xml.gz"))
    twice_compressed = gzip.compress(gzip.compress(make_urlset("d")))
    routes = {
        "/robots.txt": f"Disallow: /x\nsitemap: /top.xml\nSitemap: {SITE}/feed".encode(),
        "/top.xml": make_index(f"{SITE}/top.xml", "/inner.xml.gz", "/text", "/text"),
        "/inner.xml.gz": inner,
        "/deep.xml.gz": Response(200, twice_compressed, content_encoding="gzip"),
        "/text": f"{SITE}/b\n{SITE}/c\n".encode(),
        "/feed": Response(200, b"<rss><item><link>a</link></item></rss>", url=f"{SITE}/moved"),
    }
    run = Run(routes, f"{SITE}/robots.txt")
    assert (run.paths, run.sources.failed_sitemaps, run.is_complete) == (list("abcd"), [], True)
    assert [(row.list, row.line, row.source_host) for row in run.rows] == [
        (f"{SITE}/robots.txt", line, "example.com") for line in (1, 2, 3, 4)
    ]
    assert [source_host for _, source_host, _ in run.requests] == [None] + ["example.com"] * 5


@pytest.mark.parametrize(
    "page",
    [b"<!doctype html><title>A</title>", b'<a href="http://b.example/">', b"%PDF-1.7", b"[]", b""],
)
def test_page_url_is_its_own_entry(page):
    run = Run({"/a": page}, f"{SITE}/a", exclude=("*",))
    assert (run.paths, run.sources.failed_sitemaps, run.is_complete) == (["a"], [], True)
    assert run.rows[0].source_host is None


def test_empty_sitemap_has_no_entries():
    assert Run({"/map.xml": make_urlset()}).paths == []


def test_local_index_is_followed(tmp_path):
    (tmp_path / "index.xml").write_bytes(make_index(f"{SITE}/1.xml"))
    assert Run({"/1.xml": make_urlset("a")}, tmp_path / "index.xml").paths == ["a"]


def test_parser_error_reaches_the_consumer(tmp_path):
    (tmp_path / "map.xml").write_bytes(make_urlset("a", "b")[:-20])
    with pytest.raises(UsageError, match="truncated XML"):
        Run({}, tmp_path / "map.xml")


def test_password_goes_to_its_origin_only_and_is_never_stored(output):
    routes = {
        "/map.xml": make_index(f"{SITE}/1.xml", "https://bob:secret@example.org/2.xml"),
        "/1.xml": b"<urlset><url><loc>https://eve:secret@example.com/</loc></url></urlset>",
    }
    run = Run(routes, "https://ann:secret@example.com/map.xml", output=output)
    assert [credentials for *_, credentials in run.requests] == ["ann:secret", "ann:secret", None]
    [path] = output.parent.iterdir()
    assert "secret" not in repr([run.sources.failed_sitemaps, run.rows, path, path.read_text()])


@pytest.mark.parametrize(
    ("limit", "cause"),
    [("MAX_DEPTH", "3 deep"), ("MAX_SITEMAPS", "3 sitemaps"), ("MAX_ENTRIES", "3 entries")],
)
def test_infinite_site_is_bounded(monkeypatch, limit, cause):
    monkeypatch.setattr(sitemaps, limit, 3)
    routes = {f"/{n}": make_index(f"{SITE}/pages", f"{SITE}/{n + 1}") for n in range(99)}
    run = Run(routes | {"/pages": make_urlset(*"abcd")}, f"{SITE}/0")
    assert cause in run.sources.failed_sitemaps[0].cause
    assert (len(run.requests) < 6, run.is_complete) == (True, False)


FAILURES = {
    "HTTP 404": Response(404),
    "HTTP 503": Response(503),
    "timeout": FetchError("timeout", "no response"),
    "not a sitemap, a feed": b"<!doctype html><title>Back soon</title>",
    "not a sitemap or a feed": b"",
    "truncated XML": make_urlset("b", "c")[:30],
    "incomplete": Response(200, f"{SITE}/b\n{SITE}".encode(), is_incomplete=True),
    "is incomplete": gzip.compress(make_urlset("b", "c"))[:-9],
}
ROUTES = {
    "/map.xml": make_index("/1.xml", "/2.xml"),
    "/1.xml": make_urlset("a"),
    "/2.xml": make_urlset("b", "c"),
}


@pytest.mark.parametrize("cause", FAILURES)
@pytest.mark.parametrize("path", ["/map.xml", "/2.xml"])
def test_failed_sitemap_keeps_its_entries(output, path, cause):
    failing_routes = ROUTES | {path: FAILURES[cause]}
    for _ in range(GRACE_RUNS):  # A partial snapshot never counts as complete.
        run = Run(failing_routes, output=output)
        assert (run.paths, run.is_complete) == (["a" if path == "/2.xml" else "map.xml"], False)
    Run(ROUTES, output=output)
    for _ in range(GRACE_RUNS + 2):
        run = Run(failing_routes, output=output)
        assert (run.paths, run.is_complete) == (["a", "b", "c"], True)
        [failure] = run.sources.failed_sitemaps
        assert (failure.list, failure.url, cause in failure.cause) == (ROOT, SITE + path, True)
    assert Run(ROUTES | {"/2.xml": make_urlset("c")}, output=output).paths == ["a", "c"]


@pytest.mark.parametrize("status", [404, 500])
@pytest.mark.parametrize("has_snapshot", [True, False])
def test_persistent_failure_does_not_grow_the_snapshot(output, status, has_snapshot):
    if has_snapshot:
        Run(ROUTES, output=output)
    for number in range(GRACE_RUNS + 3):
        routes = {"/map.xml": make_index(f"/day{number}", "/2.xml"), "/2.xml": Response(status)}
        run = Run(routes | {f"/day{number}": make_urlset(number)}, output=output)
    assert run.paths == [str(number), *["b", "c"] * has_snapshot]
    assert run.is_complete == (status == 404)  # The dropped pages may have moved to 2.xml.


def test_page_that_moves_to_a_failed_sitemap_stays_listed(output):
    Run(ROUTES, output=output)
    run = Run(ROUTES | {"/1.xml": make_urlset("d"), "/2.xml": Response(500)}, output=output)
    assert run.paths == ["d", "a", "b", "c"]


def test_format_2_snapshot_resumes_and_is_not_trusted_as_complete(output):
    Run(ROUTES, output=output)
    [path] = output.parent.iterdir()
    path.write_bytes(content := f"example.com\t{SITE}/a\nexample.com\t{SITE}/b\n".encode())
    digest = hashlib.sha256(hashlib.sha256(content).digest()).hexdigest()
    run = Run({}, output=output, resume=digest)
    assert (run.paths, run.requests, run.rows[0].source_host) == (["a", "b"], [], "example.com")
    path.write_bytes(content)
    for _ in range(GRACE_RUNS + 1):
        run = Run(ROUTES | {"/2.xml": Response(500)}, output=output)
        assert (run.paths, run.is_complete) == (["a", "b"], False)


def test_run_resumes_from_its_snapshot_unless_another_list_changed(output):
    (text_list := output.with_name("more.txt")).write_text(f"{SITE}/x")
    first = Run(ROUTES | {"/2.xml": Response(500)}, ROOT, text_list, output=output)
    digest = first.sources.compute_digest()
    run = Run(ROUTES, ROOT, text_list, output=output, resume=digest)
    assert (run.paths, run.requests, run.sources.compute_digest()) == (["a", "x"], [], digest)
    assert run.sources.failed_sitemaps == [FailedSitemap(ROOT, f"{SITE}/2.xml", "HTTP 500")]
    text_list.write_text(f"{SITE}/y")
    assert Run(ROUTES, ROOT, text_list, output=output, resume=digest).paths == [*"abcy"]
    Run({}, text_list, output=output)
    assert list(output.parent.iterdir()) == [text_list]


JSON_FEED = {"version": "https://jsonfeed.org/version/1.1", "items": [{"url": f"{SITE}/a"}]}


@pytest.mark.parametrize("feed", [make_feed("a"), json.dumps(JSON_FEED).encode()])
def test_feeds_are_identified(output, feed):
    (file := output.with_name("feed")).write_bytes(feed)
    run = Run(
        {"/map.xml": feed, "/1.xml": make_urlset("b")}, ROOT, file, f"{SITE}/1.xml", output=output
    )
    assert (run.paths, run.is_complete) == (["a", "a", "b"], True)
    assert run.sources.feeds == [ROOT, str(file)]
    assert Run({}, output=output).sources.feeds == [ROOT]


def test_patterns_filter_only_sitemaps_and_feeds(tmp_path):
    paths = ["news/1", "news/old/2", "about"]
    files = {"map": make_urlset(*paths), "feed": make_feed(*paths), "text": f"{SITE}/x".encode()}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    patterns = {"include": ("*/news/*",), "exclude": ("*/news/old/*",)}
    run = Run({"/map.xml": files["map"]}, ROOT, tmp_path, **patterns)
    assert run.paths == ["news/1", "news/1", "news/1", "x"]
