import codecs
from random import Random

import pytest

from crawler import purify
from crawler.titles.decoding import decode_html

MARKUP = '<link rel="preload" href="/static/app.js">' * 400


def purify_bytes(data, charset=None):
    return purify(data, content_type=f"text/html; charset={charset}" if charset else "text/html")


def encode_title(title, codec, head=""):
    return f"{head}<title>{title}</title>".encode(codec)


@pytest.mark.parametrize("label", ["gb2312", "gbk", "x-gbk", "gb_2312-80", "GB18030"])
@pytest.mark.parametrize("title", ["朱镕基传记出版", "𠮷野家开业", "约翰·史密斯——访谈"])
def test_narrow_chinese_labels_mean_the_whole_set(label, title):
    assert purify_bytes(encode_title(title, "gb18030"), label).raw_title == title
    assert (
        purify_bytes(encode_title(title, "gb18030", f'<meta charset="{label}">')).raw_title == title
    )


@pytest.mark.parametrize("header", [None, "utf-8", "iso-8859-1", "hex", "idna", "utf-16", "???"])
@pytest.mark.parametrize("filler", ["", MARKUP + "<h1>示例新闻</h1>"])
def test_invalid_header_charset_yields_to_meta_charset(header, filler):
    result = purify_bytes(
        f'<title>示例新闻</title><meta charset="gbk">{filler}'.encode("gbk"), header
    )
    assert (result.raw_title, result.encoding) == ("示例新闻", "gb18030")


@pytest.mark.parametrize("header", [None, "iso-8859-1", "gbk", "big5", "windows-1251"])
def test_utf8_is_recognised_whatever_the_label(header):
    result = purify_bytes(encode_title("示例新闻", "utf-8"), header)
    assert (result.raw_title, result.encoding) == ("示例新闻", "utf-8")


@pytest.mark.parametrize(
    ("title", "as_utf8"), [("隆", "¡"), ("停水通知", "\u0363\u02ee\u0368\u05aa")]
)
@pytest.mark.parametrize("header", ["gbk", "utf-8", None])
def test_declared_gbk_that_is_valid_utf8_by_chance(title, as_utf8, header):
    assert title.encode("gbk").decode() == as_utf8
    assert (
        purify_bytes(encode_title(title, "gbk", '<meta charset="gbk">'), header).raw_title == title
    )


@pytest.mark.parametrize(
    "meta",
    [
        '<meta httpequiv="Content-Type" content="text/html; charset=gbk">',
        '<meta http-equiv="Content-Type" content="text/html; charset=charset=gbk">',
        '<meta charset="gbk,utf-8">',
        '<meta charset="hex">',
        '<meta charset="">',
    ],
)
def test_malformed_declarations_are_ignored(meta):
    assert (
        purify_bytes(encode_title("示例新闻网今日改版", "gbk", meta)).raw_title
        == "示例新闻网今日改版"
    )


@pytest.mark.parametrize(
    ("codec", "declared", "damage"),
    [
        *[
            (codec, declared, "cut")
            for codec in ("utf-8", "gbk", "big5")
            for declared in (False, True)
        ],
        *[(codec, True, "stray byte") for codec in ("utf-8", "gbk", "big5")],
        ("utf-8", False, "stray byte"),
    ],
)
def test_invalid_bytes_after_the_title_do_not_affect_it(codec, declared, damage):
    title = "今日天气晴朗" if codec == "gbk" else "今日天氣晴朗"
    page = f"<title>{title}</title><p>我们的城市</p><p>人民生活水平提高".encode(codec, "ignore")
    page = page[:-1] if damage == "cut" else page + b"\xe4</p><p>more</p>"
    assert purify_bytes(page, codec if declared else None).raw_title == title


