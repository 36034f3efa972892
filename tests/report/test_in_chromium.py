import pytest

from crawler.report import write_report
from tests.indexing.results_files import make_failure, make_record, write_results

BACKSPACE = "\ue003"


@pytest.fixture
def open_report(browser, tmp_path):
    def open_report(records, **summary):
        with (tmp_path / "report.html").open("wb") as out:
            write_report(write_results(tmp_path / "r.jsonl", records, **summary), out)
        browser.open(tmp_path / "report.html")

    return open_report


def test_titles_are_sorted_by_confidence_with_removed_parts_struck(browser, open_report):
    open_report(
        [
            make_record("https://a.test/1", "Tides", raw_title="Sea | Tides", removed=["Sea"]),
            make_record("https://a.test/2", "潮汐", raw_title="潮汐_新浪网", confidence=0.3),
        ]
    )
    assert browser.query_all("#titles td:first-child") == ["0.30", "0.95"]
    assert browser.query_all("#titles del") == ["_新浪网", "Sea | "]
    assert browser.evaluate("performance.getEntriesByType('resource').length") == 0
    assert browser.get_console_messages() == []


def test_search_filters_its_own_table(browser, open_report):
    titles = ["潮汐的原理", "ＮＢＡ总决赛", "How tides work (1+1)"]
    open_report(
        [
            *(make_record(f"https://a.test/{n}", t) for n, t in enumerate(titles)),
            make_failure("b.test"),
        ]
    )
    for query, expected in [
        ("原理", [True, False, False]),
        ("nba", [False, True, False]),
        ("(1+1 TIDES", [False, False, True]),
        ("a.test/1", [False, True, False]),
        ("absent", [False, False, False]),
    ]:
        browser.type("#titles input", query)
        assert browser.query_all("#titles tbody tr", "checkVisibility()") == expected
        assert browser.query_all("#titles output") == [f"Rows: {sum(expected)} of 3"]
        assert browser.query_all("#failures tbody tr", "checkVisibility()") == [True]
        browser.type("#titles input", BACKSPACE * len(query))
        assert browser.query_all("#titles tbody tr", "checkVisibility()") == [True] * 3


def test_page_text_is_escaped(browser, open_report):
    markup = "\"'></td></script><img src=x><script>document.title=1</script>&amp;{{7*7}}"
    url = f"https://a.test/{markup}"
    open_report(
        [
            make_record(url, markup, raw_title=markup * 2, change="changed", previous_title=markup),
            make_failure(url, detail=markup),
        ],
        collapsed_hosts={markup: markup},
    )
    assert browser.query_all("img, script", "tagName") == ["SCRIPT"]
    assert browser.query_all("#titles td:last-child") == [markup * 2]
    assert browser.query_all("#changes td:last-child") == [markup]
    assert browser.query_all("#failures td:last-child", "firstChild.data") == [markup]
    assert browser.query_all("#collapsed_hosts li") == [f"{markup}: {markup}"]
    assert browser.query_all("a", "getAttribute('href')") == [url] * 3
    assert browser.get_console_messages() == []


def test_only_http_urls_become_links(browser, open_report):
    others = ["javascript:void('http://a.test')", "data:text/html,x", "file:///a.html", "//a.test"]
    open_report(
        [
            *(make_record(url, final_url=url) for url in others),
            make_record("b.test", final_url="https://b.test/"),
        ]
    )
    assert browser.query_all("a", "href") == ["https://b.test/"]


def test_an_unbroken_title_does_not_widen_the_page(browser, open_report):
    open_report(
        [
            make_record("https://a.test/" + "x" * 900, "W" * 900),
            make_failure("https://" + "h" * 60 + ".test"),
        ]
    )
    assert browser.evaluate("document.documentElement.scrollWidth <= innerWidth")
