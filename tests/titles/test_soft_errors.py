"""Interstitials, not-found pages and app shells, and the real pages that resemble them."""

from random import Random

import pytest

from benchmarks.accuracy.soft_errors import generate_samples
from crawler import purify
from crawler.titles.html_document import parse_html_prefix
from crawler.titles.result import ExtractionResult
from crawler.titles.soft_errors.classifier import detect_soft_error

ENGLISH = (
    "<p>The work began in the spring, and those who took part say it went better than hoped.</p>"
)
CHINESE = "<p>记者从有关部门了解到，这项工作已经准备了很长时间，目前各方面进展顺利。</p>"
SCRIPT = "<script>" + "var a = 1;" * 2000 + "</script>"
APP = '<div id="app"></div><script src="app.js"></script>'
ARTICLE_URL = "https://www.example.com/2026/05/14/8841.html"
PADDINGS = {
    "nothing": "",
    "comment": f"<!--{ENGLISH * 600}-->",
    "script": SCRIPT * 3,
    "style": "<style>" + "p { margin: 0 }" * 3500 + "</style>",
    "menu": "<ul>" + '<li><a href="/section">Another section</a></li>' * 1100 + "</ul>",
    "menu on one line": "<div>" + '<a href="/section">Another section</a> | ' * 1200 + "</div>",
}


def classify_html(html, url=ARTICLE_URL):
    result = ExtractionResult()
    return result, detect_soft_error(result, parse_html_prefix(html, url), html)


def get_cause(html, url=ARTICLE_URL):
    return classify_html(html, url)[0].cause


SOFT_ERRORS = [
    ("blocked", "Just a moment...", "<h1>example.com</h1><p>Verifying you are human.</p>"),
    ("blocked", "Attention Required! | Cloudflare", "<h1>Sorry, you have been blocked</h1>"),
    ("blocked", "example.com", "<p>Please enable JS and disable any ad blocker</p>"),
    ("blocked", "Access Denied", "<h1>Access Denied</h1><p>Reference #18.2d</p>"),
    ("blocked", "Are you a robot?", ""),
    ("blocked", "百度安全验证", "<div>网络不给力，请稍后重试</div>"),
    ("blocked", "", "<h2>环境异常</h2><p>当前环境异常，完成验证后即可继续访问。</p>"),
    ("blocked", "Before you continue to Example", "<h1>Before you continue</h1>" + ENGLISH * 3),
    ("blocked", "Sign in - Example", '<h1>Sign in</h1><input type="password">'),
    ("blocked", "用户登录_示例网", '<input type="password">'),
    ("blocked", "", "<h1>Log in to continue</h1>"),
    ("blocked", "", "<h1>请登录后查看</h1>"),
    ("soft_404", "页面不存在", ""),
    ("soft_404", "404 - 页面未找到_示例网", "<h1>404</h1>"),
    ("soft_404", "示例网", "<h2>很抱歉，您访问的页面不存在！</h2>"),
    ("soft_404", "Page not found | Example Daily", "<h1>Oops! That page can’t be found.</h1>"),
    ("soft_404", "Example Daily", "<h1>Page not found</h1>"),
    ("soft_404", "404 Not Found", "<center><h1>404 Not Found</h1></center><hr>nginx"),
    ("soft_404", "502 Bad Gateway", "<center><h1>502 Bad Gateway</h1></center>"),
    ("soft_404", "example.com is for sale", "<h1>Buy this domain</h1>"),
    ("soft_404", "example.com", "<p>This domain may be for sale.</p>"),
    ("soft_404", "该域名正在出售", ""),
    ("no_title", "", '<div id="app"></div><script src="app.js"></script>'),
    ("no_title", "React App", '<div id="root"></div><script src="app.js"></script>'),
    ("no_title", "加载中...", '<div id="app"></div><script src="app.js"></script>'),
    ("no_title", "微信公众平台", ""),
]


@pytest.mark.parametrize("method", ["best", "classic"])
@pytest.mark.parametrize("head", ["", SCRIPT], ids=["small", "large"])
@pytest.mark.parametrize(("error", "raw", "body"), SOFT_ERRORS)
def test_soft_error_has_raw_title_but_no_title(error, raw, body, head, method):
    result = purify(f"<title>{raw}</title>{head}<body>{body}", method=method)
    assert (result.error, result.raw_title, result.title, result.confidence) == (
        error,
        raw,
        None,
        None,
    )
    assert result.detail


