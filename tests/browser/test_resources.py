"""A page's requests and their limits, with no browser."""

import asyncio
import gzip
from itertools import count

from crawler.browser import resources
from crawler.browser.resources import PageResources, ResourceRequest, ScriptCache
from crawler.core.messages import Response
from crawler.core.urls import parse_input_url

IDS = map(str, count())


def make_request(url, resource_type="XHR", redirected_from=None):
    return ResourceRequest(
        next(IDS), redirected_from, resource_type, "GET", parse_input_url(url), {}, None
    )


def make_page(sent, response, origin="http://app.test", scripts=None):
    async def send(request, source):
        sent.append((request.url.host, source))
        await asyncio.sleep(0)
        return response

    return PageResources(origin, origin.removeprefix("http://"), send, scripts or ScriptCache())


def get_resources(*pairs):
    async def gather_resources():
        return await asyncio.gather(*(page.get_resource(request) for page, request in pairs))

    return asyncio.run(gather_resources())


def test_address_rules_use_source_host_of_each_hop():
    app = make_page(sent := [], Response(302))
    first = make_request("http://cdn.test/data")
    get_resources((app, first), (app, make_request("http://inner.test/", redirected_from=first.id)))
    assert sent == [("cdn.test", "app.test"), ("inner.test", "cdn.test")]


def test_cacheable_script_is_shared_within_origin():
    def count_fetches(origins, headers=()):
        sent, scripts, response = [], ScriptCache(), Response(200, b"run()", headers=headers)
        pages = [make_page(sent, response, origin, scripts) for origin in origins]
        received = get_resources(
            *((each, make_request("http://cdn.test/a.js", "Script")) for each in pages)
        )
        assert [script.body for script in received] == [b"run()"] * 2
        return len(sent)

    same = ["http://app.test"] * 2
    assert count_fetches(same) == 1
    assert count_fetches(["http://app.test", "http://other.test"]) == 2
    assert count_fetches(same, (("Cache-Control", "no-store"),)) == 2
    assert count_fetches(same, (("Set-Cookie", "a=1"),)) == 2


def test_request_and_byte_limits_per_page(monkeypatch):
    app = make_page(sent := [], Response(200, b"0123456789"))
    get_resources(*((app, make_request("http://app.test/")) for _ in range(600)))
    assert len(sent) == resources.MAX_REQUESTS_PER_PAGE
    monkeypatch.setattr(resources, "MAX_BYTES_PER_PAGE", 15)
    app = make_page([], Response(200, b"0123456789"))
    received = [get_resources((app, make_request("http://app.test/")))[0] for _ in range(3)]
    assert list(map(bool, received)) == [True, True, False]


def test_response_over_decompression_limit_is_refused():
    bomb = gzip.compress(bytes(resources.MAX_RESOURCE_BYTES + 1), 1)
    app = make_page([], Response(200, bomb, content_encoding="gzip"))
    assert get_resources((app, make_request("http://app.test/"))) == [None]
    assert "over 16 MiB" in app.errors[0][1].detail
