"""The features that one page gives each candidate. They are small non-negative integers.

To add a feature, add an item to one of the dictionaries below and train the model again.
"""

import re

from crawler.titles import element_roles as role
from crawler.titles.candidates import (
    Candidate,
    add_page_candidates,
    generate_span_candidates,
    prune_candidates,
)
from crawler.titles.declarations import Declarations
from crawler.titles.headlines import HeadlineFinder
from crawler.titles.html_document import HtmlDocument
from crawler.titles.model import Features
from crawler.titles.segments import STRONG_SEPARATOR, SeparatorType
from crawler.titles.text import (
    DELIMITER,
    HOME_LABEL,
    Key,
    classify_label,
    is_slogan_like,
    measure_overlap,
    normalize_texts,
)

_WORD_BOUNDARY = int(SeparatorType.WORD)
_SLUG = re.compile(r"[a-z][a-z0-9]*([:_/-][a-z0-9]+)+|start|index")
_NUMBERING = re.compile(r"\d+(\.\d+)*\.? |[一二三四五]、")
_COPYRIGHT_WORDS = "copyright rightsreserved 版权 版權 主办".encode().split()


def _scale(size: int) -> int:
    """Two steps for each doubling."""
    return (size * size).bit_length()


class FeatureExtractor:
    """Generates a page's candidates and computes what their features share."""

    def __init__(self, document: HtmlDocument) -> None:
        self.declarations = declarations = Declarations(document)
        self._segments, self._title_key = declarations.segments, declarations.title_key
        candidates = generate_span_candidates(declarations)
        finder = HeadlineFinder(document, self._title_key, set(candidates))
        self.headlines = headlines = finder.headlines
        add_page_candidates(candidates, declarations, headlines)

        self._plain_keys, self._all_keys = document.plain_keys, document.keys
        self._body_key = b"".join(document.plain_keys)
        self._social_keys = normalize_texts(declarations.social_titles)
        self._other_keys = normalize_texts(declarations.other_titles)
        declarations.logo_keys.update([x.key for x in headlines.values() if x.prominence == 1])
        declarations.logo_keys.update(filter(None, [finder.logo_key]))
        footer = [] if document.is_prefix else document.keys[-8:]
        self._footer_key = b"".join(
            [key for key in footer if max(map(key.find, _COPYRIGHT_WORDS)) >= 0]
        )
        self._prominence = {key: each.prominence for key, each in headlines.items()}
        self._prominent = [
            (key, value)
            for key, value in self._prominence.items()
            if value > 3 and key != self._title_key
        ]
        self._h1_keys = [key for key, value in self._prominence.items() if value == 12]
        self._h1_key = DELIMITER.join(self._h1_keys[:2])
        self._scores = [(x.score, x.index) for x in headlines.values() if not x.extent]
        self._dom_paths = [each.dom_path for each in headlines.values()]
        self._best_score = max(self._scores, default=(0, 0))[0]

        texts = [declarations.title[each.start : each.end] for each in self._segments]
        keys = [each.key for each in self._segments]
        self._name_score_by_key: dict[Key, int] = {}
        self.name_scores = list(map(self._score_site_name, texts, keys, strict=True))
        self._labels = list(map(classify_label, texts))
        self.candidates = prune_candidates(candidates, declarations, finder, self.name_scores)
        self._sizes = list(map(len, keys))
        self._separators = [*[each.separator for each in self._segments], 0]
        own_sizes = [
            size * (score < 3) for size, score in zip(self._sizes, self.name_scores, strict=True)
        ]
        self._longest_size = max(own_sizes, default=0)
        own = [i for i, score in enumerate(self.name_scores) if score in (0, 2)]
        self._unnamed_range = (own[0], own[-1]) if own else None
        self._source_counts = {x.key: self._count_sources(x) for x in self.candidates}
        self._max_source_count = max(self._source_counts.values(), default=0)
        displayed = [
            x.headline
            for x in self.candidates
            if x.span and x.headline and self._score_site_name(x.text, x.key) < 3
        ]
        span_score = max([x.score for x in displayed], default=0)
        self._span_keys = [x.key for x in self.candidates if x.span]
        self._truncated_keys = tuple(
            [x for x in self._span_keys if len(x) > 17 and self._prominence.get(x, 0) < 3]
        )
        self.page_features: Features = {
            "page_segment_count": len(keys),
            "page_title_size": _scale(len(self._title_key)),
            "page_max_name_score": max(self.name_scores, default=0),
            "page_max_label": max(self._labels, default=0),
            "page_span_prominence": max([x.prominence for x in displayed], default=0),
            "page_span_score_gap": max(self._best_score - span_score, 0),
            "page_best_headline_score": self._best_score,
            "page_title_is_slogan": is_slogan_like(declarations.title),
            "page_has_other_logo": any(x not in self._title_key for x in declarations.logo_keys),
            "page_title_is_generic": all(map(max, self.name_scores, self._labels, strict=True)),
            "page_text_size": min(document.text_length, 1024).bit_length(),
            "page_linked_heading_count": min(finder.linked_heading_count, 6),
            "page_title_in_body": measure_overlap(self._title_key, self._body_key),
            "page_has_confirmed_headline": finder.confirmed is not None,
            "page_is_home": declarations.is_home,
        }

    def extract_features(self, candidate: Candidate) -> Features:
        """Without `page_features`, which all candidates share. An absent feature is 0."""
        text, key = candidate.text, candidate.key
        size, source_count = len(key), self._source_counts[key]
        features: Features = {
            "size": _scale(size),
            "space_count": min(text.count(" "), 9),
            "digit_fraction": 8 - 8 * len(key.translate(None, b"0123456789")) // size,
            "is_slug": text.islower() and bool(_SLUG.fullmatch(text)),
            "starts_lowercase": text[0].islower(),
            "comma_count": min(text.count(",") + text.count("，") + text.count("、"), 4),
            "ends_with_punctuation": text[-1] in "。.:：,，;；…",
            "name_score": self._score_site_name(text, key),
            "label_type": classify_label(text) if size < 40 else 0,
            "url_overlap": measure_overlap(key, self.declarations.path_key),
            "h1_overlap": measure_overlap(key, self._h1_key),
            "source_count": source_count,
            "source_count_gap": self._max_source_count - source_count,
            "equals_social_title": key in self._social_keys,
            "equals_other_title": key in self._other_keys,
            "plain_node_count": min(self._plain_keys.count(key), 3),
            "equals_text_node": key in self._all_keys,
        }
        for other, prominence in self._prominent:
            if other == key:
                continue
            if key.find(other) >= 0:
                name = "substring_prominence"
            elif other.find(key) < 0:
                continue
            elif other in self._span_keys:
                name = "longer_span_prominence"
            else:  # A heading that adds a label, as "Class X" does.
                name = "extended_prominence" if other.startswith(key) else "labelled_prominence"
            features[name] = max(features.get(name, 0), prominence)
        if headline := candidate.headline:
            score, index, roles = headline.score, headline.index, headline.roles
            similar_above = [i for other, i in self._scores if i < index and other > score - 3]
            features |= {
                "prominence": headline.prominence,
                "heading_level": headline.heading_level,
                "extent": headline.extent,
                "has_title_class": roles & role.TITLE > 0,
                "has_large_font": roles & role.LARGE > 0,
                "is_current_item": roles & role.CURRENT > 0,
                "in_header": roles & role.HEADER > 0,
                "in_content": roles & role.CONTENT > 0,
                "node_index": index.bit_length(),
                "distance_to_prose": headline.distance_to_prose.bit_length(),
                "has_date_below": headline.has_date_below,
                "text_size_below": headline.text_size_below.bit_length(),
                "link_count_below": headline.link_count_below,
                "same_path_count": self._dom_paths.count(headline.dom_path),
                "headline_score": score,
                "headline_score_gap": max(self._best_score - score, 0),
                "similar_headline_count_above": len(similar_above),
            }
        if candidate.span:
            features |= self._extract_span_features(key, *candidate.span)
        else:
            contained = [len(other) for other in self._span_keys if key.find(other) >= 0]
            features |= {
                "is_numbered_section": bool(_NUMBERING.match(text)),
                # Then <title> is neither this page's headline nor the site's name.
                "is_dated_h1_under_slogan": bool(
                    headline
                    and (headline.prominence, headline.extent, headline.has_date_below)
                    == (12, 0, True)
                    and self.page_features["page_has_other_logo"]
                    and self.page_features["page_title_in_body"] < 2
                    and len(self._segments) == 1
                ),
                "completes_span": key.startswith(self._truncated_keys),
                "span_fraction": 8 * max(contained, default=0) // size,
                "replaced_segment_size": _scale(self._longest_size) if self._unnamed_range else 0,
            }
        return features

    def _extract_span_features(self, key: Key, start: int, end: int) -> Features:
        segments, names, separators = self._segments, self.name_scores, self._separators
        kept = [i for i, each in enumerate(segments) if each.end > start and each.start < end] or [
            0
        ]
        first, last, stop = kept[0], kept[-1], kept[-1] + 1
        before = separators[first] if start <= segments[first].start else _WORD_BOUNDARY
        after = separators[stop] if end >= segments[last].end else _WORD_BOUNDARY
        inner = separators[first + 1 : stop]
        # The nodes of a heading that displays the whole span are not separate texts.
        node_keys = [] if self._prominence.get(key, 0) > 9 else self._all_keys
        strongest = max(inner) if inner else 0
        is_weak_before, is_weak_after = 0 < before < STRONG_SEPARATOR, 0 < after < STRONG_SEPARATOR
        features: Features = {
            "title_fraction": 1 + 10 * len(key) // len(self._title_key),
            "separator_before": before,
            "separator_after": after,
            "segment_count_before": first,
            "segment_count_after": len(segments) - stop,
            "name_score_before": max(names[:first]) if first else 0,
            "longest_dropped_size": _scale(max([0, *self._sizes[:first], *self._sizes[stop:]])),
            "is_first_word": after == _WORD_BOUNDARY
            and not start
            and self.declarations.title[:end].isalpha()
            and key.isascii(),
            "is_title_without_names": (first, last) == self._unnamed_range
            and _WORD_BOUNDARY not in (before, after),
            "is_last_crumb": segments[first].separator_text in (" / ", " > ") and after > before,
            "in_body_text": self._body_key.find(key) >= 0,
            "is_first_part": not (before or is_weak_after) and strongest < STRONG_SEPARATOR,
            "weak_cut_count": (is_weak_before and names[first - 1] < 3)
            + (is_weak_after and names[min(stop, len(names) - 1)] < 3),
        }
        if self.declarations.is_home and not inner:
            others = [*self._labels[:first], *self._labels[stop:]]
            is_name = names[first] == max(names) and self._labels[first] != HOME_LABEL
            features["is_name_on_home_page"] = is_name * (1 + (not first or HOME_LABEL in others))
        if key in self._truncated_keys:
            features["is_truncated_headline"] = any(
                other.startswith(key) and other not in self._title_key for other in self.headlines
            )
        if inner:
            outer = [each.separator_text for each in (segments[first], *segments[stop : stop + 1])]
            features |= {
                "strongest_inner_separator": strongest,
                "strong_separator_count": len([x for x in inner if x >= STRONG_SEPARATOR]),
                "contains_cut_separator": any(
                    segments[i].separator_text in outer for i in kept[1:]
                ),
                "first_name_score": names[first],
                "last_name_score": names[last],
                "first_segment_size": _scale(self._sizes[first]),
                "last_segment_size": _scale(self._sizes[last]),
                "starts_with_identifier": segments[first].key[:6].isdigit()
                and self._sizes[first] < 15,
                "last_separator": inner[-1],
                "first_is_text_node": segments[first].key in node_keys,
                "last_is_text_node": segments[last].key in node_keys,
                "inner_label": max(self._labels[first:stop]),
            }
        if stop < len(segments):
            next_key = segments[stop].key
            features |= {
                "name_score_after": max(names[stop:]),
                "next_name_score": names[stop],
                "next_label": self._labels[stop],
                "next_is_text_node": next_key in self._all_keys
                and key + next_key not in self.headlines,
                "next_segment_size": _scale(len(next_key)),
                "next_overlap": measure_overlap(next_key, key),
                "drops_only_last_part": not before
                and after >= STRONG_SEPARATOR > max(separators[stop + 1 :]),
                "body_continues_title": self._body_key.find(key + next_key) >= 0,
            }
        return features

    def _score_site_name(self, text: str, key: Key) -> int:
        if (score := self._name_score_by_key.get(key)) is None:
            score = self.declarations.score_site_name(text, key) if len(key) < 120 else 0
            if score < 3 < len(key) and self._footer_key.find(key) >= 0:
                score = 3
            self._name_score_by_key[key] = score
        return score

    def _count_sources(self, candidate: Candidate) -> int:
        """How many parts of the page give this text. A meta copy of `<title>` does not count."""
        key, prominence = candidate.key, self._prominence.get(candidate.key, 0)
        is_copy = key == self._title_key and len(self._segments) > 1
        declared = 0 if is_copy else (key in self._social_keys) + (key in self._other_keys)
        return declared + (prominence > 2) + (prominence > 11) + (candidate.span is not None)
