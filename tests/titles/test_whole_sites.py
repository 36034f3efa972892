"""What a site repeats is not a page's title, and honest repeats survive."""

import random

import pytest

from crawler import purify_pages
from crawler.titles.selection import reuse_previous_title, select_title
from crawler.titles.site_profile import MAX_SAMPLE_SIZE, MAX_SIBLINGS, SiteProfile
from tests.titles.sites import (
    CHINESE,
    HEADLINES,
    build_constant_title_page,
    build_page,
    extract_page,
)

DOZEN = HEADLINES[:12]


def purify_site(pages, paths=None):
    paths = paths or [f"/{number}.html" for number in range(len(pages))]
    pairs = zip(pages, paths, strict=True)
    return list(purify_pages({"html": html, "url": f"http://a.test{path}"} for html, path in pairs))


def get_titles(pages, paths=None):
    return [result.title for result in purify_site(pages, paths)]


def build_profile(headlines):
    profile = SiteProfile()
    for text in headlines:
        result = extract_page(build_constant_title_page(text), f"http://a.test/{text}")
        profile.add_page(result.features)
    return profile


@pytest.mark.parametrize(
    "template",
    [
        "Little Marlow",
        "Little Marlow - A village on the river",
        "Notices | Little Marlow",
        "Little Marlow: {}",
        "Little Marlow Parish and District Community Association - {}",
        "{} (Little Marlow 2.1)",
        "{} - Notices - Little Marlow",
    ],
)
@pytest.mark.parametrize("element", ["<div>{}</div>", "<h3>{}</h3>", "<p><b>{}</b></p>"])
def test_fixed_template_parts_are_removed(template, element):
    assert get_titles([build_page(template.format(text), text, element) for text in DOZEN]) == DOZEN


@pytest.mark.parametrize(
    "template", ["青芦一中", "校园动态_青芦一中", "青芦一中-{}", "{} 青芦一中"]
)
def test_fixed_chinese_template_parts_are_removed(template):
    element = '<table><tr><td align="center">{}</td></tr></table>'
    pages = [build_page(template.format(text), text, element, "青芦一中") for text in CHINESE]
    assert get_titles(pages) == CHINESE


def test_four_pages_suffice():
    assert get_titles(list(map(build_constant_title_page, DOZEN[:4]))) == DOZEN[:4]


def test_series_keeps_its_name():
    series = [f"Weekly report: {text}" for text in DOZEN]
    pages = [build_page(f"{text} | Little Marlow", text, "<h1>{}</h1>", "") for text in series]
    assert get_titles(pages) == series


@pytest.mark.parametrize("path", ["/t/7?page={}", "/t/7/page/{}", "/t/7/{}"])
def test_pages_of_thread_keep_its_subject(path):
    subject = "Which plane should I buy first?"
    pages = [
        build_page(
            f"{subject} | Wood Forum", subject, f"<h1>{{}}</h1><p>{reply}, I would say.</p>", ""
        )
        for reply in DOZEN
    ]
    assert set(get_titles(pages, [path.format(n) for n in range(12)])) == {subject}


def test_one_page_under_many_urls_keeps_its_title():
    html = build_page("Choir seeks tenors | Little Marlow", "Choir seeks tenors", "<h2>{}</h2>")
    assert set(get_titles([html] * 12)) == {"Choir seeks tenors"}


def test_site_name_as_title_has_low_confidence():
    pages = [
        f"<title>Little Marlow</title><p>{text}, and that is all that anybody has told us so far."
        for text in DOZEN
    ]
    results = purify_site(pages)
    assert {result.title for result in results} == {"Little Marlow"}
    assert max(result.confidence for result in results) < 0.5


def test_order_of_pages_does_not_matter():
    shuffled = random.Random(1).sample(HEADLINES, len(HEADLINES))
    assert get_titles(list(map(build_constant_title_page, shuffled))) == shuffled


def test_pages_of_other_sites_are_not_siblings():
    html = (
        "<title>春季运动会顺利闭幕_青芦一中</title><section><h2>春季运动会顺利闭幕</h2></section>"
    )
    assert not build_profile(DOZEN).compare_page(extract_page(html).features.signature).siblings


