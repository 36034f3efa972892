"""The retry, redirect and request policies, for crawl requests and auxiliary requests alike."""

import pytest

from crawler.core.messages import FetchError, Response
from crawler.scheduler.requests import Validators
from tests.simulation import NO_SUCH_NAME, REFUSED, make_hosts, simulate_crawl

URL = "http://a.test/page"
RULES = {"a.test": {"headers": (("Cookie", "id=1"), ("X-Key", "k"), ("Accept-Language", "zh"))}}


def fetch_auxiliary(serve, **arguments):
    outcomes = []

    async def main(engine):
        outcomes.append(await engine.downloader.fetch(URL, max_bytes=100, **arguments))

    run = simulate_crawl([], serve, main=main)
    return outcomes[0], run


@pytest.mark.parametrize(
    ("status", "request_count"), [(404, 1), (408, 3), (500, 3), (501, 1), (503, 3), (505, 1)]
)
def test_pages_and_sitemaps_get_the_same_retries(status, request_count):
    def serve(request):
        return None if request.is_robots else status

    response, run = fetch_auxiliary(serve)
    assert (response.status, len(run.get_page_requests())) == (status, request_count)
    assert len(simulate_crawl([URL], serve).get_page_requests()) == request_count


def test_post_is_not_retried():
    _, run = fetch_auxiliary(lambda request: not request.is_robots and 500, method="POST")
    assert len(run.get_page_requests()) == 1


def test_incomplete_auxiliary_response_is_retried():
    responses = [Response(200, b"whole"), Response(200, b"wh", is_incomplete=True)]
    response, _ = fetch_auxiliary(lambda request: not request.is_robots and responses.pop())
    assert response.body == b"whole"


def test_auxiliary_redirect_keeps_credentials_within_the_origin():
    hops = {URL: "/moved", "http://a.test/moved": "http://b.test/final"}
    response, run = fetch_auxiliary(
        lambda request: request.url in hops and Response(302, location=hops[request.url]),
        credentials="ann:pw",
    )
    assert response.url == "http://b.test/final"
    assert {each.host for each in run.log if "Authorization" in each.headers} == {"a.test"}


@pytest.mark.parametrize("status", [400, 412, 500])
@pytest.mark.parametrize("retries", [0, 2])
def test_failed_conditional_request_is_repeated_unconditionally(status, retries):
    run = simulate_crawl(
        [URL],
        lambda request: "If-Modified-Since" in request.headers and status,
        validators=Validators(URL, None, "yesterday"),
        retries=retries,
    )
    assert (run.errors, len(run.get_page_requests())) == ({None: 1}, 2)


@pytest.mark.parametrize(
    ("listed", "https_outcome"),
    [
        ("a.test/page", FetchError("tls", "certificate: self-signed")),
        ("a.test/page", REFUSED),
        ("https://a.test/page", Response(302, location=URL)),
    ],
)
def test_secret_headers_do_not_follow_a_downgrade(listed, https_outcome):
    run = simulate_crawl([listed], lambda x: x.url[4] == "s" and https_outcome, rules=RULES)
    assert run.records[listed].final_url == URL
    for request in run.log:
        expected = 3 if request.url.startswith("https:") else 1
        assert (len(request.headers), request.headers["Accept-Language"]) == (expected, "zh")


def test_url_listed_as_http_gets_its_rule_headers():
    assert all(len(each.headers) == 3 for each in simulate_crawl([URL], rules=RULES).log)


def test_offline_resolver_that_denies_every_name_loses_no_url():
    run = simulate_crawl(
        make_hosts(300), lambda request: 1 < request.sent_at < 11 and NO_SUCH_NAME, concurrency=16
    )
    assert run.errors == {None: 300}
