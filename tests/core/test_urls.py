import re
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawler.core.addresses import may_reach
from crawler.core.urls import InvalidUrl, compute_digest, get_host, parse_input_url, redact_password
from tests.core.mistyped_urls import HOSTS, SECRET_PATTERN, generate_mistyped_urls
from tests.running import ROOT

fragments = [
    "http://",
    "https://",
    "a.test",
    "例子.cn",
    "[::1]",
    ":80",
    "%2f",
    "..",
    "新",
    *"/?#!@:% \\x1",
]
url_like_texts = st.lists(st.sampled_from(fragments), max_size=9).map("".join)


def test_documented_id_vectors():
    text = (ROOT / "docs" / "output.md").read_text("utf-8")
    vectors = re.findall(r"\| `(.+)` \| `(.+)` \| `([0-9a-f]{64})` \|", text)
    assert len(vectors) >= 5
    for listed, normalised, url_id in vectors:
        assert parse_input_url(listed).id == compute_digest(normalised) == url_id


@pytest.mark.parametrize(
    ("listed", "href"),
    [
        ("httpbin.test/a", "http://httpbin.test/a"),
        ("example.test:8080", "http://example.test:8080/"),
        ("//example.test/A", "http://example.test/A"),
        ("HTTPS://例子.test:443/新#x", "https://xn--fsqu00a.test/%E6%96%B0"),
    ],
)
def test_input_url_normalization(listed, href):
    assert parse_input_url(listed).href == href


@pytest.mark.parametrize(
    "listed", ["", "hello", "3.14", "ann@a.test", "ftp://a.test/", "javascript:x", "http://"]
)
def test_invalid_urls_are_rejected(listed):
    with pytest.raises(InvalidUrl):
        parse_input_url(listed)


@given(url_like_texts)
def test_normalization_is_idempotent(listed):
    with suppress(InvalidUrl):
        url = parse_input_url(listed)
        again = parse_input_url(url.href + url.fragment)
        assert (again.href, again.id) == (url.href, url.id)
        assert parse_input_url(redact_password(listed)).id == url.id
        assert get_host(url.href) == url.host


@given(
    st.sampled_from(["http://", "HTTPS://", "ftp://", ""]),
    st.text("@:x%", max_size=3),
    url_like_texts,
)
def test_password_is_redacted(scheme, tail, path):
    assert "hunter2" not in redact_password(f"{scheme}ann:hunter2{tail}@a.test/{path}")
    assert "hunter2" not in redact_password(
        f"see http://b.test/ or http://ann:hunter2{tail}@a.test"
    )


@pytest.mark.parametrize(
    ("source", "target", "allowed"),
    [
        ("news.example.com", "10.0.0.1", False),
        ("news.example.com", "::1", False),
        ("news.example.com", "::ffff:192.168.1.1", False),
        ("news.example.com", "100.64.0.1", False),
        ("news.example.com", "0.0.0.0", False),
        ("news.example.com", "localhost", False),
        ("news.example.com", "wiki.internal", False),
        ("news.example.com", "198.18.0.5", True),
        ("news.example.com", "example.org", True),
        ("intranet", "10.0.0.1", True),
        ("192.168.1.1", "localhost", True),
        ("intranet", "169.254.0.7", False),
        ("localhost", "fe80::1", False),
    ],
)
def test_may_reach(source, target, allowed):
    assert may_reach(source, target) == allowed


@pytest.mark.parametrize(
    "login",
    [
        "ann:123#pw",
        "ann:123/pw",
        "ann:123?pw",
        "ann:123#",
        "ann:#pw",
        "ann:123/pw/pw",
        "ann.lee:123/pw",
        "ann.li:123#pw",
        "ann@example.org:123/pw",
        "ann:123@pw#pw",
    ],
)
@pytest.mark.parametrize("location", ["example.com/", "127.0.0.1:8080/a", "163.com/a?b=c"])
def test_password_parsed_as_port_is_refused_and_redacted(login, location):
    listed = f"http://{login}@{location}"
    with pytest.raises(InvalidUrl, match="write them as %2F"):
        parse_input_url(listed)
    assert redact_password(listed) == f"http://{login.partition(':')[0]}@{location}"


@pytest.mark.parametrize(
    "listed",
    [
        "http://example.com:8080/@ann",
        "http://example.com:8080/ann@example.org/",
        "http://example.com:8080/#ann@example.org",
        "http://127.0.0.1:8080/ann@example.org/",
        "http://localhost:8080/ann@example.org/",
        "http://wiki:8080/@ann",
        "http://wiki:8080/people/@ann.me/",
        "http://wiki:8080/people/ann@example.org",
        "http://wiki:8080/?to=ann@example.org",
        "http://wiki:8080/logo@2x.png",
        "http://wiki/ann@example.org/",
    ],
)
def test_at_sign_after_real_port_is_accepted(listed):
    url = parse_input_url(listed)
    assert url.href + url.fragment == redact_password(listed) == listed


def test_schemeless_url_has_id_of_http_url():
    schemeless, full = parse_input_url("example.com/a"), parse_input_url("http://example.com/a")
    assert (schemeless.is_schemeless, full.is_schemeless, schemeless.id) == (True, False, full.id)


def test_mistyped_password_is_redacted_and_goes_to_no_other_host():
    for text in generate_mistyped_urls(5000):
        assert not SECRET_PATTERN.search(redact_password(text)), text
        with suppress(InvalidUrl):
            url = parse_input_url(text)
            assert url.host in HOSTS, text
            assert not SECRET_PATTERN.search(url.href + url.fragment), text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"http://OFFICE\bo:secret@wiki.test/a", r"http://OFFICE\bo@wiki.test/a"),
        ("http://bo:secret＠wiki.test/a", "http://bo＠wiki.test/a"),
        ("http://bo:se/cr et@wiki.test/a", "http://bo@wiki.test/a"),
        ("http://bo:secret%40wiki.test/a", "http://bo%40wiki.test/a"),
        ("http://bo:secret.wiki.test/a", "http://bo:***"),
        ("http://wiki.test@bo:secret/a", "http://wiki.test@bo:***"),
        ("http://a.test/,http://bo:secret@wiki.test/a", "http://a.test/,http@wiki.test/a"),
        ("http://wiki.test:port/a", "http://wiki.test:port/a"),
        ("mailto:bo@wiki.test", "mailto:bo@wiki.test"),
    ],
)
def test_invalid_url_is_recorded_without_password(text, expected):
    with pytest.raises(InvalidUrl):
        parse_input_url(text)
    assert redact_password(text) == expected