@pytest.mark.parametrize("paragraphs", [1, 100])
@pytest.mark.parametrize(
    ("title", "text"),
    [
        ("How to fix a 404 Not Found error", "It says: the page you requested could not be found."),
        ("Why sites ask you to verify you are human", "Checking your browser takes a moment."),
        ("Just a moment of silence for the old pier", ""),
        ("Access denied: the fight over the coastal path", ""),
        ("What to do when a domain is for sale", "Parked pages say: buy this domain."),
        ("Sign in with a passkey, step by step", ""),
        ("页面不存在怎么办？五种排查方法", "浏览器提示您访问的页面不存在。"),
        ("安全验证码的发展历史", "请完成安全验证，是常见的提示。"),
    ],
)
def test_article_about_errors_keeps_its_title(title, text, paragraphs):
    prose = (ENGLISH if title.isascii() else CHINESE) * paragraphs
    result = purify(f"<title>{title} | Example</title><h1>{title}</h1><p>{text}</p>{prose}")
    assert (result.error, result.title) == (None, title)


@pytest.mark.parametrize("title", ["404 Not Found", "CAPTCHA", "403 Forbidden", "验证码"])
def test_long_article_titled_with_an_error_message_keeps_its_title(title):
    menu = '<li><a href="/wiki/Other">Another language</a></li>' * 800
    result = purify(f"<title>{title} - Example Wiki</title><h1>{title}</h1>{menu}{ENGLISH * 100}")
    assert (result.error, result.title) == (None, title)


@pytest.mark.parametrize(
    "html",
    [
        "<title>403 Forbidden</title><center><h1>403 Forbidden</h1></center><hr>nginx",
        "<title>403 Forbidden</title><h1>Forbidden</h1><p>You don't have permission.</p>",
        "<title>403 - Forbidden: Access is denied.</title><h1>Server Error</h1>",
        "<title>401 Authorization Required</title><h1>401 Authorization Required</h1>",
    ],
)
def test_server_refusal_is_distinguished_from_challenge(html):
    assert get_cause(html) == "refusal"
    assert get_cause(html + "<p>Verify you are human to continue.</p>") == "challenge"


@pytest.mark.parametrize(
    ("url", "error"),
    [
        ("https://consent.example.com/ml?continue=x", "blocked"),
        ("https://example.com/account/login?next=/a", "blocked"),
        ("https://example.com/welcome", None),
    ],
)
def test_gate_url_identifies_interstitial(url, error):
    html = "<title>Welcome to the club</title><p>Choose below.</p>"
    assert purify(html, url).error == error


def test_a_shell_that_only_names_its_site_has_no_title():
    html = '<title>Kite</title><div id="app"></div><script src="app.js"></script>'
    assert purify(html, "https://kite.example/posts/7").error == "no_title"


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize(
    ("cause", "html"),
    [
        ("login", "<title>Subscribe to continue | Echo</title><h2>Offers</h2><p>A pound a week."),
        ("consent", "<title>Vine House</title><h2>Are you over 18?</h2><button>Yes</button>"),
        (
            "challenge",
            "<title>Einen Augenblick</title><p>Bestätigen Sie, dass Sie ein Mensch sind.",
        ),
        ("placeholder", "<title>boats.example is for sale</title><p>Buy this domain."),
        ("unavailable", "<title>系统维护中</title><p>给您带来不便，敬请谅解。"),
        ("removed", "<title>青芦区图书馆</title><p>抱歉，该文章已被删除。"),
        ("removed", "<title>青芦区图书馆</title><script>alert('内容不存在')</script>"),
        ("removed", "<title>Error 404</title><p>An error occurred."),
        ("shell", "<title>Redirecting…</title><p>One moment.</p><script>go(next())</script>"),
        ("shell", f"<title>{{{{ name }}}}</title>{APP}"),
        ("shell", f"<title>青芦区政务网</title>{APP}"),
    ],
)
def test_cause_is_independent_of_padding(cause, html, padding):
    assert get_cause(html.replace("</title>", "</title>" + PADDINGS[padding])) == cause


