"""Text, table and JSON lists, read from bytes through `open_list`."""

import gzip
import io
import json
import random
import tracemalloc
from itertools import chain, islice, repeat

import msgspec
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.core.errors import UsageError
from crawler.core.record import InputRow
from crawler.inputs.formats.reader import open_list
from crawler.inputs.formats.streams import MAX_LINE_CHARS
from tests.inputs.formats.pipes import Pipe, make_chunked_pipe

A, B = "https://a.example/1", "https://b.example/2"
URLSET = '<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">'
seeded_settings = settings(derandomize=True, max_examples=150, deadline=None, database=None)


def read_list(name, stream):
    return open_list(name, stream)[1]


def read_entries(content: str | bytes, name: str = "list") -> list[tuple]:
    data = content.encode() if isinstance(content, str) else content
    return [(entry.line, entry.url, entry.meta) for entry in read_list(name, io.BytesIO(data))]


def read_urls(content: str | bytes, name: str = "list") -> list[str]:
    return [url for _, url, _ in read_entries(content, name)]


def test_entry_has_list_name_and_line_number():
    stream = io.BytesIO(f"# news\n\n{A}\n  # later\n \nnot a url\n{B}".encode())
    assert list(read_list("x.txt", stream)) == [
        InputRow(A, "x.txt", 3),
        InputRow("not a url", "x.txt", 6),
        InputRow(B, "x.txt", 7),
    ]


@pytest.mark.parametrize("content", ["", "\n\n", "\ufeff", "# none\n", "url\n", "id,url\n"])
def test_empty_list_has_no_entries(content):
    assert read_entries(content) == []


@pytest.mark.parametrize(
    "template",
    [" {} ", "\t{}\t", '"{}"', "'{}'", "“{}”", "<{}>", "\ufeff{}", "{}\u200b", "\u3000{}\xa0"],
)
def test_surrounding_quotes_and_spaces_are_stripped(template):
    assert read_urls(f"{template.format(A)}\n{template.format(B)}\n") == [A, B]


@pytest.mark.parametrize(
    "first",
    [
        "https://a.example/@1.5,2.5,3z",
        "https://a.example/x;jsessionid=1",
        "https://a.example/?a=1|2",
        "https://a.example/?to=x,https://b.example/",
        "https://a.example/dogs'",
        "httpbin.example",
        "127.0.0.1:8080/x,y",
        "[::1]:8080/x",
        "//a.example/x",
        "例子.中国/新闻",
        "not a url",
        "not_a_url",
        "hello, world",
        "{oops",
    ],
)
def test_plain_lines_are_not_split_at_delimiters(first):
    assert read_urls(f"{first}\n{B},x\n{B};y\n") == [first, f"{B},x", f"{B};y"]


@pytest.mark.parametrize(
    "template",
    [
        "{} Fonts for spring",
        "{}\tFonts, for spring",
        "{}, with fonts",
        "{}  # read later",
        "{}\u3000周末去哪儿",
        "Fonts, colours, and more: {}.",
        "Fonts (see {})",
        "1. {}",
        "- [Recipes]({})",
        '* [Recipes, links]({} "Autumn") are good',
        "[![build](https://c.example/b.svg)]({})",
        "[https://c.example/old]({})",
        "- **<{}>**",
        "周末去哪儿 {} 复制后打开",
        "【周末去哪儿】{}，复制后打开",
        "周末去哪儿{}复制后打开",
    ],
)
def test_text_around_url_is_ignored(template):
    lines = [template.format(url) for url in (A, B, A, B)]
    assert read_urls("\n".join([*lines, "Links", A])) == [A, B, A, B, "Links", A]
    assert read_urls(f'id,url\n1,"{lines[0].replace(chr(34), "")}"') == [A]
    assert read_urls(json.dumps(lines)) == [A, B, A, B]