@pytest.mark.parametrize(
    ("title", "codec"),
    [
        ("停电公告", "gbk"),
        ("臺灣新聞", "big5"),
        ("駅前の図書館が来春に開館", "cp932"),
        ("駅前の図書館が来春に開館", "euc_jp"),
        ("시립 도서관 다음 달 문 연다", "cp949"),
        ("В городе открылся новый мост", "cp1251"),
        ("В городе открылся новый мост", "koi8-r"),
        ("Le marché couvert rouvre à l’aube", "cp1252"),
        ("Nowy most zostanie otwarty w Łodzi już wiosną", "cp1250"),
    ],
)
@pytest.mark.parametrize("head", ["", MARKUP])
@pytest.mark.parametrize("label", [None, "utf-8"])
def test_unlabelled_and_mislabelled_pages_are_detected(title, codec, head, label):
    assert (
        purify_bytes(encode_title(title, codec, head) + b"<h1>News</h1>", label).raw_title == title
    )


@pytest.mark.parametrize(
    ("title", "codec", "label"),
    [
        ("臺灣夜市新制上路攤商看法不一", "big5", "gbk"),
        ("В городе открылся новый мост", "koi8-r", "windows-1251"),
        ("示例新闻", "gbk", "iso-8859-1"),
    ],
)
def test_detector_overrides_a_wrong_declaration_that_decodes(title, codec, label):
    assert purify_bytes(encode_title(title, codec), label).raw_title == title


@pytest.mark.parametrize(("char", "codec"), [("裏", "cp950"), ("嘅", "big5hkscs"), ("€", "cp950")])
def test_big5_includes_its_extensions(char, codec):
    assert purify_bytes(encode_title(f"新聞{char}", codec), "big5").raw_title == f"新聞{char}"


@pytest.mark.parametrize(
    ("codec", "label"),
    [
        ("utf-8-sig", "gbk"),
        ("utf-16", None),
        ("utf-16-le", "utf-16le"),
        ("iso2022_jp", "iso-2022-jp"),
    ],
)
@pytest.mark.parametrize("filler", ["", MARKUP])
def test_bom_and_stateful_encodings(codec, label, filler):
    page = f"<title>図書館が開館 | 新聞</title>{filler}<script>x</script><h1>図書館が開館</h1>"
    assert purify_bytes(page.encode(codec), label).title == "図書館が開館"


@pytest.mark.parametrize("label", ["x-user-defined", "iso-2022-kr", "utf-16"])
def test_unusable_declarations_are_ignored(label):
    title = "The ferry to the northern islands is back"
    assert (
        purify_bytes(f"<title>{title}</title><body>{MARKUP}<b>{title}</b>".encode(), label).title
        == title
    )


def test_text_is_not_decoded_again():
    assert (
        purify('<meta charset="gbk"><title>¡</title>', None, "text/html; charset=gbk").raw_title
        == "¡"
    )


@pytest.mark.parametrize(
    ("title", "label"),
    [
        ("ввод игнорируется", "koi8-r"),
        ("неверный аргумент", "koi8-r"),
        ("ต้นทาง", "tis-620"),
        ("Žiūrėti įrašą", "windows-1257"),
        ("Sœur à l'œuvre", "iso-8859-15"),
    ],
)
@pytest.mark.parametrize("repeats", [1, 2, 50])
def test_correct_declaration_is_kept_on_a_short_page(title, label, repeats):
    page = f"<title>{title}</title>" + f"<h1>{title}</h1>" * repeats
    assert decode_html(page.encode(label), f"text/html; charset={label}")[0] == page


def test_any_bytes_decode():
    random = Random(1)
    for _ in range(500):
        data = random.randbytes(random.randrange(40))
        label = random.choice(["", "gbk", "utf-8", "utf-16", "koi8-r", "latin1", "iso-2022-jp"])
        text, encoding = decode_html(data, f"text/html; charset={label}")
        assert len(text) <= len(data) * 2
        assert codecs.lookup(encoding)


@pytest.mark.parametrize("codec", ["utf-8", "gbk"])
def test_every_prefix_of_a_page_decodes(codec):
    page = f'<?xml?><!-- a --><title>新闻</title><meta content="text/html; charset={codec}">'
    data = page.encode(codec)
    for end in range(len(data)):
        assert decode_html(data[:end], None)[0].startswith(page[: min(end, 20)])
