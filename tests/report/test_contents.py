import io
from typing import get_args

import pytest
from selectolax.lexbor import LexborHTMLParser

from crawler.core.errors import UsageError
from crawler.core.record import ErrorCode
from crawler.report import write_report
from crawler.storage.summary import get_summary_path
from tests.indexing.results_files import make_failure, make_record, write_results

BASE_URL = "https://a.test/"


def render_html(results):
    out = io.BytesIO()
    write_report(results, out)
    return out.getvalue().decode()


@pytest.fixture
def render_report(tmp_path):
    """Renders a report, and returns a function from a CSS selector to the matching texts."""

    def render_report(records, **summary):
        page = LexborHTMLParser(
            render_html(write_results(tmp_path / "r.jsonl", records, **summary))
        )
        return lambda selector: [" ".join(node.text().split()) for node in page.css(selector)]

    return render_report


def test_totals_and_changes(render_report):
    texts = render_report(
        [
            make_record(
                BASE_URL, "Now", raw_title="Now - Site", change="changed", previous_title="Before"
            ),
            make_record(BASE_URL, confidence=0.69, change="new"),
            make_record(BASE_URL, confidence=0.7, change="same"),
            make_failure(BASE_URL, error="http_error", change="gone", previous_title="Lost"),
        ]
    )
    assert texts(".totals b") == ["4", "3", "1", "1", "1"]
    assert texts(".totals small")[1:] == [
        "33.3% of them cleaned",
        "25.0% of records",
        "33.3% of titles are under 0.7",
        "1 new, 1 gone",
    ]
    assert texts("#changes td:last-child") == ["Before", "Lost"]
    assert texts(".warning") == []


def test_every_error_is_explained_commonest_first(render_report):
    texts = render_report(
        [make_failure(BASE_URL, error=code) for code in (*get_args(ErrorCode), "tls")]
    )
    assert texts("#errors code")[0] == "tls"
    assert len(set(texts("#errors td .note"))) == len(get_args(ErrorCode))


def test_worst_hosts_are_summed_across_flushes(render_report, monkeypatch):
    monkeypatch.setattr("crawler.report.hosts._MAX_BUFFERED_COUNTS", 2)
    monkeypatch.setattr("crawler.report.records._BATCH_BYTES", 1)
    texts = render_report(
        [
            make_failure("b.test", error="dns"),
            *[
                make_record(BASE_URL),
                make_failure(BASE_URL),
                make_record("fine.test"),
                make_record(BASE_URL, confidence=0.1),
            ]
            * 2,
            make_failure(BASE_URL, error="connect"),
            make_record("c.test", confidence=0.1),
        ]
    )
    assert texts("#hosts td") == [
        *("a.test", "7", "3", "2", "timeout"),
        *("b.test", "1", "1", "0", "dns"),
        *("c.test", "1", "0", "1", ""),
    ]


def test_throughput_skips_records_carried_forward_and_marks_pauses(render_report):
    times = ["2026-12-25T00:00:00.000Z", "2027-01-02T18:00:00.000Z", "2027-01-02T20:00:00.100Z"]
    texts = render_report(
        [make_record(BASE_URL, fetched_at=time) for time in (*times, None, "yesterday")]
    )
    assert texts(".totals small")[0] == "1 fetched before this run"
    assert texts("#throughput title") == [
        "18:00:00: 1 in all, 0 failed",
        "Nothing for 2 h",
        "20:00:00: 1 in all, 0 failed",
    ]


def test_a_large_run_is_sampled_and_states_sample_size(render_report):
    confidences = [number * 7919 % 5000 / 5000 for number in range(5000)]
    texts = render_report(
        [
            *(
                make_record(BASE_URL, str(confidence), confidence=confidence)
                for confidence in confidences
            ),
            *[make_failure(BASE_URL)] * 500,
            make_failure(BASE_URL, error="tls"),
        ]
    )
    displayed = [float(title) for title in texts("#titles td:last-child")]
    assert displayed[:1000] == sorted(confidences)[:1000]
    assert displayed == sorted(set(displayed))
    assert len(displayed) == 2000
    assert displayed[-1] > 0.99
    assert "1,000 least confident, then a random 1,000 of 4,000 others" in texts("#titles p")[0]
    assert texts("#failures p")[0].startswith("Sampled: a random 50 of 500 timeout.")
    assert texts("#failures code") == ["timeout"] * 50 + ["tls"]