@pytest.mark.parametrize(
    "path",
    [
        "annual report.pdf",
        "2024 Annual Report - final (2).PDF?v=1",
        "年度 报告（一）.docx",
        "my files/2024",
        "wiki/New York",
        "wiki/Tide_(film)",
        "annual report",
        "search?q=spring tides today",
        "find?name=Ann Lee&page=2",
    ],
)
def test_url_may_contain_spaces_and_brackets(path):
    url = f"https://a.example/{path}"
    assert read_urls(f"{url}\n- {url}") == [url, url]


@pytest.mark.parametrize(
    ("line", "found"),
    [
        (f"{A}/annual report.pdf The year in figures", [f"{A}/annual report.pdf"]),
        (f"[Report]({A}/annual report.pdf)", [f"{A}/annual report.pdf"]),
        (f"{A}.html See also notes.txt", [f"{A}.html"]),
        (f"{A}/fonts Fonts for spring", [f"{A}/fonts"]),
        (f"Read {A}/fonts today", [f"{A}/fonts"]),
        (f"{A}/ notes.txt", [f"{A}/"]),
        (f"{A} or {B} or {A}", [A, B]),
        ("see www.a.example, or not", ["www.a.example"]),
        ("- a.example", ["a.example"]),
        ("a.example/1 Fonts", ["a.example/1"]),
        ("https://ann:my secret@a.example/", ["https://ann:my secret@a.example/"]),
        ("- https://ann:a|b(@a.example/1 Fonts", ["https://ann:a|b(@a.example/1"]),
        ("https://ann:se/cr et@a.example/1 by bo@b.example", ["https://ann:se/cr et@a.example/1"]),
        ("see http://bo.lee:123 x@a.example today", ["http://bo.lee:123 x@a.example"]),
        ("http://bo:4567 x@a.example/1", ["http://bo:4567 x@a.example/1"]),
        ("http://bo lee:pw@a.example/1", ["http://bo lee:pw@a.example/1"]),
        ("http://wiki:8080 ann@b.example", ["http://wiki:8080"]),
        ("http://example.com:81 ann@b.example", ["http://example.com:81"]),
        ("http://wiki:8080/a by ann@b.example", ["http://wiki:8080/a"]),
        ("https://a.example:81 by ann@b.example", ["https://a.example:81"]),
        (f"Data: {A}", [A]),
        (f"javascript:open('{A}')", [f"javascript:open('{A}')"]),
    ],
)
def test_url_boundaries_in_prose(line, found):
    assert read_urls(line) == found


def test_skipped_title_with_url_logs_warning(caplog):
    assert read_urls(f"Exported from {B}\nid,url\n1,{A}", "x") == [A]
    assert caplog.messages == ["x, line 1: skipped a title or header that has a URL"]


def test_text_after_url_logs_one_warning(caplog):
    assert len(read_urls(f"{A} \n- {A}\n{A} Fonts\n{B} Colours", "x")) == 4
    assert [message.partition(":")[0] for message in caplog.messages] == ["x, line 3"]


@seeded_settings
@given(st.lists(st.sampled_from([A, "www.", "/a", ".pdf", "新", *' ()[]<>!,."@:\t']), max_size=12))
def test_every_line_yields_only_its_own_substrings(pieces):
    line = "x " + "".join(pieces)
    found = read_urls(f"{B}\n{line}")[1:]
    assert found
    assert all(url in line for url in found)


def test_markdown_fences_are_skipped():
    assert read_urls(f"```csv\nid,url\n1,{A}\n```\n") == [A]


# Tables


@pytest.mark.parametrize("separator", ",;\t|，")
@pytest.mark.parametrize("above", ["", "Links\n\n", "Links, March\n", "Report,,\n", "# by hand\n"])
def test_delimiter_and_title_rows_are_detected(separator, above):
    table = f"id,URL,tag\n1,{A},新闻\n2,{B},\n".replace(",", separator)
    line = above.count("\n") + 2
    assert read_entries(above + table) == [
        (line, A, {"id": "1", "tag": "新闻"}),
        (line + 1, B, {"id": "2", "tag": ""}),
    ]


@pytest.mark.parametrize(
    "column",
    ["url", " Link ", "Page URL", "page.url", "href", "Address", "网址", "文章链接", "連結", "x"],
)
def test_url_column_names(column):
    assert read_entries(f"id,{column}\n1,a.example\n") == [(2, "a.example", {"id": "1"})]


