"""Small synthetic sites for training. Real pages are rich in evidence, and these have little.

They also cover what labelled crawls seldom do: threads, series, listings and pages with no title.
"""

import gzip
import random
import tomllib
from collections.abc import Iterator
from html import escape
from pathlib import Path

from benchmarks.accuracy.corpus import Example
from crawler.titles.text import is_site_like, is_slogan_like

SITE_COUNT = 5000
SYNTHETIC = "synthetic"
UNTITLED = "untitled"  # The group of inner pages that offer only their site's name.

_LANGUAGES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
_SEPARATORS = (" | ", " | ", " - ", " - ", " – ", " — ", " · ", " • ", " :: ", " » ", " : ")
_CJK_SEPARATORS = ("_", "_", " _", "-", " - ", "|", " | ", "｜", "--", "—")
_H1, _H2, _DIV = "<h1>{}</h1>", "<h2>{}</h2>", "<div>{}</div>"
# The values of these tables are relative frequencies.
_ELEMENTS = {
    _H1: 9,
    _H2: 3,
    "<h3>{}</h3>": 0.7,
    '<div class="title">{}</div>': 2,
    '<table><tr><td align="center"><b>{}</b></td></tr></table>': 1,
    "<p><b>{}</b></p>": 0.5,
    _DIV: 1.5,
    "": 5,
}
_TITLES = {
    "{headline}{_}{site}": 10,
    "{headline}{_}{section}{_}{site}": 4,
    "{headline}": 6,
    "{site}{_}{headline}": 2,
    "{site}{colon}{headline}": 1,
    "{site}": 4,
    "{site}{_}{slogan}": 1,
    "{slogan}": 1.5,
    "{section}{_}{site}": 1,
}
_WEAKLY_SEPARATED_TITLES = {  # These need the site's name to be known.
    "{headline}{colon}{site}": 1,
    "{site}{colon}{headline}": 2,
    "{site}{_}{headline}": 1,
    "{headline} ({site})": 1,
    "{headline} [{site}]": 1,
    "{headline}. {site}": 1,
    "{headline} on {site}": 1,
    "{headline} – {site}{_}{site}": 1,
}
_LOGOS = (
    '<h1 class="logo">{}</h1>',
    '<h1><a href="/">{}</a></h1>',
    '<a class="logo" href="/">{}</a>',
    '<header><a class="brand" href="/">{}</a></header>',
)
_PLAIN_LOGOS = ("<header><h1>{}</h1></header>", _H1, '<h1><a href="/docs/">{}</a></h1>')
_IMAGE_LOGOS = ('<div class="logo"><a href="/"><img src="/logo.png" alt="{}"></a></div>',)
_IDENTIFIERS = (
    *("mod_cache", "kit-fetch(1)", "kit-ls-tree(1)", "StringPool", "ngx_http_map", "os.walk"),
    *("kitconfig(5)", "Matrix.Builder", "pg_restore", "libfoo_init", "RetryPolicy", "zip"),
)
_PRODUCTS = ("Osprey Web Server Version 3.1", "Gridkit 4.2 API", "Kit Reference", "Lumen 0.9")
_REFERENCE_HEADINGS = (
    *("Osprey Module {headline}", "{headline} Manual Page", "Class {headline}"),
    *("Interface {headline}", "Package {headline}", "{headline}"),
)
_SLUGS = ("first_steps", "team:rota", "how-to", "backup_plan", "faq:mail", "site_map", "start")
_FRAMES = ("{}", "<div>{}</div>", "<article>{}</article>", "<main><article>{}</article></main>")


def get_words(kind: str, like: str) -> list[str]:
    return _LANGUAGES["English" if like.isascii() else "Simplified Chinese"][kind]


def get_separators(like: str) -> tuple[str, ...]:
    return _CJK_SEPARATORS if any("\u3040" <= char <= "\u9fff" for char in like) else _SEPARATORS


def generate_examples() -> list[Example]:
    rng = random.Random(0)
    return [
        page
        for n in range(SITE_COUNT)
        for page in _SyntheticSite(f"synthetic-{n}", rng).generate_pages()
    ]


