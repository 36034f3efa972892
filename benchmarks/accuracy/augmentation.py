"""Rewrites a real site in a harder form, since hard sites are too rare to train on alone."""

import random
from collections import Counter

from benchmarks.accuracy.corpus import Example
from benchmarks.accuracy.synthetic_pages import get_separators, get_words
from crawler.titles.html_document import HtmlDocument
from crawler.titles.segments import split_at_strong_separators

_TITLE_FORMATS = {  # The values are relative frequencies.
    "{headline}{tail}": 3,
    "{headline}{_}{name}": 0.7,
    "{headline}{_}{name}{_}{slogan}": 0.7,
    "{headline} ({name})": 0.4,
    "{headline} {name}": 0.2,
    "{templated}{tail}": 1,
    "{name}{_}{headline}": 2,
    "{name}{_}{section}{_}{headline}": 0.7,
    "{name}{colon}{headline}": 0.5,
    "{number}{colon}{headline}{tail}": 0.2,
    "{truncated}{_}{name}": 0.7,
    "{truncated}{ellipsis}{tail}": 0.5,
    "{name}": 3,
    "{name}{_}{slogan}": 1.5,
    "{slogan}{_}{name}": 0.7,
    "{slogan}{_}{slogan}{_}{name}": 0.5,
    "{section}{_}{name}": 1.6,
    "{name}{_}{section}": 1.2,
}


def augment_site(pages: list[Example], documents: list[HtmlDocument], rng: random.Random) -> None:
    """Give all `documents` one new `<title>` format, and perhaps turn their headings into divs."""
    splits = []
    for page, document in zip(pages, documents, strict=True):
        title = document.raw_title or ""
        headline = next((text for text in page.accept if title.startswith(text)), None)
        splits.append((headline, title[len(headline) :]) if headline else (page.accept[0], ""))
    names = Counter(name for _, tail in splits for name in split_at_strong_separators(tail)[-1:])
    name = max(names, key=names.__getitem__, default=rng.choice(get_words("sites", splits[0][0])))
    [title_format] = rng.choices(list(_TITLE_FORMATS), list(_TITLE_FORMATS.values()))
    template, kept_fraction = rng.choice(get_words("templates", name)), rng.uniform(0.5, 0.9)
    has_headings, has_url = rng.random() < 0.6, rng.random() < 0.7
    is_title_in_heading = "{headline}" in title_format and rng.random() < 0.1
    values = {
        "name": name,
        "slogan": rng.choice(get_words("slogans", name)),
        "colon": ": " if name.isascii() else "：",
        "_": rng.choice(get_separators(name)),
    }
    for document, (headline, tail) in zip(documents, splits, strict=True):
        is_long = len(headline.encode()) > 54
        sections = split_at_strong_separators(tail)[:-1]
        document.raw_title = title_format.format(
            headline=headline,
            tail=tail,
            number=rng.randrange(10**10),
            templated=template.format(headline=headline),
            section=sections[0] if sections else get_words("sections", name)[len(headline) % 3],
            truncated=headline[: int(len(headline) * kept_fraction)] if is_long else headline,
            ellipsis="..." * is_long,
            **values,
        )
        document.meta, document.scripts = {}, []
        document.url = document.url if has_url else None
        for heading in document.body.select("h1,h2") if is_title_in_heading else ():
            if len(heading) == 1 and heading.text.strip() == headline:
                heading.text = document.raw_title
        document.read_text_nodes()
        for heading in [] if has_headings else document.body.select("h1,h2,h3,h4,h5,h6"):
            heading.tag = "div"