@pytest.mark.parametrize(
    "table",
    [
        f"image_url,url\n{B},{A}",
        f"link,url\n{B},{A}",
        f"address,homepage\n1 Quay Street,{A}",
        f"domain,page\nb.example,{A}",
        f"meta.title,url\nx,{A}",
        f"#,url\n1,{A}",
        f"id,url\n#N/A,{A}",
        f"report.pdf,{A}",
        f"Source,Destination,Link Path\n{B},{A},//body/a",
        f"Found at,Link Path\n{A},//html/body/a",
        f"Canonical URL,Address\n{B},{A}",
        f"Page,Source URL\n{A},{B}",
        f"Crawled,Redirect URL,Image link\n{A},{B},{B}",
        f"Top pages,Links\n{A},12",
        f"Crawled,Link text\n{A},",
        f"规范网址,地址\n{B},{A}",
        f"website,Source URL\n{B},{A}",
        f"title,Canonical URL\nx,{A}",
        f"where,what\n{A},x",
        f'id, url\n"1, 2", "{A}"',
        f'\ufeff"a,b",url\n1,{A}',
        f'"two\nlines",where\n"x\n\ny",{A}',
        f'sep=:\nid:url\n1:"{A}"',
    ],
)
def test_url_column_selection(table):
    assert read_urls(table) == [A]


def test_single_column_keeps_commas():
    assert read_entries(f'My links\nURL\n{A},x\n"{B},y"\n', "x.csv") == [
        (3, f"{A},x", None),
        (4, f"{B},y", None),
    ]


@pytest.mark.parametrize(
    ("content", "name"),
    [(f"{A}\tx\n{B}\ty", "-"), (f"{A},x\n{B},y", "l.csv"), (f'"{A}",x\n"{B}",y', "-")],
)
def test_table_without_header(content, name):
    assert read_entries(content, name) == [(1, A, {"column_2": "x"}), (2, B, {"column_2": "y"})]


def test_plain_list_with_csv_extension():
    assert read_urls(f"{A},x\n{B}\n", "l.csv") == [f"{A},x", B]


def test_irregular_rows():
    table = f'sep=;\nn;url;n\n"a\n\n# b";{A}; c \n;;\nd;;\ne\nn;url;n\nf;{B};g;h\n'
    assert read_entries(table) == [
        (3, A, {"n": "a\n\n# b", "n_3": " c "}),
        (7, "", {"n": "d", "n_3": ""}),
        (8, "", {"n": "e"}),
        (10, B, {"n": "f", "n_3": "g", "column_4": "h"}),
    ]


def test_unclosed_quote_loses_no_rows():
    assert read_urls(f'url,note\n{A},"oops\n{B},fine\n{A},"quoted"\n{B},"open') == [A, B, A, B]


@pytest.mark.parametrize("separator", "\t,")
@pytest.mark.parametrize("has_header", [True, False])
@pytest.mark.parametrize("order", [("url", "note"), ("note", "url"), ("n", "url", "note", "m")])
@pytest.mark.parametrize("count", [2, 100])
def test_two_unrelated_quotes_lose_no_rows(separator, has_header, order, count):
    notes = ['"Never again', *["fine"] * (count - 2), 'Monitor 27"']
    rows = [{"url": f"{A}{n}", "note": note, "n": "1", "m": "2"} for n, note in enumerate(notes)]
    lines = [order] * has_header + [[row[key] for key in order] for row in rows]
    entries = read_entries("\n".join(map(separator.join, lines)), "x.csv")
    assert [url for _, url, _ in entries] == [row["url"] for row in rows]
    key = "note" if has_header else f"column_{order.index('note') + 1}"
    assert [meta[key] for _, _, meta in entries] == notes


@pytest.mark.parametrize("note", [f"see\n{B}, which is good", f"{B}\n{B}", f"a\nb\nc\n{B},d"])
def test_quoted_cell_may_contain_url_lines(note):
    assert read_entries(f'url,note\n{A},"{note}"') == [(2, A, {"note": note})]