@pytest.mark.parametrize(
    "html",
    [
        "<title>Page not found</title><p>The site is down for maintenance.",
        "<title>Not found</title><p>Please try again later.",
        "<title>Error</title><p>Module not found.",
        "<title>Server not found</title>",
        "<title>Echo</title><p>Something went wrong. File not found.",
        "<title>Echo</title><p>This page is unavailable.",
    ],
)
def test_ambiguous_error_is_not_classified_as_removed(html):
    assert get_cause(html) == "unavailable"


def test_no_synthetic_page_is_wrongly_classified_as_removed_or_shell():
    causes = [(sample, get_cause(sample.html, sample.url)) for sample in generate_samples()]
    assert sum(cause == "removed" for _, cause in causes) > 100
    assert [
        s.template for s, cause in causes if cause in ("removed", "shell") and cause != s.kind
    ] == []


@pytest.mark.parametrize("number", [7, 401, 403, 404, 410, 500, 503])
@pytest.mark.parametrize(
    "html",
    [
        "<title>Page {0}</title>",
        "<title>Page {0}</title><h1>Page {0}</h1>",
        "<title>Article {0} | Echo</title><p>One line.</p><script src=stats.js></script>",
        "<title>新闻 {0}</title><h1>新闻 {0}</h1>",
        "<title>Tides</title><p>{0} boats",
    ],
)
def test_short_numbered_page_is_not_a_soft_error(html, number):
    assert classify_html(html.format(number))[1] is None


@pytest.mark.parametrize(
    ("title", "url", "cause"),
    [
        ("Kite", "https://kite.example/", None),
        ("Kite", "https://kite.example/en/index.html", None),
        ("Kite", "https://kite.example/#/posts/7", "shell"),
        ("React App", "https://kite.example/", "shell"),
        ("The old lighthouse opens to visitors", ARTICLE_URL, None),
        ("老灯塔今起向游客开放_青芦网", ARTICLE_URL, None),
    ],
)
def test_an_empty_body_keeps_a_real_title_and_a_home_page_its_name(title, url, cause):
    assert get_cause(f"<title>{title}</title>{APP}", url) == cause


@pytest.mark.parametrize(
    "title", ["Good things, delivered to your door", "Plan your journey across the region"]
)
def test_empty_body_under_specific_title_is_rendered_but_has_no_error(title):
    result, _ = classify_html(f"<title>{title}</title>{APP}")
    assert (result.error, result.is_app_shell) == (None, True)


@pytest.mark.parametrize(
    ("title", "body"),
    [
        ("会员日活动", "<h1>{}</h1><p>本周六会员购书八折，欢迎您的光临。</p>"),
        ("青芦大桥今晚起封闭施工三天", "<h2>账号登录</h2><h1>{}</h1>"),
        (
            "第二食堂因装修暂时关闭的通知",
            "<h1>{} ( 2026年09月30日 )</h1><p>给您带来的不便，敬请谅解！</p>"
            "<p>温馨提示：请错峰用餐</p>",
        ),
    ],
)
def test_displayed_headline_outweighs_error_vocabulary(title, body):
    html = f"<title>{title} - Fernbank</title>{body.format(title)}"
    assert classify_html(html)[1] is None


def test_empty_page_with_og_title_is_not_a_shell():
    page = '<title>青芦网</title><meta property="og:title" content="{}">' + APP
    assert get_cause(page.format("老灯塔今起向游客开放")) is None
    assert get_cause(page.format("青芦网，发现身边事")) == "shell"


def test_an_article_inside_a_menu_that_was_left_open_is_no_shell():
    page = f"<title>Kite</title>{APP}<nav>"
    assert get_cause(page) == "shell"
    assert get_cause(page + f"<p>{'A long day on the water. ' * 10}</p>" * 5) is None


def test_long_interstitial_is_identified_by_url():
    html = "<title>Echo is part of a family of brands</title>" + ENGLISH * 12
    assert get_cause(html) is None
    assert get_cause(html, "https://consent.example.com/?session=7") == "consent"


def test_soft_error_reports_feature_contributions():
    _, soft_error = classify_html("<title>Page not found</title>")
    assert max(soft_error.contributions, key=soft_error.contributions.get) == "title_is_message"
    assert soft_error.probability > 0.9