def test_huge_fields_do_not_inflate_the_report(tmp_path):
    huge = "长" * 100_000
    records = [
        make_record(BASE_URL + huge, huge, change="changed", previous_title=huge),
        make_failure(BASE_URL, detail=huge),
    ]
    assert len(render_html(write_results(tmp_path / "r.jsonl", records))) < 20_000


@pytest.mark.parametrize(
    ("summary", "warning"),
    [
        ({"finished": False}, "has not finished"),
        ({"exit_code": 3}, "Too many URLs failed"),
        ({"collapsed_hosts": {f"{n}.test": "登录" for n in range(12)}}, "9.test: 登录 and 2 more"),
    ],
)
def test_summary_problem_gets_a_warning(render_report, summary, warning):
    (text,) = render_report([make_record(BASE_URL)], **summary)(".warning")
    assert warning in text


def test_no_records_and_no_summary(tmp_path):
    results = write_results(tmp_path / "r.jsonl", [])
    get_summary_path(results).unlink()
    html = render_html(results)
    assert "hold no records" in html
    assert tmp_path.name not in html


def test_titles_that_many_pages_share(render_report):
    shared = [
        make_record(f"https://{host}.test/{n}", "Source code") for host in "ab" for n in range(2)
    ]
    one_page = [make_record(f"{BASE_URL}?{n}", "Tides", final_url=BASE_URL) for n in range(5)]
    texts = render_report(
        [
            *shared,
            *one_page,
            make_record(BASE_URL + "1", "Pair"),
            make_record(BASE_URL + "2", "Pair"),
        ]
    )
    assert texts("#shared td") == ["4", "Source code", "a.test and 1 more"]


def test_each_large_site_has_its_templates(render_report):
    raw_titles = ["{} | <b>Gazette"] * 5 + ["Docs: {}"] * 3 + ["Gazette", "{} - Odd one"]
    large = [
        make_record(f"{BASE_URL}{n}", f"T{n}", raw_title=raw.format(f"T{n}"))
        for n, raw in enumerate(raw_titles)
    ]
    small = [make_record(f"https://b.test/{n}", f"T{n}") for n in range(9)]
    texts = render_report([*large, *small])
    assert texts("#templates td:nth-child(-n+2)") == [
        *("50.0%", "{title} | <b>Gazette"),
        *("30.0%", "Docs: {title}"),
    ]


def test_no_break_space_does_not_change_the_template(render_report):
    records = [
        make_record(f"{BASE_URL}{n}", f"Part {n}", raw_title=f"Part{space}{n} |{space}Gazette")
        for n, space in enumerate(" \xa0\u3000\n" * 3)
    ]
    assert render_report(records)("#templates td")[:2] == ["100%", "{title} | Gazette"]


def test_control_characters_are_replaced(tmp_path):
    text = "a\x1b[2J\x9b\u202eb"
    records = [make_record(BASE_URL + text, text), make_failure(text, detail=text)]
    html = render_html(write_results(tmp_path / "r.jsonl", records, failed_hosts={text: text}))
    assert "a\ufffd[2J\ufffd\ufffdb" in html
    assert not set(html) & set("\x1b\x9b\u202e")


def test_partial_last_line_is_skipped_and_other_lines_are_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr("crawler.report.records._BATCH_BYTES", 10_000)
    results = write_results(
        tmp_path / "r.jsonl", [make_record(BASE_URL, str(n)) for n in range(250)]
    )
    expected = render_html(results)
    results.write_bytes(results.read_bytes() + b'{"id":"ab')
    assert render_html(results) == expected
    results.write_bytes(results.read_bytes() + b"\n")
    with pytest.raises(UsageError, match="line 251"):
        render_html(results)
