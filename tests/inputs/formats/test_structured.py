"""Malformed sitemaps and feeds, bookmark exports and sparse workbooks."""

import io
import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from xml.sax.saxutils import escape

import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.core.errors import UsageError
from crawler.inputs.formats.detection import NotAListError
from crawler.inputs.formats.reader import open_list
from tests.inputs.formats.pipes import make_chunked_pipe

A, B, C = (f"https://a.example/{number}" for number in (1, 2, 3))
SAMPLES = Path(__file__).with_name("samples")  # Invented files; expected.json is model-labelled.
EXPECTED = json.loads((SAMPLES / "expected.json").read_bytes())


def read_urls(content, **options):
    data = content.encode() if isinstance(content, str) else content
    return [row.url for row in open_list("list", io.BytesIO(data), **options)[1]]


def make_urls(*urls):
    return "".join(f"<url><loc>{url}</loc></url>\n" for url in urls)


def make_feed(*items):
    return f"<rss><channel>{''.join(f'<item>{item}</item>' for item in items)}</channel></rss>"


@pytest.mark.parametrize("name", EXPECTED)
def test_sample_file(name):
    data = (SAMPLES / name).read_bytes()
    assert read_urls(data) == EXPECTED[name]
    assert [row.url for row in open_list(name, make_chunked_pipe(data, 7))[1]] == EXPECTED[name]


@pytest.mark.parametrize(
    "sitemap",
    [
        f"<urlset><s:url><s:loc>{A}</s:loc></s:url><url><s:loc>{B}</s:loc></url></urlset>",
        f"<s:urlset>{make_urls(A, B)}</s:urlset>",
        f"<urlset>{make_urls(A)}</urlset><?xml version='1.0'?><urlset>{make_urls(B)}</urlset>",
        f"<urlset>{make_urls(A)}<urlset>{make_urls(B)}</urlset>",
        f"<URLSET><URL><LOC>{A}</LOC><url><loc>{B}</url></URLSET>",
        f"<urlset><url>{A}</url><loc>{B}</loc></urlset>",
        f"<urlset><url><n:image><n:loc>{C}</n:loc></n:image>"
        f"<loc>{A}</loc></url>{make_urls(B)}</urlset>",
        f"<urlset>{make_urls(A)}<br><b>Notice</b>: a < b\0"
        f"<!-- {make_urls(C)} -->{make_urls(B)}</urlset>",
        f"<urlset>{make_urls(A, B)}</urlset><script>track()</script> served in 0.2 s",
    ],
)
def test_malformed_sitemap_loses_no_entry(sitemap):
    assert read_urls(sitemap) == [A, B]


@pytest.mark.parametrize(
    "preamble",
    [
        "\nWarning: file_get_contents(http://b.example/): failed in /x.php on line 3\n",
        "<!-- <html> cache -->\ufeff",
        "<br />\n<b>Deprecated</b>: 函数 in <b>x.php</b><br />\n" * 500,
        "<script>track()</script>",
        "1",
    ],
    ids=range(5),
)
@pytest.mark.parametrize("declaration", ["\n", '<?xml version="1.0" encoding="utf-16"?>'])
def test_preamble_is_skipped(preamble, declaration):
    assert read_urls(f"{preamble}{declaration}<urlset>{make_urls(A, B)}</urlset>") == [A, B]


def test_xml_in_a_cell_is_not_the_list():
    assert read_urls(f'url,body\n{A},"see <rss version=2>"') == [A]
    assert read_urls(json.dumps({"body": "see <rss version=2>", "url": A})) == [A]


@pytest.mark.parametrize("image", [b"<svg><metadata>", b"\xff\xd8\0\0\0\0\1<?xpacket?>"])
def test_image_metadata_is_not_a_feed(image):
    with pytest.raises(NotAListError):
        read_urls(image + b"<rdf:RDF></rdf:RDF>")


def test_only_xml_references_are_decoded():
    url = f"{A}?a=1&copy=2&amp;b=&#50;&reg;"
    expected = [f"{A}?a=1&copy=2&b=2&reg;", url]
    assert read_urls(f"<urlset>{make_urls(url, f'<![CDATA[{url}]]>')}</urlset>") == expected


@pytest.mark.parametrize(
    "item",
    [
        f"<title>Q&A: 1 < 2 <b</title><link>{A}</link>",
        f"<title/><summary><p>a<br><link rel=stylesheet href={C}></summary><link>{A}</link>",
        f"<link>{A}</link><description>{'<br>' * 300}</description>",
        f"<link>{A[:9]}\x0b{A[9:]}</link>",
        f"<title>Unclosed<link>{A}</link>",
        f"<description><![CDATA[<item><link>{C}</link></item>]]></description><link>{A}</link>",
        f"<media:item><link>{C}</link></media:item><link>{A}</link>",
        f'<atom:link href="{C}"/><link>{A}</link>',
        f'<link type="application/pdf" href="{C}"><link href="{A}">',
        f'<link href="{C}"/><link type="application/xhtml+xml" href="{A}"/>',
    ],
)
def test_feed_item_link_selection(item):
    assert read_urls(make_feed(item, f"<link>{B}</link>", item)) == [A, B, A]


def test_many_unclosed_tags_lose_no_item():
    feed = "<br>" * 300 + f"<rss>{f'<item><link>{A}</link>' * 300}</rss>"
    assert read_urls(feed) == [A] * 300


TAGS = ["rss", "feed", "urlset", "item", "entry", "link", "url", "loc", "sitemap", "source"]
TOKENS = [*(f"<{tag}{end}>" for tag in TAGS for end in ("", "/", f' href="{A}"')), A, "<![CDATA["]


