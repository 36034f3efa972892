"""Measures how much of a text is in the vocabulary of error messages (lexicon.toml)."""

import re
import tomllib
import unicodedata
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any, NamedTuple

# Scripts without spaces are tokenized by character.
_TOKEN = re.compile(r"[^\W_\u0e00-\u0e7f\u3000-\U0010ffff]+|\w(?<!_)")
_COMBINING_MARK = re.compile("[\u0300-\u036f]")
_STEM_LENGTH = 8  # Of non-ASCII words, since Russian and Greek inflect.
_MAX_TEXT_LENGTH = 300
_ERROR_CATEGORIES = frozenset({"statements", "failures", "topics", "apologies"})
# A term's weight for, or if negative against, an error message. An unknown word weighs -1.
_WEIGHTS = {
    **{"statements": 2, "failures": 2, "topics": 1, "apologies": 1, "hints": 0.7},
    **{"subjects": 0.3, "pronouns": 0.3, "stop_words": 0.3},
    **{"questions": -3, "explanations": -3, "documentation": -1},
}


class LexiconMatch(NamedTuple):
    coverage: float  # The weighted fraction of the text that is in the lexicon.
    categories: list[str]  # Of each matched term.
    causes: list[tuple[Any, str]]  # The cause and category of each term that has a cause.

    @property
    def is_statement(self) -> bool:
        return any(
            cause != "shell" and category in ("statements", "failures")
            for cause, category in self.causes
        )

    @property
    def is_error_message(self) -> bool:
        return self.coverage > 0.6 and not _ERROR_CATEGORIES.isdisjoint(self.categories)

    @property
    def is_placeholder(self) -> bool:
        """Such as "Loading…", which a real page also shows until its scripts have run."""
        return self.coverage > 0.4 and ("shell", "statements") in self.causes[:1]


def get_causes(matches: list[LexiconMatch]) -> set[str]:
    return {cause for match in matches for cause, _ in match.causes}


def has_category(matches: list[LexiconMatch], category: str) -> bool:
    return any(category in match.categories for match in matches)


def get_strength(matches: list[LexiconMatch], power: int = 3) -> float:
    """A real headline can contain a statement, but its coverage is low."""
    return max((match.coverage for match in matches if match.is_statement), default=0) ** power


def _tokenize_text(text: str) -> list[str]:
    text = text[:_MAX_TEXT_LENGTH].lower().replace("'", "").replace("’", "")
    if text.isascii():
        return _TOKEN.findall(text)
    text = unicodedata.normalize(
        "NFC", _COMBINING_MARK.sub("", unicodedata.normalize("NFKD", text))
    )
    return [token if token.isascii() else token[:_STEM_LENGTH] for token in _TOKEN.findall(text)]


@lru_cache(maxsize=512)  # A site repeats its name and its boilerplate.
def match_lexicon(text: str) -> LexiconMatch:
    tokens, trie = _tokenize_text(text), load_lexicon()
    categories, causes = [], []
    positive = negative = 0.0
    start, allows_status = 0, True
    while start < len(tokens):
        token, node, term, end = tokens[start], trie, None, start + 1
        for index in range(start, len(tokens)):
            if not (node := node.get(tokens[index], {})):
                break
            if None in node:
                term, end = node[None], index + 1
        # "Error 404" contains an HTTP status; "Page 404" and "404 boats" do not.
        if token.isdigit() and end == start + 1:
            is_status = allows_status and (end == len(tokens) or tokens[end] in trie)
            term = term if is_status else None
        start, allows_status = end, token in ("http", "status")
        if term is None:
            negative += 0.5 if token >= "\u0e00" else 1  # A character is about half a word.
            continue
        cause, category = term
        allows_status |= category in _ERROR_CATEGORIES
        positive += max(_WEIGHTS[category], 0)
        negative -= min(_WEIGHTS[category], 0)
        categories.append(category)
        if cause != "other":
            causes.append(term)
    return LexiconMatch(positive / (positive + negative or 1), categories, causes)


@cache
def load_lexicon() -> dict[str | None, Any]:
    """A trie of tokens. The key None holds the cause and category of the term that ends there."""
    trie: dict[str | None, Any] = {}
    table = tomllib.loads(files(__package__).joinpath("lexicon.toml").read_text("utf-8"))
    for cause, categories in table.items():
        for category, terms in categories.items():
            for term in terms.strip().replace("\n", ",").split(","):
                node = trie
                for token in _tokenize_text(term):
                    node = node.setdefault(token, {})
                node.setdefault(None, (cause, category))
    return trie