class _SyntheticSite:
    def __init__(self, name: str, rng: random.Random) -> None:
        self.name, self.rng = name, rng
        languages = list(_LANGUAGES.values())
        [self.words] = rng.choices(languages, [each["weight"] for each in languages])
        self.site, self.slogan = self.choose_word("sites"), self.choose_word("slogans")
        count = min(rng.choice([1] * 12 + [2, 4, 4, 8]), len(self.words["headlines"]))
        self.headlines = rng.sample(self.words["headlines"], count)
        self.is_single_page = count == 1
        self.title_format, self.element = (
            self.choose_weighted(_TITLES),
            self.choose_weighted(_ELEMENTS),
        )
        self.head = self.include_randomly(
            0.25, f'<meta property="og:site_name" content="{self.site}">'
        )
        self.has_headline_in_title = "{headline}" in self.title_format
        self.meta_name = rng.choice(['property="og:title"'] * 3 + ['name="ArticleTitle"'])
        self.has_url, self.has_date = rng.random() < 0.6, rng.random() < 0.3
        self.paragraphs = rng.choice([0, 1, 1, 4])
        self.frame = rng.choice(_FRAMES)
        self.social = self.choose_weighted({"": 16, "{headline}": 2, "{title}": 1, "{site}": 1})
        self.path, self.menu_probability = "", 0.4
        self.heading_format, self.is_home, self.logos = "{headline}", False, _LOGOS
        self.choose_weighted(
            {
                self.keep_plain: 8,
                self.make_series: 2 * (count > 1),
                self.make_thread: count > 1,
                self.number_headlines: 1.5 * self.has_headline_in_title,
                self.make_home: 2
                * (self.is_single_page and self.title_format.startswith("{site}")),
                self.reword_headings: 2.5 * self.title_format.startswith("{headline}"),
                self.use_weak_separator: 1.4,
                self.truncate_titles: 0.6,
                self.add_section_heading: 0.8,
                self.make_manual: 0.3 + 3 * (count > 3),
                self.use_slug_titles: 0.4 + (count > 3),
                self.use_constant_title: 3 * (count > 3),
                self.make_home_with_heading: 1.2 * self.is_single_page,
                self.make_listing: 0.9 * self.is_single_page,
                self.add_fixed_words: 0.3 + 3 * (count > 3),
                self.put_long_name_first: 1.2 * self.is_single_page,
                self.use_slogan_title: 1.4,
                self.add_keywords: 0.4,
                self.make_man_page: 0.4,
                self.add_greeting: 2,
                self.use_name_as_h1: 0.8 * is_site_like(self.site),
                self.make_reference_page: 1.3,
                self.number_first_section: 0.8,
            }
        )()
        if (
            not self.has_headline_in_title
            and self.element == _DIV
            and (self.is_single_page or not self.paragraphs)
        ):
            self.element = _H1  # One unstyled line is no evidence.

    def keep_plain(self) -> None:
        is_decidable = len(self.headlines) > 3 or self.head or is_site_like(self.site)
        if self.has_headline_in_title and is_decidable and self.rng.random() < 0.25:
            self.heading_format = "{title}"

    def make_series(self) -> None:
        series = self.choose_word("series")
        self.headlines, self.element = [series + text for text in self.headlines], _H1

    def make_thread(self) -> None:
        self.headlines = [self.headlines[0]] * 5 + self.headlines[1 : self.rng.choice([1, 3])]
        self.title_format, self.element, self.has_headline_in_title = (
            "{headline}{_}{site}",
            _H1,
            True,
        )

    def number_headlines(self) -> None:
        numbers = self.rng.sample(range(200), len(self.headlines))
        self.headlines = [f"{self.headlines[0]} {number}" for number in numbers]

    def use_constant_title(self) -> None:
        """The site's name is its only h1, and the headline is a plain line above the article."""
        self.title_format = self.choose_weighted(
            {"{site}": 2, "{site}{_}{slogan}": 1, "{site}{colon}{headline}": 1}
        )
        self.element, self.paragraphs = self.choose_weighted({_DIV: 2, "<p><b>{}</b></p>": 1}), 4
        self.has_headline_in_title, self.logos = "{headline}" in self.title_format, _PLAIN_LOGOS

    def make_manual(self) -> None:
        """A reference manual, whose headings say a little more than its titles, or nothing."""
        self.title_format = self.choose_weighted(
            {"{headline} ({site})": 1, "{site}{colon}{headline}": 1}
        )
        self.heading_format, self.element = self.choose_weighted(
            {("Class {headline}", _H1): 1, ("", ""): not self.is_single_page}
        )
        self.headlines = [text.title().replace(" ", "")[:24] for text in self.headlines]
        self.has_headline_in_title = True
        if self.is_single_page:
            self.heading_format, self.title_format = "Class {headline}", "{headline} ({site})"

    def use_slug_titles(self) -> None:
        """As wikis do."""
        self.title_format = self.choose_weighted({"{slug} [{site}]": 1, "{slug}{_}{site}": 1})
        label = self.choose_weighted(
            {"": 1, '<div class="id">{slug}</div>': 2, '<a href="#">{slug}</a>': 1}
        )
        self.element, self.has_headline_in_title = label + _H1, False

    def make_home(self) -> None:
        if not self.has_headline_in_title:
            self.is_home, self.element, self.social = True, "", ""

    def make_home_with_heading(self) -> None:
        """A home page keeps the site's name, whatever its heading says."""
        label = self.rng.choice([self.choose_word("home"), self.slogan])
        formats = {"{site}{_}" + label: 2, label + "{_}{site}": 2 * (label != self.slogan)}
        self.title_format, self.has_headline_in_title = self.choose_weighted(formats), True
        self.headlines, self.is_home, self.social = [self.site], True, ""
        self.element = self.choose_weighted({_H1: 3, _H2: 2, "": 1})
        self.heading_format = label
        section = f"<h3>{self.choose_word('sections')}</h3>"
        self.element += self.include_randomly(0.5, section + self.build_link_list())

    def make_listing(self) -> None:
        """A listing keeps the list's name: not a page number, a parent section or an item."""
        section, parent = self.rng.sample(self.words["sections"], 2)
        number = self.rng.randrange(2, 30)
        page_number = self.choose_word("page_numbers").format(number)
        formats = {
            ("{site}{_}" + page_number, self.site): 1,
            (page_number + "{_}{site}", self.site): 1,
            ("{headline}{_}" + page_number + "{_}{site}", section): 2,
            ("{headline}{_}{site}", section): 1,
            (parent + " / {headline}_{site}", section): 1.5 * ("。" in self.words["prose"]),
        }
        self.title_format, name = self.choose_weighted(formats)
        self.path, self.element = f"page/{number}/", self.build_link_list()
        if " / " in self.title_format:
            trail = f'<div><a href="/a/">{parent}</a> > <a href="/a/b/">{section}</a></div>'
            self.element = self.rng.choice(["", trail, f"<h2>{parent}</h2>{trail}"]) + self.element
        self.headlines, self.has_headline_in_title, self.social = [name], True, ""

    def build_link_list(self) -> str:
        item = self.rng.choice(
            [
                f'<article><{tag} class="entry-title"><a href="/p/7">%s</a></{tag}>'
                f"<time>2025-03-04</time><p>{self.words['prose']}</p></article>"
                for tag in ("h1", "h2", "h2", "h3")
            ]
            + ['<li><a href="/p/7">%s</a><span>2025-03-04</span></li>'] * 3
        )
        texts = self.rng.choices(self.words["headlines"], k=self.rng.randint(3, 7))
        return "".join(item % escape(text) for text in texts)

    def add_fixed_words(self) -> None:
        """<title> has words around the headline that no separator marks."""
        template, tail = self.choose_word("templates"), self.rng.choice(["", "{_}{site}"])
        self.element, self.has_headline_in_title = self.choose_weighted({_H1: 4, _H2: 1}), True
        self.title_format = template + tail
        if self.rng.random() < 0.4:  # Nothing displays it, so the words go after the ranking.
            self.headlines = [template.format(headline=text) for text in self.headlines]
            self.title_format, self.heading_format = "{headline}" + tail, "{reworded}"
            self.element = self.rng.choice(["", "<p>{}</p>"])

    def put_long_name_first(self) -> None:
        self.site = self.choose_word("institutions")
        self.head, self.title_format, self.has_headline_in_title = "", "{site}{_}{headline}", True
        self.headlines = [min(self.rng.sample(self.words["headlines"], 2), key=len)]
        self.menu_probability = 0.9
        self.logos = (*_PLAIN_LOGOS, '<div class="head"><h1>{}</h1></div>')
        self.element = self.choose_weighted({_DIV: 2, _H2: 1, '<div class="title">{}</div>': 1})
        self.has_date, self.paragraphs = True, 4

    def use_slogan_title(self) -> None:
        """<title> is a slogan, the logo names the site, and the h1 starts a dated article."""
        self.title_format, self.has_headline_in_title = self.choose_word("taglines"), False
        self.logos = _LOGOS[2:] + _IMAGE_LOGOS
        self.element, self.has_date, self.paragraphs = _H1, True, 4
        self.social = self.choose_weighted({"": 1, "{title}": 2})

    def add_keywords(self) -> None:
        self.title_format = "{headline}{_}{keywords}{_}{slogan}{_}{site}"
        self.has_headline_in_title = True

    def make_reference_page(self) -> None:
        """The h1 repeats an identifier from <title>, with a fixed label."""
        self.headlines = self.rng.sample(_IDENTIFIERS, len(self.headlines))
        self.site = self.rng.choice(_PRODUCTS)
        formats = {"{headline}": 1, "{headline}{_}{site}": 2, "{headline} ({site})": 1}
        self.title_format, self.has_headline_in_title = self.choose_weighted(formats), True
        self.heading_format, self.head = self.rng.choice(_REFERENCE_HEADINGS), ""
        self.element, self.logos = _H1, ('<p class="product">{}</p>', _DIV)

    def make_man_page(self) -> None:
        self.make_reference_page()
        self.title_format, self.heading_format = "{headline}", "{headline} - {slogan}"
        self.element = "<h2>NAME</h2><p>{}</p><h2>SYNOPSIS</h2>"

    def add_greeting(self) -> None:
        """An unrelated line, with no date and no logo above it, does not replace <title>."""
        self.title_format, self.has_headline_in_title = "{headline}", True
        self.element, self.has_date, self.logos = (
            self.rng.choice(["<p>{}</p>", _H1, _H1]),
            False,
            ("",),
        )
        texts = [self.choose_word("taglines"), self.choose_word("headlines"), "{first_word}"]
        self.heading_format, self.paragraphs = self.rng.choice(texts), self.rng.choice([0, 4, 4])

    def use_name_as_h1(self) -> None:
        self.title_format, self.has_headline_in_title, self.logos = "{site}", False, ("",)
        self.element, self.has_date = "<h1>{site}</h1>" + _H2, self.rng.random() < 0.2

    def number_first_section(self) -> None:
        self.title_format, self.has_headline_in_title = "{headline}", True
        self.has_date, self.paragraphs = False, 4
        self.heading_format, self.element = "1. " + self.choose_word("headlines"), _H1

    def reword_headings(self) -> None:
        self.heading_format, self.element = (
            "{reworded}",
            self.choose_weighted({_H1: 3, self.element: 1}),
        )

    def use_weak_separator(self) -> None:
        self.title_format, self.has_headline_in_title = (
            self.choose_weighted(_WEAKLY_SEPARATED_TITLES),
            True,
        )
        self.head = f'<meta property="og:site_name" content="{self.site}">'
        self.heading_format = self.choose_weighted({"{headline}": 2, "{reworded}": 1})
        if self.title_format.count("{site}") > 1:
            self.heading_format = "{headline} – {site}"

    def truncate_titles(self) -> None:
        self.headlines = [max(self.words["headlines"], key=len)]
        self.title_format, self.has_headline_in_title, self.is_single_page = (
            "{short}{_}{site}",
            True,
            True,
        )
        self.element, self.social = (
            self.choose_weighted({_H1: 3, _H2: 1}),
            self.choose_weighted({"": 2, "{short}": 1}),
        )

    def add_section_heading(self) -> None:
        self.title_format, self.has_headline_in_title, self.has_date = (
            "{section}{_}{site}",
            False,
            True,
        )
        self.element = "<h1>{section}</h1>" + _H2
        self.social = "{headline}" if self.is_single_page else ""
        self.paragraphs = 4

    def generate_pages(self) -> Iterator[Example]:
        rng, prose = self.rng, self.words["prose"]
        top, bottom = self.build_boilerplate()
        is_named = bool(self.head) or self.site in top
        if self.logos[-1] in _IMAGE_LOGOS and not is_named:
            return
        if (
            self.title_format == "{slogan}"
            and self.is_single_page
            and not is_slogan_like(self.slogan)
        ):
            return
        if (
            self.is_single_page
            and not self.title_format.startswith(("{headline}", "{short}"))
            and not is_named
        ):
            if not (self.has_headline_in_title or is_site_like(self.site)):
                return  # Nothing shows that this <title> is not the page's own.
            self.element = self.element or _H1
        separator = rng.choice(
            [j for j in get_separators(prose) if j.strip() not in self.headlines[0]]
        )
        has_unique_line, echoes_request = rng.random() < 0.3, rng.random() < 0.4
        for number, headline in enumerate(self.headlines):
            values = {
                "headline": headline,
                "site": self.site,
                "slogan": self.slogan,
                "_": separator,
            }
            values["section"], values["colon"] = (
                self.choose_word("sections"),
                "：" if "。" in prose else ": ",
            )
            values["short"] = headline[: len(headline) * 2 // 3] + "..." * (" " in headline)
            values["slug"] = rng.choice(["wiki:", "notes:", ""]) + rng.choice(_SLUGS)
            values["reworded"] = self.reword_headline(headline)
            values["first_word"] = headline.split()[0]
            half = len(headline) // 2
            values["keywords"] = f"{headline[:half]},{headline[half:]},"
            title = values["title"] = self.title_format.format_map(values)
            path = "" if self.is_home else self.path or f"{rng.randrange(10**6)}.html"
            accept, group = [headline], SYNTHETIC
            if not (self.has_headline_in_title or self.element or self.social == "{headline}"):
                accept = [title.partition(separator)[0], title]
                is_inner = path and (not self.is_single_page or (self.has_url and is_named))
                group = UNTITLED if is_inner else group
            unique_text = (
                "".join(rng.sample(prose, 12)).strip() if not self.is_single_page else prose[:24]
            )
            if echoes_request and not self.is_single_page:  # As an interstitial does.
                unique_text = rng.choice([f"Reference: {rng.getrandbits(64):x}", f"/news/{path}"])
            element = self.element.replace("{}", "{text}").format_map(values | {"text": "{}"})
            article = [
                element.format(escape(self.heading_format.format_map(values))),
                f"<div>2025-0{number % 9 + 1}-1{number}</div>" * self.has_date,
                f"<p>{'' if self.is_single_page else unique_text}{prose}</p>" * self.paragraphs,
                f"<p>{unique_text}</p>"
                * (has_unique_line or not (self.is_single_page or self.paragraphs)),
            ]
            social = (
                self.social
                and f'<meta {self.meta_name} content="{escape(self.social.format_map(values))}">'
            )
            html = f"<title>{escape(title)}</title>{self.head}{social}<body>"
            html += top + self.frame.format("".join(article)) + bottom
            url = f"https://example.test/{path}" if self.has_url or self.is_home else None
            page_id, gzipped = f"{self.name}-{number}", gzip.compress(html.encode(), 1)
            yield Example(page_id, url, self.name, self.name, group, accept, gzipped)

    def build_boilerplate(self) -> tuple[str, str]:
        """What every page has above its article, and below it."""
        rng, site = self.rng, self.site
        # An unmarked h1 is the masthead only where a reader could tell.
        is_decidable = (
            self.element.startswith("<h1") or len(self.headlines) > 3 or is_site_like(site)
        )
        logo = rng.choice(
            self.logos
            + _PLAIN_LOGOS * (is_decidable or (site.islower() and self.has_headline_in_title))
        )
        logo = rng.choice([logo] * 5 + [*_IMAGE_LOGOS]) if any(self.logos) else ""
        top = self.include_randomly(
            0.4 if self.title_format.startswith("{headline}") else 0.8, logo.format(site)
        )
        links = "".join(f'<li><a href="/s/">{text}</a></li>' for text in self.words["sections"])
        menu = rng.choice(["<nav><ul>{}</ul></nav>", "<ul>{}</ul>"])
        top += self.include_randomly(
            self.menu_probability, menu.format(links * rng.choice([1, 2, 20]))
        )
        level = rng.choice("1223" if self.has_headline_in_title else "2" if self.is_home else "34")
        bottom = self.include_randomly(
            0.2, f"<h{level}>{self.choose_word('boilerplate')}</h{level}>"
        )
        bottom += self.include_randomly(0.1, f"<footer>{links * 15}</footer>")
        return top, bottom + self.include_randomly(
            0.3, f"<footer>{self.include_randomly(0.6, 'Copyright © ')}{site}</footer>"
        )

    def reword_headline(self, headline: str) -> str:
        """A heading that differs from <title>: in another order, shorter, or unrelated."""
        space = " " if " " in headline else ""
        units = headline.split() if space else list(headline)
        cut = len(units) // 3 + 1
        unrelated = [text for text in get_words("headlines", headline) if len(text) < 30]
        return self.rng.choice(
            [
                space.join(units[cut:] + units[:cut]),
                space.join([*units[:1], *units[2:], units[0].lower()]),
                units[0],
                *self.rng.sample(unrelated, 3 if self.title_format == "{headline}" else 0),
            ]
        )

    def choose_word(self, kind: str) -> str:
        return self.rng.choice(self.words.get(kind) or get_words(kind, ""))

    def choose_weighted[T](self, choices: dict[T, float]) -> T:
        return self.rng.choices(list(choices), list(choices.values()))[0]

    def include_randomly(self, probability: float, markup: str) -> str:
        return markup if self.rng.random() < probability else ""
