"""The features that separate a soft error from a real page. Each is between 0 and 1."""

import re
from collections import Counter
from math import log1p

from crawler.titles.soft_errors.lexicon import get_causes, get_strength, has_category, match_lexicon
from crawler.titles.soft_errors.messages import PageMessages
from crawler.titles.soft_errors.structure import (
    MOUNT_POINT,
    SENTENCE_SIZE,
    is_gate_url,
)

type Features = dict[str, float]

_CHALLENGE_NAME = re.compile(r"captcha|challenge|turnstile|puzzle|solver|shield|verif|guard|\bwaf")
_REQUEST_ID = re.compile(r"\b\d{1,3}(\.\d{1,3}){3}\b|\b(?=[a-f\d.-]*[a-f]\d)[a-f\d][a-f\d.-]{8,}")
_ERROR_MARKUP = (
    ":is(body, div, section, main):is([class$=error404], [class$='-404'], [id$='-404'],"
    " [class*=not-found], [class*=notfound i], [class*=error-page], [id*=error-page]),"
    " img[src*='/404.']"
)


def extract_positive_features(text: PageMessages) -> Features:
    return (
        _extract_message_features(text)
        | _extract_gate_features(text)
        | _extract_shell_features(text)
    )


def _extract_message_features(text: PageMessages) -> Features:
    title, body, title_strength = text.title, text.body, get_strength(text.title)
    topics = [m.coverage for m in title for c, k in m.causes if k == "topics" and c != "shell"]
    topic = max(topics, default=0) ** 3 * (1 - title_strength)
    cause_counts = Counter(cause for m in title + body for cause, _ in m.causes if cause != "shell")
    apology_count = sum(m.categories.count("apologies") for m in title + body)
    # Among much other text, or below a headline, a message is about something else.
    focus = 1 / (1 + text.size / 500)
    weight = focus * (not text.has_headline)
    # Cues need no known statement, so they generalize to new wordings.
    cues = _scale(cause_counts.total() + apology_count - 1, 5) * weight
    repeats = _scale(max(cause_counts.values(), default=1) - 1, 4) * weight
    # A server's own page has no navigation, and may explain its error at length.
    is_unlinked = text.page.link_count < 3 and not text.page.tree.select_one("article, main")
    has_long_headline = text.has_headline and len(text.own_title) > 30
    return {
        "cues_addressed_to_reader": cues * has_category(body, "pronouns"),
        "cues_of_one_cause": repeats * (not text.repeats_title),
        "title_is_message": title_strength,
        "server_page": get_strength(title + text.headings[:1], 2) * is_unlinked,
        "title_is_topic": topic * focus,
        "title_is_topic_alone": topic * (text.size < 40),
        "heading_is_message": get_strength(text.headings) * (not has_long_headline),
        "text_has_message": get_strength(body, 1) * weight,
        "message_about_page": get_strength([m for m in body if "subjects" in m.categories]) * focus,
        "apologies": _scale(apology_count, 4) * bool(cause_counts) * weight,
        "error_markup": bool(text.page.tree.select_one(_ERROR_MARKUP)) * weight,
    }


def _extract_gate_features(text: PageMessages) -> Features:
    page = text.page
    is_small = text.size < 6 * SENTENCE_SIZE and not page.is_home
    is_standalone = is_small and len(page.content.select("a[href]")) < 8
    causes = get_causes(text.title + text.body) if is_standalone else set()
    is_prompt = is_standalone and has_category(text.body, "pronouns")
    has_form = is_small and text.has_password and not text.has_date and len(text.own_title) < 30
    is_name = len(text.title) < 2 and len(text.own_title) < 20
    widgets = page.scripts + page.content.select(":is(div, form, img):is([id], [class])")[:30]
    names = " ".join(f"{e.attr('src')} {e.attr('id')} {e.attr('class')}" for e in widgets).lower()
    has_widget = bool(_CHALLENGE_NAME.search(names) and not page.tree.select_one("input, textarea"))
    return {
        "gate_url": is_gate_url(page.url),
        "login_form": has_form and not text.has_headline,
        "standalone_login_form": has_form and is_name and page.link_count < 5,
        "challenge_widget": has_widget and (is_prompt or "challenge" in causes),
        "request_id": is_prompt and "challenge" in causes and bool(_REQUEST_ID.search(page.text)),
        "own_domain": "placeholder" in causes and "." in page.host and page.host in page.title,
    }


def _extract_shell_features(text: PageMessages) -> Features:
    page, title, own_title, select = (
        text.page,
        text.title,
        text.own_title,
        text.page.tree.select_one,
    )
    has_mount_point = bool(select(MOUNT_POINT) or (select("div[id]:empty") and not select("img")))
    is_app = has_mount_point or page.is_unfilled or (len(page.scripts) > 2 and page.link_count < 8)
    has_only_scripts = (
        text.is_empty and bool(page.scripts) and (is_app or not (text.size and title))
    )
    is_shell = has_only_scripts and not page.is_home
    # A name is one or two words. A longer title, or one followed by a name, may be real.
    is_name = len(title) < 2 and page.title.count(" ") < 2 and len(own_title) < 19
    is_generic = not title or (
        match_lexicon(page.title).coverage > 0.9 and "shell" in get_causes(title)
    )
    is_placeholder = page.is_title_unfilled or any(m.is_placeholder for m in title)
    return {
        "empty_under_placeholder": text.is_empty and is_placeholder,
        "scripts_under_generic_title": has_only_scripts and is_generic,
        "scripts_under_name": is_shell and is_app and is_name and not own_title[-1:].isdigit(),
        "scripts_under_short_prefix": is_shell and is_app and text.has_short_prefix,
        "scripts_under_site_name": is_shell and not own_title,
        "scripts_under_slogan": is_shell
        and text.starts_with_site_name
        and (own_title.isascii() or len(own_title) < 30),
    }


def extract_negative_features(text: PageMessages) -> Features:
    select, title = text.page.tree.select_one, text.title
    heads_text = text.repeats_title and not has_category(title + text.body, "apologies")
    explains = has_category(text.sentences[:3], "explanations")
    sentence_count = sum(line.size > 30 and not line.is_heading for line in text.remainder)
    return {
        "own_title_length": _scale(len(text.own_title) - 8, 50) * (get_strength(title) < 0.4),
        "numbered_title": text.own_title[-1:].isdigit(),
        "title_is_headline": text.has_headline,
        "title_heads_sentences": heads_text * min(sentence_count / 3, 1),
        "title_heads_sections": text.repeats_title and bool(select("article h2, pre, ol")),
        "title_heads_article": heads_text and bool(select("article p ~ p") and not select("input")),
        "headline_is_question": text.has_headline and has_category(title, "questions"),
        "explanatory_text": explains,
        "explanatory_article": explains and bool(select("main, article")),
        "documentation_text": text.size > 30 and has_category(title, "documentation"),
        "remaining_text": _scale(text.size / 50, 60),
        "prose_in_article": text.has_prose and bool(select("article p")),
        "article_metadata": bool(select("meta[property='og:type'][content=article]")),
    }


def _scale(value: float, maximum: float) -> float:
    return log1p(min(max(value, 0), maximum)) / log1p(maximum)