def test_large_cell():
    text = "word, " * 50_000
    assert read_entries(f'url,text\n{A},"{text}"') == [(2, A, {"text": text})]


# JSON Lines and sitemaps


def test_json_lines():
    lines = [
        "broken at the top",
        f'{{"id": 1, "link": "{A}", "tags": ["x", {{"y": null}}]}}',
        '{"link": "cut',
        f'{{"image": "{B}"}}',
        '{"link": 7}',
        f'{{"URL": "{B}", "score": NaN, "half": "\\ud83d"}},',
        f'"{A}"',
    ]
    assert read_entries("\n".join(lines)) == [
        (1, "broken at the top", None),
        (2, A, {"id": 1, "tags": ["x", {"y": None}]}),
        (3, '{"link": "cut', None),
        (4, "", {"image": B}),
        (5, "", {"link": 7}),
        (6, B, {"score": None, "half": "?"}),
        (7, A, None),
    ]


@pytest.mark.parametrize("depth", [100, 500, 985, 5000])
def test_deeply_nested_meta_is_kept_as_text(depth):
    deep = "[" * (depth - 99) + '"]"' + "]" * (depth - 99)
    [(_, url, meta)] = read_entries(f'{{"x": {"[" * 99}{deep}{"]" * 99}, "url": "{A}"}}')
    assert url == A
    assert json.dumps(meta) == f'{{"x": {"[" * 99}{json.dumps(deep)}{"]" * 99}}}'


def test_json_array():
    text = f"""[
      {{"id": 1, "note": "a \\"], {{",
       "link": "{A}", "tags": [1, [2]]}}, "{B}",

      null, {{"id": 2}},
    ]
    ["{B}"]"""
    expected = [
        (2, A, {"id": 1, "note": 'a "], {', "tags": [1, [2]]}),
        (3, B, None),
        (5, "null", None),
        (5, "", {"id": 2}),
        (7, B, None),
    ]

    assert read_entries(text) == expected
    assert [
        (e.line, e.url, e.meta) for e in read_list("x", make_chunked_pipe(text.encode(), 1))
    ] == expected
    assert read_entries(f'[["x", "{A}"]]') == [(1, A, {"column_1": "x"})]
    assert read_entries("[]") == []
    assert read_entries(f'# a, "b\n```json\n[\n{{"url": "{A}", // c]\n"d": ",]",}}]\n```') == [
        (4, A, {"d": ",]"})
    ]


@pytest.mark.parametrize(
    "feed",
    [
        f"""<rss version="2.0"><channel><link>https://home.example/</link>
        <item><guid>{B}</guid><title>A&nbsp;b</title><link>{A}</link></item>
        <item><enclosure url="{A}.mp3"/><guid>{B}</guid></item>
        <item><guid isPermaLink="false">{A}</guid></item></channel></rss>""",
        f"""<feed xmlns="http://www.w3.org/2005/Atom"><link href="https://home.example/"/>
        <entry><link rel="edit" href="{B}"/><source><link href="{B}"/></source>\
<link href="{A}"/></entry>
        <entry xml:base="https://b.example/"><link rel="alternate" href="2"/></entry>
        <entry><id>urn:uuid:1</id></entry></feed>""",
        f"""<rdf:RDF xmlns:rdf="x"><channel><link>https://home.example/</link></channel>
        <item><link>{A}</link></item>
        <item><link> <![CDATA[{B}]]> </link></item>
        <item/></rdf:RDF>""",
    ],
    ids=["RSS 2", "Atom", "RSS 1"],
)
def test_each_feed_item_is_an_entry(feed):
    assert read_entries(feed) == [(2, A, None), (3, B, None), (4, "", None)]


def test_netscape_bookmarks():
    bookmarks = f"""<!DOCTYPE NETSCAPE-Bookmark-file-1>
        <TITLE>Bookmarks</TITLE><DL><p><DT><H3>新闻</H3>
        <DL><p><DT><A HREF="{A}?a=1&copy=2&amp;b" ICON_URI="{B}.ico">{B}</A>
        </DL><p><DT><A ADD_DATE="1" HREF="{B}">B</A></DL>"""
    assert read_entries(bookmarks) == [(3, f"{A}?a=1&copy=2&b", None), (4, B, None)]