def test_random_markup_is_classified_without_exception():
    random = Random(1)
    pieces = [piece for sample in generate_samples() for piece in sample.html[:300].split("<")]
    urls = [None, "", "x", "http://[", "http://a/login?next=", ARTICLE_URL]
    for _ in range(300):
        html = "<".join(["", *random.choices(pieces, k=6)])
        result, soft_error = classify_html(html, random.choice(urls))
        assert result.cause == (soft_error and soft_error.cause)
        assert not (result.is_app_shell and result.redirect)


@pytest.mark.parametrize(
    ("cause", "query", "body"),
    [
        (
            "consent",
            "?to=https%3A%2F%2Fseeds.test%2Fa",
            "<h1>Heads up</h1><p>Not ours.</p><a href='https://seeds.test/a'>Onward</a>",
        ),
        (
            "login",
            "",
            "<body onload='document.forms[0].submit()'><form><input type=hidden name=t></form>",
        ),
        ("challenge", "", "<p>三秒</p><script>document.cookie='k=1';location.reload()</script>"),
        ("challenge", "", '<h1>Busy</h1><script type="application/json">{"difficulty":4}</script>'),
        ("challenge", "", "<iframe src='http://192.0.2.7/?policy=1'></iframe>"),
        ("unavailable", "", "<b>Fatal error</b>: Call to f() in /srv/a.php on line <b>2</b>"),
        ("removed", "", "<h1>Tuulimylly</h1><div class=noarticletext>Sivu on tyhjä.</div>"),
    ],
)
def test_structure_identifies_interstitial_in_unknown_words(cause, query, body):
    assert purify(f"<title>Tuulimylly</title>{body}", ARTICLE_URL + query).cause == cause


@pytest.mark.parametrize(
    "body",
    [
        "<p>Hours: 9 to 5.</p><form>Please log in <input type=password> Forgot password?</form>",
        "<button onclick='f()'>Suomi</button>"
        "<script>function f() { document.cookie = 'l=fi'; location.reload() }</script>",
        "<form><input type=hidden><input name=q></form><script>f = () => form.submit()</script>",
        "<article><pre>Fatal error: Call to f() in /srv/a.php on line 2</pre></article>",
    ],
)
def test_thin_page_with_a_similar_structure_keeps_its_title(body):
    html = f"<title>Reading room - Fernbank Library</title><h1>Reading room</h1>{body}"
    assert purify(html, ARTICLE_URL).title == "Reading room"


@pytest.mark.parametrize("menu", ["", PADDINGS["menu"]], ids=["alone", "menu"])
@pytest.mark.parametrize(
    ("title", "body", "expected"),
    [
        ("Kite", APP, True),
        ("The old lighthouse opens to visitors", APP, True),
        ("文章详情 - 青芦网", "<h1>文章详情</h1><div id=content></div><script></script>", True),
        ("Story - Kite", "<h1>Story</h1><article>\n</article><script src=a.js></script>", True),
        ("Kite", "<h2>Magazine</h2><div class=post-body>Loading…</div><script></script>", True),
        ("Notes - Kite", "<h1>Notes</h1><p>One line.</p><script src=stats.js></script>", False),
        ("Map - Kite", "<h1>Map</h1><main><img src=a.png></main><script></script>", False),
        ("Notes - Kite", "<h1>Notes</h1><div id=content></div>", False),
        ("Notes - Kite", f"<h1>Notes</h1>{ENGLISH * 3}{APP}", False),
        ("Page not found", f"<h1>Page not found</h1>{APP}", False),
    ],
)
def test_is_app_shell_only_where_scripts_load_the_content(title, body, expected, menu):
    assert classify_html(f"<title>{title}</title>{menu}{body}")[0].is_app_shell is expected


@pytest.mark.parametrize(
    ("data", "content_type"),
    [
        (b"%PDF-1.7 <title>layout_v3.indd</title>", "text/html"),
        (b"%PDF-1.7", None),
        (b"\x89PNG\r\n\x1a\n", "application/octet-stream"),
        (b'{"title": "News"}', "application/json"),
        (b"<?xml version='1.0'?><rss><channel><title>Feed</title>", "application/xml"),
    ],
)
def test_other_formats_are_not_parsed(data, content_type):
    result = purify(data, None, content_type)
    assert (result.error, result.raw_title) == ("not_html", None)


def test_html_under_another_type_is_read():
    assert purify(b"<!doctype html><title>Notes</title>", None, "text/plain").title == "Notes"
