"""A directory of labelled pages: `labels.jsonl`, and `pages/<id>.html.gz` or `pages/<id>.html`."""

import gzip
import json
import re
import unicodedata
import zlib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from crawler.titles.decoding import decode_html

FOLD_COUNT = 5
_QUOTES = re.compile("[\"'`´‘’‚‛“”„‟«»‹›「」『』]")


@dataclass(frozen=True)
class Example:
    id: str
    url: str | None
    site: str
    host: str | None  # Pages with one host are crawled together. Without one, a page is alone.
    group: str
    accept: list[str]
    gzipped: bytes

    @property
    def text(self) -> str:
        return decode_html(gzip.decompress(self.gzipped), None)[0]

    @property
    def fold(self) -> int:
        """All pages of a site share a fold, so a held-out site is one that training never saw."""
        return zlib.crc32(self.site.encode()) % FOLD_COUNT

    def accepts(self, title: str | None) -> bool:
        return bool(title) and fold_title(title or "") in map(fold_title, self.accept)


def load_examples(directory: Path) -> list[Example]:
    examples = []
    for line in (directory / "labels.jsonl").read_bytes().splitlines():
        label = json.loads(line)
        html_path = directory / "pages" / f"{label['id']}.html"
        gzip_path = html_path.with_suffix(".html.gz")
        examples.append(
            Example(
                id=label["id"],
                url=label.get("url"),
                site=label.get("site", label["id"]),
                host=label.get("host"),
                group=label.get("group", "pages"),
                accept=label["accept"],
                gzipped=gzip_path.read_bytes()
                if gzip_path.exists()
                else gzip.compress(html_path.read_bytes()),
            )
        )
    return examples


@lru_cache(maxsize=4096)
def fold_title(title: str) -> str:
    """One quotation mark, one dash, one case; no white space or format characters."""
    text = unicodedata.normalize("NFKC", _QUOTES.sub("'", title)).casefold()
    categories = ((char, unicodedata.category(char)) for char in _QUOTES.sub("'", text))
    return "".join(
        "-" if kind == "Pd" else char
        for char, kind in categories
        if kind != "Cf" and not char.isspace()
    )


def group_by_host(examples: list[Example]) -> list[list[Example]]:
    hosts: dict[str, list[Example]] = {}
    for example in examples:
        hosts.setdefault(example.host or example.id, []).append(example)
    return list(hosts.values())
