from html import escape

from hypothesis import given, settings
from hypothesis import strategies as st

from crawler import purify

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=120)

WORDS = [
    "tide",
    "Wi-Fi",
    "News",
    "(2024)",
    "候鸟",
    "示例网",
    "мост",
    "café",
    "a<b",
    "İ",
    "“so”",
    "?",
]
SEPARATORS = [" ", " ", " ", "", " - ", " | ", "_", "：", ": ", " : ", "—", " » ", " [", "]"]
ELEMENTS = [
    "<h1>{}</h1>",
    '<h1 class="logo">{}</h1>',
    "<h2>{}</h2>",
    '<div class="title">{}</div>',
    "<p>{}</p>",
    '<a href="/">{}</a>',
    '<meta property="og:title" content="{}">',
    '<meta property="og:site_name" content="{}">',
]
FRAGMENTS = [
    *(b"<%b>" % tag for tag in b"title /title h1 /h1 svg /svg script table p template".split()),
    *b"<!-- --> < > &#xD800; &amp;#0; \0 \xff\xfe \xe4\xb8 - | _ ( ) word \x1b$B".split(),
    b" ",
    b'<meta charset="gbk">',
    b'<meta charset="iso-2022-kr">',
    b"<meta http-equiv=refresh content=0;>",
    b"<h1 class=logo><img alt></h1>",
    b'<script type="application/ld+json">"headline":"\\ud800"</script>',
    b"<br>" * 2000,
]

phrases = st.lists(st.tuples(st.sampled_from(WORDS), st.sampled_from(SEPARATORS)), max_size=5).map(
    lambda pairs: "".join(word + separator for word, separator in pairs)
)


@st.composite
def pages(draw):
    """A page, and the texts that it holds."""
    texts = draw(st.lists(phrases, min_size=1, max_size=3))
    title = draw(st.sampled_from(SEPARATORS)).join(texts)
    displayed = draw(st.lists(st.sampled_from([*texts, draw(phrases)]), max_size=4))
    body = "".join(draw(st.sampled_from(ELEMENTS)).format(escape(text)) for text in displayed)
    padding = "<br>" * draw(st.sampled_from([0, 2000]))
    return f"<title>{escape(title)}</title><body>{body}{padding}", [title, *displayed]


@seeded
@given(pages(), st.sampled_from(["best", "classic"]))
def test_title_is_text_that_page_holds(page, method):
    html, texts = page
    result = purify(html, method=method)
    if result.error:
        assert result.title is None
    else:
        assert result.title == result.title.strip() != ""
        assert any(result.title in " ".join(text.split()) for text in texts)
        assert all(part in result.raw_title for part in result.removed)
        assert 0 <= result.confidence <= 1


@seeded
@given(pages())
def test_text_and_bytes_give_same_result(page):
    assert purify(page[0]) == purify(page[0].encode())


@seeded
@given(
    st.lists(st.sampled_from(FRAGMENTS) | st.binary(max_size=4), max_size=25).map(b"".join),
    st.none() | st.text(max_size=9).map("http://{}/%ff".format),
    st.sampled_from([None, "text/html; charset=utf-16", "text/html; charset=big5", "\udcff"]),
    st.sampled_from(["best", "classic"]),
)
def test_no_input_raises(data, url, content_type, method):
    result = purify(data, url, content_type, method=method)
    assert bool(result.title) != bool(result.error)
    for text in (result.title, result.raw_title, result.detail):
        (text or "").encode()  # Half a surrogate pair would break the output.
