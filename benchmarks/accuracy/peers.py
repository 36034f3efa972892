"""Other title extractors, each given the page already decoded. None of them fetches anything."""

from collections.abc import Callable
from importlib.metadata import PackageNotFoundError, version
from typing import Any

Extractor = Callable[[str, str | None], str | None]


def _run_trafilatura(html: str, url: str | None) -> Any:
    from trafilatura import extract_metadata

    return extract_metadata(html, default_url=url).title


def _run_readability(html: str, url: str | None) -> Any:
    from readability import Document

    return Document(html).short_title()


def _run_newspaper(html: str, url: str | None) -> Any:
    # Its title step alone: a whole `Article.parse` would also look for images.
    from newspaper import Config, parsers
    from newspaper.extractors.title_extractor import TitleExtractor

    return TitleExtractor(Config()).parse(parsers.fromstring(html))


def _run_gne(html: str, url: str | None) -> Any:
    from gne.extractor import TitleExtractor
    from gne.utils import html2element, normalize_text

    return TitleExtractor().extract(html2element(normalize_text(html)))


def get_installed_peers() -> dict[str, Extractor]:
    peers = {
        "trafilatura": _run_trafilatura,
        "readability-lxml": _run_readability,
        "newspaper4k": _run_newspaper,
        "gne": _run_gne,
    }
    found: dict[str, Extractor] = {}
    for name, extractor in peers.items():
        try:
            found[f"{name} {version(name)}"] = extractor
        except PackageNotFoundError:
            print(f"{name} is not installed: see benchmarks/accuracy/requirements.txt")
    return found