def test_workbook_with_several_sheets(caplog):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        book.add_worksheet("About").write(0, 0, "Made on Monday")
        book.add_worksheet("Empty")
        sheet = book.add_worksheet()
        for row, cells in enumerate([["Spring links"], [], ["编号", "链接", "note"]], 1):
            sheet.write_row(row, 1, cells)
        sheet.write_row(4, 1, [7, A, 'a "b"\n\tc'])
        sheet.write_row(6, 1, ["#8", None, 1.5])
        sheet.write_url(6, 2, B, string="Fonts")
        sheet.write_row(7, 1, [9])
        book.add_worksheet().write_column(0, 0, [f"{A},x", B])
    entries = read_list("x", make_chunked_pipe(file.getvalue(), 999))
    assert [(entry.line, entry.url, entry.meta) for entry in entries] == [
        (6, A, {"编号": "7", "note": 'a "b"\n\tc'}),
        (8, B, {"编号": "#8", "note": "1.5"}),
        (9, "", {"编号": "9", "note": ""}),
        (10, f"{A},x", None),
        (11, B, None),
    ]
    assert caplog.messages == ["x: skipped the sheets that have no URL: ['About']"]


def test_sitemap():
    sitemap = f"""
        <?xml version="1.0" encoding="GBK"?>
        {URLSET}
        <url><loc>{A}?a=1&amp;b=新闻</loc>
          <image:image><image:loc>{B}.png</image:loc></image:image></url>
        <url><loc>
          <![CDATA[{B}]]>
        </loc></url></urlset>"""
    assert read_entries(sitemap.encode("gbk")) == [(4, f"{A}?a=1&b=新闻", None), (6, B, None)]


# Bytes


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        *((name, "新闻😀") for name in ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"]),
        ("gbk", "新闻"),
        ("big5", "臺灣新聞首頁"),
        ("cp1252", "café"),
    ],
)
def test_encodings(encoding, word, newline, compress):
    data = compress(newline.join(["url,tag", f"{A},", f"{B},{word}"]).encode(encoding))
    expected = [InputRow(A, "x", 2, {"tag": ""}), InputRow(B, "x", 3, {"tag": word})]
    assert list(read_list("x", io.BytesIO(data))) == expected
    assert list(read_list("x", make_chunked_pipe(data, 1))) == expected


@pytest.mark.parametrize("encoding", ["gbk", "utf-8", "utf-16"])
def test_chinese_after_long_ascii_prefix(encoding):
    lines = [A] * 20_000 + [f"{B}/候鸟为什么不会迷路"] * 5_000
    assert read_urls("\n".join(lines).encode(encoding)) == lines


def test_gbk_with_valid_utf8_prefix():
    assert read_entries(f"url,状态\n{A},正常".encode("gbk")) == [(2, A, {"状态": "正常"})]


def test_invalid_byte_affects_only_its_line():
    good = f"{A}/候鸟为什么不会迷路"
    assert read_urls(f"{good}\n".encode() + b"x\xff\n" + good.encode()) == [good, "x\ufffd", good]
    assert read_urls(f"{A}\n".encode() + b"\xff\xfe\x81\n" + B.encode())[::2] == [A, B]


def test_concatenated_gzip_members():
    assert read_urls(gzip.compress(f"{A}\n".encode()) + gzip.compress(B.encode()) + b"\0\0") == [
        A,
        B,
    ]