def test_profile_is_bounded_order_independent_and_serializable():
    headlines = [f"{text} {letter}" for text in HEADLINES for letter in "abcdefg"]
    profile, reverse = build_profile(headlines), build_profile(headlines[::-1])
    stored = SiteProfile.deserialize(profile.serialize())
    signature = extract_page(build_constant_title_page("Hall roof mended")).features.signature
    siblings = [each.compare_page(signature).siblings for each in (profile, reverse, stored)]
    assert (len(stored), len(siblings[0])) == (MAX_SAMPLE_SIZE, MAX_SIBLINGS)
    assert siblings[0] == siblings[1] == siblings[2]


@pytest.mark.parametrize("data", [b"\xc1damaged", b"\x91\x95\x01\xa1f\xc4\x01t\xc4\x00\xc4\x00"])
def test_damaged_or_format_2_profile_is_discarded(data):
    assert len(SiteProfile.deserialize(data)) == 0


@pytest.mark.parametrize(
    ("headline", "previous_sibling_count", "expected"),
    [
        ("Choir seeks tenors", 8, "Little Marlow"),
        ("Choir seeks tenors", 0, "Choir seeks tenors"),
        ("Choir is full", 8, "Choir is full"),
    ],
    ids=["unchanged", "more evidence", "changed"],
)
def test_previous_title_is_reused_only_if_page_and_evidence_are_unchanged(
    headline, previous_sibling_count, expected
):
    previous = extract_page(build_constant_title_page("Choir seeks tenors")).to_record()
    previous.title, previous.sibling_count = "Little Marlow", previous_sibling_count
    result, profile = extract_page(build_constant_title_page(headline)), build_profile(DOZEN[4:])
    profile.add_page(result.features)
    select_title(result, result.features, profile.compare_page(result.features.signature))
    assert result.title == headline
    reuse_previous_title(result, result.features, previous)
    assert result.title == expected


def test_app_shells_with_distinct_titles_keep_them():
    own = [f"Issue {number} of the club letter" for number in range(10_000, 10_006)]
    app = '<title>{}</title><div id="root"></div><script src="a.js"></script>'
    assert get_titles(list(map(app.format, own))) == own


@pytest.mark.parametrize("heading", ["<h1>{}</h1>", ""], ids=["displayed", "not displayed"])
@pytest.mark.parametrize(
    ("template", "headlines"),
    [
        ("{} Menus, Photos and Opening Times", DOZEN),
        ("{} с доставкой по Пскову | Лавка", DOZEN),
        ("{}全文无广告阅读_青芦书屋", CHINESE),
    ],
)
def test_fixed_words_without_separator_are_removed(template, headlines, heading):
    pages = [build_page(template.format(text), text, heading, "") for text in headlines]
    assert get_titles(pages) == headlines


def test_one_template_gets_one_form():
    verbs = ["add", "cat-file", "gc", "merge-base", "for-each-ref", "mv", "update-server-info"]
    names = [f"tern-{verb}(1)" for verb in verbs]
    pages = [build_page(name, name, "<h1>{} Manual Page</h1>", "") for name in names]
    assert get_titles(pages) == names


def test_home_page_keeps_site_name():
    pages = [build_page(f"{text} | Little Marlow", text, "<h2>{}</h2>") for text in DOZEN]
    home = build_page("Home | Little Marlow", "Latest news", "<h2>{}</h2>")
    paths = ["/", *(f"/{number}" for number in range(12))]
    assert get_titles([home, *pages], paths) == ["Little Marlow", *DOZEN]


def test_repeated_description_becomes_null():
    descriptions = ["News and notices from a village on the river."] * 11
    descriptions.append("The swifts are nesting under the eaves again.")
    pages = [
        f'<meta name="description" content="{description}">{build_constant_title_page(text)}'
        for description, text in zip(descriptions, DOZEN, strict=True)
    ]
    assert [result.description for result in purify_site(pages)] == [None] * 11 + descriptions[-1:]


@pytest.mark.parametrize(
    "template", ["{} - Notices - Little Marlow", "Little Marlow: {}", "Little Marlow"]
)
def test_site_name_is_repeated_part(template):
    results = purify_site([build_page(template.format(text), text) for text in DOZEN])
    assert {result.site_name for result in results} == {"Little Marlow"}


def test_truncated_title_repeated_in_a_link_list_is_completed():
    headlines = [f"青芦市教育局关于{text}有关事项的补充通知" for text in CHINESE]
    links = [f'<h5><a href="/{n}.html">{text[:16]}</a></h5>' for n, text in enumerate(headlines)]
    element = "".join(links) + "<h1>{}</h1>"
    pages = [build_page(f"{text[:16]}_青芦教育网", text, element, "") for text in headlines]
    assert get_titles(pages) == headlines
