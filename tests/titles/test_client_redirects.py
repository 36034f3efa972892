"""Where an otherwise empty page sends the browser."""

import pytest

from crawler import purify
from crawler.titles.redirects import find_redirect_target
from crawler.titles.soft_errors.structure import PageStructure

ENGLISH = "<p>The work began in the spring, and those who took part say that it went very well.</p>"
REFRESH = '<meta http-equiv="refresh" content="0; url=/next">'


@pytest.mark.parametrize(
    "html",
    [
        REFRESH,
        "<meta content=\"0;URL='/next'\" http-equiv=Refresh><title>Example</title>",
        f'<title>Redirecting…</title>{REFRESH}<h1>Redirecting…</h1><a href="/next">Click here</a>',
        f'<script>window.location.replace("/next")</script><noscript>{REFRESH}</noscript>',
        "<title>正在跳转</title><script>location.href = '\\/next';</script>",
        "<body onload=\"top.location='/next'\">",
        "<script>var url = '/next';\nwindow.location.href = url;</script>",
        "<script>const to='/next';setTimeout(()=>{location.replace(to)},50)</script>",
        "<body><iframe src=/next style='width:100%;height:100%'></iframe>",
    ],
)
def test_redirect_stub_reports_its_target(html):
    result = purify(html)
    assert (result.redirect, result.error, result.title) == ("/next", "no_title", None)


@pytest.mark.parametrize(
    "head",
    [
        REFRESH,
        f"<noscript>{REFRESH}</noscript>",
        '<meta http-equiv="refresh" content="300">',
        '<script>if (old) location.href = "/next"</script>',
    ],
)
def test_a_full_page_is_not_followed(head):
    result = purify(f"<title>Harbour news</title>{head}<h1>Harbour news</h1>{ENGLISH}")
    assert (result.redirect, result.title) == (None, "Harbour news")


def get_target(html, header=None):
    return find_redirect_target(PageStructure(html, "https://example.com/old/page"), header)


@pytest.mark.parametrize(
    ("instruction", "expected"),
    [
        ("0; url=/next", "/next"),
        ("0 url=/next", "/next"),
        ("0,/next", "/next"),
        ("2.5 ; URL = '/next' ", "/next"),
        ("0;url=/a b", "/a b"),
        ("0", None),
        ("300", None),
        ("0; url=", None),
        ("60; url=/next", None),
        ("0; url=javascript:go()", None),
        ("soon", None),
    ],
)
def test_the_header_and_the_meta_element_are_read_alike(instruction, expected):
    assert get_target("<title>Redirecting...</title>", instruction) == expected
    assert get_target(f'<meta http-equiv="Refresh" content="{instruction}">') == expected


def test_the_header_is_ignored_on_a_full_page():
    assert get_target(f"<title>Harbour news</title>{ENGLISH}", "0; url=/next") is None


def test_the_base_applies_to_the_page_and_not_to_the_header():
    base = '<base href="../new/">'
    refresh = '<meta http-equiv="refresh" content="0; url=page">'
    assert get_target(base + refresh) == "https://example.com/new/page"
    assert get_target(base, "0; url=other") == "other"
    assert get_target('<base href="http://[">' + refresh) == "page"


def test_padding_does_not_hide_a_stub():
    menu = '<li><a href="/section">Another section</a></li>' * 1100
    assert get_target(f"<title>Redirecting</title>{REFRESH}<!--{'x' * 50_000}-->{menu}") == "/next"


@pytest.mark.parametrize(
    "html",
    [
        f"<!--{REFRESH}-->",
        f"<noscript>{REFRESH}</noscript>",
        "<script>location.href = '/a/' + id</script>",
        "<script>var url = '/a/'; url += id; location.href = url</script>",
        "<script>var url = '/a/'; location.href = url + id</script>",
        "<iframe src=/a></iframe><iframe src=/b></iframe>",
        "<iframe src=/tracker width=0 height=0></iframe>",
        "<p>Our map</p><iframe src=/map></iframe>",
        "<title>Kite</title><script>if (old) location.href = '/upgrade'</script>",
    ],
)
def test_conditional_or_computed_target_is_not_followed(html):
    assert get_target(html) is None


@pytest.mark.parametrize("title", ["", "<title></title>", "<title>Untitled Document</title>"])
@pytest.mark.parametrize(
    "frames",
    [
        "<frameset><frame src=it></frameset>",
        "<frameset cols='200,*'><frame src=menu><frame src=it></frameset>",
        "<frameset cols='80%,20%'><frame src=it><frame src=menu></frameset>",
        "<frameset cols='1*,4*'><frame src=menu><frame src=it></frameset>",
        "<frameset><frame name=contents src=menu><frame name=mainFrame src=it></frameset>",
        "<frameset rows='90,*,20' cols='*'><frame src=top><frameset cols='25%,*'>"
        "<frame src=menu><frame src=it></frameset><frame src=foot></frameset>",
    ],
)
def test_untitled_frameset_redirects_to_its_main_frame(title, frames):
    assert purify(title + frames).redirect == "it"
    assert get_target("<title>Harbour club</title>" + frames) is None


@pytest.mark.parametrize("frames", ["", "<frame>", "<frame src='about:blank'>"])
def test_frameset_without_source_has_no_target(frames):
    assert get_target(f"<frameset rows=',,x'>{frames}</frameset>") is None
