"""Entries from JSON Lines, JSON arrays, JSON Feed (jsonfeed.org) and browsers' JSON bookmarks."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, takewhile
from typing import Any

import msgspec

from crawler.core.errors import UsageError
from crawler.core.record import InputRow
from crawler.inputs.formats.streams import MAX_LINE_CHARS, Line, check_length
from crawler.inputs.formats.table_layout import NameMatch, classify_name, select_url_column
from crawler.inputs.formats.url_text import BLANKS, find_urls, is_comment, resolve_link, strip_url

MAX_META_DEPTH = 100  # Encoders and decoders of a record recurse through its `meta`.

_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_TOKEN = re.compile(_STRING + r'|[][{},]|(?P<comment>(?:#|//|```).*(?=\n))|(?P<partial>["#/`])')
_TRAILING_COMMA = re.compile(rf"({_STRING}|\".*)|,\s*(?=[]}}]|$)")


def read_json_values(name: str, texts: Iterator[Line]) -> Iterator[InputRow]:
    """Each of `texts` holds one JSON value."""
    url_key = None
    for number, text in texts:
        if is_comment(text):
            continue
        value = _parse_json(_limit_depth(text))
        if isinstance(value, list):
            value = {f"column_{index}": cell for index, cell in enumerate(value, 1)}
        if not isinstance(value, dict):
            urls = find_urls(value) if isinstance(value, str) else [strip_url(text)]
            yield from (InputRow(url, name, number) for url in urls)
            continue
        if (key := url_key) not in value:
            # An object that lacks `url_key` must not fall back to a key such as "image".
            keys = [k for k in value if url_key is None or classify_name(k) >= NameMatch.CLEAR]
            cells = [value[key] if isinstance(value[key], str) else "" for key in keys]
            column = select_url_column(f"{name}, line {number}", keys, cells)
            key = None if column is None else keys[column]
            url_key = url_key or key
        url = value.pop(key) if isinstance(value.get(key), str) else ""
        yield from (InputRow(each, name, number, value or None) for each in find_urls(url))


def read_json_document(name: str, texts: Iterable[str], base_url: str) -> Iterator[InputRow]:
    """Read a feed or a bookmark tree whole. An entry's `line` is its position."""
    text = ""
    for chunk in texts:
        text += chunk
        check_length(name, 1, text, 100 * MAX_LINE_CHARS)
    document = _parse_json(_limit_depth(re.sub(r"(?m)^[ \ufeff]*(?:#|//|```).*", "", text)))
    if not isinstance(document, dict):
        raise UsageError(f"{name} is malformed JSON; check that the file is complete")
    for position, url in enumerate(_walk_items(document.get("roots", document)), 1):
        yield InputRow(resolve_link(base_url, url) if url[:1] == "/" else url, name, position)


def _walk_items(node: Any, is_item: bool = False) -> Iterator[str]:
    node = node if isinstance(node, dict) else {}
    if isinstance(children := node.get("items", node.get("children")), list):
        yield from (*_walk_items(child, is_item=True) for child in children)
    elif not is_item:  # Chromium's roots: an object of folders.
        yield from (*_walk_items(child) for child in node.values())
    elif not re.search("folder|container|separator", str(node.get("type"))):
        item_id = node["id"] if str(node.get("id")).startswith("http") else ""
        url = node.get("url") or node.get("uri") or node.get("external_url") or item_id
        yield strip_url(str(url))


def split_array(name: str, chunks: Iterable[str]) -> Iterator[Line]:
    """Yield each item's first line number and text, without holding the array in memory."""
    text, line, depth, position = "", 1, 0, 0
    for chunk in chain(chunks, ["\n,"]):
        text, start = text + chunk, 0
        while (token := _TOKEN.search(text, position)) and not token["partial"]:
            if token["comment"]:
                text, position = text[: token.start()] + text[token.end() :], token.start()
                continue
            position, outer_depth = token.end(), depth
            depth += (token[0] in "[{") - (token[0] in "]}")
            if min(outer_depth, depth) == 0 or (depth == 1 and token[0] == ","):
                item = text[start : token.start()]
                if depth < 0 or (not outer_depth and (token[0] not in "[," or item.strip(BLANKS))):
                    raise UsageError(f"{name}, line {line}: malformed JSON; text follows the array")
                yield line + item.count("\n") - item.lstrip().count("\n"), item.strip()
                line, start = line + item.count("\n"), position
        text, position = text[start:], position - start
        check_length(name, line, text)
    if depth or text:
        raise UsageError(f"{name} is malformed JSON; check that the file is complete")


def _parse_json(text: str) -> Any:
    """Return None if `text` is malformed."""
    with suppress(ValueError, RecursionError):
        return msgspec.json.decode(text)
    with suppress(ValueError, RecursionError):  # Accept NaN, lone surrogates and trailing commas.
        text = _TRAILING_COMMA.sub(r"\1", text.strip(BLANKS + ","))
        value = json.loads(text, parse_constant=lambda _: None, strict=False)
        return msgspec.json.decode(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    return None


def _limit_depth(text: str) -> str:
    """Replace values nested deeper than MAX_META_DEPTH with strings of their JSON text."""
    if len(text) <= MAX_META_DEPTH or text.count("[") + text.count("{") <= MAX_META_DEPTH:
        return text
    pieces, depth, start = [], 0, 0
    for token in takewhile(lambda token: not token["partial"], _TOKEN.finditer(text)):
        outer_depth, depth = depth, depth + (token[0] in "[{") - (token[0] in "]}")
        if outer_depth == MAX_META_DEPTH < depth:
            pieces.append(text[start : (start := token.start())])
        elif depth == MAX_META_DEPTH < outer_depth:
            pieces.append(json.dumps(text[start : (start := token.end())]))
    return "".join(pieces) + text[start:]
