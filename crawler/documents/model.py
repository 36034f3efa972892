"""The format-independent representation of a document."""

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from crawler.core.record import Cause
from crawler.documents.lexicon import has_words
from crawler.documents.text import is_garbled

MAX_SCANNED_PAGES = 3  # A cover may be an image, followed by a blank page.
MAX_COVER_LENGTH = 2000  # In bytes of UTF-8. A page with more text is not a cover.


class TextLine(NamedTuple):
    """A PDF's line or an Office file's paragraph. Lengths are in points, from the top left."""

    text: str
    font_size: float
    is_bold: bool
    left: float
    right: float
    baseline: float
    has_title_style: bool = False  # Word's Title style, or a slide's title placeholder.


class Page(NamedTuple):
    number: int  # From 0.
    lines: list[TextLine]  # From the top down.
    width: float
    height: float

    @property
    def text(self) -> str:
        return "\n".join(line.text for line in self.lines)


class Metadata(NamedTuple):
    """Declared values, not yet validated."""

    title: str = ""
    description: str = ""
    language: str = ""
    created_at: str = ""
    publisher: str = ""


class Document(NamedTuple):
    media_type: str | None
    metadata: Metadata
    pages: list[Page]  # From `select_title_pages`.
    text: str = ""  # Of all pages, until the reader's `max_text_length` is reached.


def select_title_pages(pages: Iterable[Page]) -> list[Page]:
    """Returns the first page with readable text and, if it may be a cover, the next one."""
    selected = []
    for page in islice(pages, MAX_SCANNED_PAGES):
        if any(has_words(line.text) for line in page.lines) and not is_garbled(page.text):
            selected.append(page)
            if len(selected) == 2 or len(page.text.encode()) > MAX_COVER_LENGTH:
                break
    return selected


class DocumentError(Exception):
    """The file cannot be read. The message becomes the record's `detail`."""

    def __init__(
        self, detail: str, cause: Cause | None = None, media_type: str | None = None
    ) -> None:
        super().__init__(detail)
        self.cause, self.media_type = cause, media_type