@given(st.lists(st.sampled_from([*TOKENS, *(f"</{tag}>" for tag in TAGS)]), max_size=20))
def test_arbitrary_markup_raises_only_usage_errors(tokens):
    for root in ("rss", "urlset"):
        with suppress(UsageError):
            assert all(not url or A in url for url in read_urls(f"<{root}>{''.join(tokens)}"))


def test_unclosed_quote_that_hides_entries_is_an_error():
    feed = make_feed('<enclosure url="x/>', f'<link>{A}</link><a b="c">', f"<link>{B}</link>")
    with pytest.raises(UsageError, match="hides entries"):
        read_urls(feed)


def test_truncated_sitemap_is_an_error_and_yields_no_partial_url():
    data = f"<urlset>{make_urls(A, B)}</urlset>".encode()
    for length in range(len("<urlset>"), len(data)):
        urls = []
        with pytest.raises(UsageError, match="truncated XML"):
            urls.extend(row.url for row in open_list("list", io.BytesIO(data[:length]))[1])
        assert urls == [A, B][: data[:length].count(b"</loc>")]


@pytest.mark.parametrize(
    ("declared", "actual", "word"),
    [
        ("EUC-KR", "euc-kr", "뉴스"),
        ("gb2312", "gbk", "朱镕基"),
        ("ISO-8859-2", "iso-8859-2", "łódź"),
        ("ISO-2022-JP", "iso-2022-jp", "記事"),
        ("GBK", "gbk", "状态"),
        ("ISO-8859-1", "utf-8", "café"),
        ("gb2312", "utf-8", "新闻"),
        ("utf-8", "gbk", "新闻"),
        ("no-such", "utf-8", "新闻"),
    ],
)
def test_declared_encoding(declared, actual, word):
    body = make_feed(f"<link>{A}/{word}</link>").encode(actual)
    assert read_urls(f"<?xml encoding='{declared}'?>".encode() + body) == [f"{A}/{word}"]
    assert read_urls(body, header=f"text/xml; charset={declared}") == [f"{A}/{word}"]


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(st.text("a1新&;#=<>'", max_size=8), max_size=4), st.integers(1, 30))
def test_escaped_urls_round_trip_at_any_chunk_size(queries, size):
    urls = [f"{A}?{query}" for query in queries]
    pipe = make_chunked_pipe(f"<urlset>{make_urls(*map(escape, urls))}</urlset>".encode(), size)
    assert [row.url for row in open_list("-", pipe)[1]] == urls


@pytest.mark.parametrize(
    "export",
    [
        f'<!DOCTYPE html><title>Saved</title><ol><li><a href="{A}">a</a><li><a href="{B}">b</a>',
        f"<ul>\n<li><a class=x href='{A}'>a</a> (news)</li><li><a href={B}>b</a></li></ul>",
        f'<ul><li>2026-01-01 <a href="{A}">a</a><li>2026-01-02 <a href="{B}">b</a></ul>',
        f"""<opml><body><outline text="a > b"><outline xmlUrl="{C}" htmlUrl="{A}"/>
        <outline text="<b>R&D</b>" xmlUrl="{B}"/></outline></body></opml>""",
    ],
)
def test_link_exports(export):
    assert read_urls(export) == [A, B]


@pytest.mark.parametrize(
    "body",
    [f'<nav><a href="{A}">a</a></nav>', f'<p>See <a href="{A}">a</a>', '<a href="/a">a</a> <feed>'],
)
def test_web_page_is_not_a_list(body):
    with pytest.raises(UsageError, match="web page"):
        read_urls(f"<html><body>{body}</body></html>")


CONTAINER_TYPE = "text/x-moz-place-container"
JSON_DOCUMENTS = {
    "feed": {
        "items": [{"id": "1", "url": A, "external_url": C}, {"id": B}],
        "version": "https://jsonfeed.org/version/1",
    },
    "chromium": {
        "roots": {
            "bookmark_bar": {"children": [{"children": [{"type": "url", "url": A}]}]},
            "other": {"type": "folder", "children": [{"type": "url", "url": B}]},
            "sync_transaction_version": "1",
        }
    },
    "firefox": {
        "type": CONTAINER_TYPE,
        "children": [
            {"type": CONTAINER_TYPE, "children": [{"uri": A, "iconUri": C}, {"uri": B}]},
            {"type": "text/x-moz-place-separator"},
            {"type": CONTAINER_TYPE},
        ],
    },
}


@pytest.mark.parametrize("indent", [None, 3])
@pytest.mark.parametrize("name", JSON_DOCUMENTS)
def test_json_documents(name, indent):
    text = json.dumps(JSON_DOCUMENTS[name], indent=indent)
    assert read_urls(text) == read_urls(text.replace("/", "\\/")) == [A, B]
    assert read_urls(f"// exported\n```json\n{text}\n```\n") == [A, B]
    with pytest.raises(UsageError, match="malformed JSON"):
        read_urls(text[:-1])


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("cell", ["Z1048576", "XFD9000"])
def test_distant_cell_takes_little_memory(tmp_path, cell):
    with xlsxwriter.Workbook(path := tmp_path / "sparse.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row("B3", ["url", "note"])
        sheet.write_row("B5", [A, "x"])
        sheet.write_url("B70", f"{B}#/a", string="Orders")
        sheet.write(cell, " ")
    script = """if True:
        import json, sys
        from crawler.inputs.formats.reader import open_list
        rows = [(r.line, r.url, r.meta) for r in open_list("x", open(sys.argv[1], "rb"))[1]]
        peak_kib = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
        print(json.dumps([rows, peak_kib]))"""
    rows, peak_kib = json.loads(subprocess.check_output([sys.executable, "-c", script, path]))
    assert rows == [[5, A, {"note": "x"}], [70, f"{B}#/a", {"note": ""}]]
    assert peak_kib < 100_000