REFUSALS = {
    "save it as CSV, or unzip": b"PK\x03\x04\x14\0",
    "Excel": b"\xd0\xcf\x11\xe0\xa1\xb1",
    "PDF": b"%PDF-1.7\n",
    "binary file": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01",
    "is a binary": random.Random(1).randbytes(5000),
    "truncated gzip": gzip.compress(A.encode())[:-6],
    "corrupt gzip": b"\x1f\x8b" + b"junk" * 9,
    "malformed JSON; check": f'["{A}",\n"{B}"'.encode(),
    "line 1: malformed JSON; text follows": f'["{A}"] {B}'.encode(),
    "line 1: longer than": f'["{"x" * 2 * MAX_LINE_CHARS}'.encode(),
    "one JSON object": b'{\n  "urls": []\n}',
    "not a sitemap": b'<?xml version="1.0"?><svg/>',
    "web page": b"<!doctype html><title>x</title>",
    "entities are not expanded": b'<!DOCTYPE urlset [<!ENTITY a "b">]><urlset/>',
    "line 2: truncated XML": f"{URLSET}\n<url><loc>{A}</loc></url>".encode(),
    "line 1: both 'from' and 'to'": f"from,to\n{A},{B}".encode(),
    "both column 1 and column 2": f"{A}\t{B}".encode(),
    "line 2: longer than 1,048,576": f"{A}\n{'x' * (MAX_LINE_CHARS + 1)}\n".encode(),
    "longer than 1,048,576": f"<urlset><url><loc>{'x' * 2 * MAX_LINE_CHARS}".encode(),
    "longer than 8,388,608": f"<urlset><url a='{'x' * 20 * MAX_LINE_CHARS}".encode(),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_error_names_list_and_cause(message):
    with pytest.raises(UsageError, match=f"^mine.*{message}"):
        read_entries(REFUSALS[message], "mine")


# Streaming


@pytest.mark.parametrize(
    "received",
    [
        f"{A}\n",
        f"# 新闻\n{A}\n",
        f"id,url\né,{A}\n",
        f'{{"url": "{A}"}}\n',
        f"{URLSET}\n<url><loc>{A}</loc>\n",
        f'["{A}",\n',
    ],
)
def test_first_entry_does_not_wait_for_more_input(received):
    def generate_chunks():
        yield received.encode()
        pytest.fail("read past the first entry")

    assert next(read_list("-", Pipe(generate_chunks()))).url == A


@pytest.mark.parametrize(
    ("start", "item"),
    [
        ("", f"{A}\n"),
        ("[", f'"{A}",'),
        ("id,url\n", f'"1",{A}\n'),
        (URLSET, f"<url><loc>{A}</loc></url>"),
    ],
)
def test_memory_is_constant(start, item):
    infinite_pipe = Pipe(chain([(start + item).encode()], repeat(item.encode() * 500)))
    tracemalloc.start()
    try:
        count = sum(1 for _ in islice(read_list("-", infinite_pipe), 10_000))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert count == 10_000
    assert peak < 600_000


FRAGMENTS = [
    *(text.encode() for text in [A, "url", "a.example", "新闻", "sep=", '{"url":', "\\ud800"]),
    *(bytes([byte]) for byte in b'\n\n\n\r,,;\t""# {}[]<\0\xff'),
    "网址".encode("gbk"),
    b"<urlset><url><loc>",
    b"</loc></url>",
    b"\xff\xfe",
]


@seeded_settings
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=25).map(b"".join), st.integers(1, 9))
def test_result_is_independent_of_chunk_size(data, size):
    def encode_result(stream):
        try:
            return msgspec.json.encode(list(read_list("x.csv", stream)))
        except UsageError:
            return "refused"

    pieces = make_chunked_pipe(data, size)
    pieces.seekable = lambda: True  # A pipe's encoding is detected from a shorter sample.
    assert encode_result(pieces) == encode_result(io.BytesIO(data))


@seeded_settings
@given(st.lists(st.text(st.characters(categories=["L", "N", "So"]), min_size=1), max_size=5))
def test_valid_utf8_is_decoded_as_utf8(paths):
    lines = [f"{A}/{path}" for path in paths]
    assert read_urls("\n".join(lines)) == lines


@seeded_settings
@given(st.lists(st.text('a新 ,;"\n#\t'), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_quoted_cells_round_trip(notes, separator):
    rows = ['"' + note.replace('"', '""') + f'"{separator}{A}' for note in notes]
    entries = read_entries("\n".join([f"note{separator}url", *rows]))
    assert [(url, meta) for _, url, meta in entries] == [(A, {"note": note}) for note in notes]
