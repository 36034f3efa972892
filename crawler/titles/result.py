"""The result of extracting one page, and the features that travel with it."""

from typing import Literal

import msgspec

from crawler.core.links import PageLinks
from crawler.core.record import Cause, ErrorCode, Record, TitleSource
from crawler.core.rules import TitleRule

PageError = Literal["no_title", "blocked", "soft_404", "not_html", "protocol"]


class ExtractionResult(msgspec.Struct, kw_only=True, gc=False):
    """The fields mean the same as in a record. `title` is None whenever `error` is set."""

    raw_title: str | None = None
    title: str | None = None
    removed: list[str] | None = None
    title_source: TitleSource | None = None
    confidence: float | None = None
    encoding: str | None = None
    truncated: bool = False
    error: ErrorCode | None = None
    detail: str | None = None
    cause: Cause | None = None
    canonical: str | None = None
    noindex: bool = False
    content_type: str | None = None
    rendered: bool = False
    fingerprint: str | None = None
    text_length: int | None = None
    description: str | None = None
    language: str | None = None
    published_at: str | None = None
    site_name: str | None = None
    text: str | None = None
    sibling_count: int | None = None
    is_app_shell: bool = False
    """Whether scripts load the page's content, so that rendering may give a better title."""
    redirect: str | None = None
    """Where an otherwise empty page sends the browser, as written."""
    links: PageLinks | None = None
    features: PageFeatures | None = None
    """Input for reranking by the site's other pages. Without it, the title is final."""

    def to_record(self) -> Record:
        """Copies each field that both types declare."""
        return msgspec.convert(self, Record, from_attributes=True)


class PageSignature(msgspec.Struct, array_like=True, gc=False):
    """What a site profile keeps of one page. Histories store it."""

    url_digest: int  # Equal for all pages of a paginated thread. 0 without a URL.
    fingerprint: str
    title: str  # <title>, with whitespace collapsed.
    title_key: bytes
    stratum: int  # The DOM path of its best headline, which approximates its template.
    dom_paths: bytes  # An array of the digests of its headlines' DOM paths.
    digests: bytes  # An array of the digests of its short texts. See site_profile.py.
    description_digest: int = 0
    votes: dict[int, float] = {}  # For each form of title, the probability of its candidates.


class ScoredCandidate(msgspec.Struct, array_like=True, gc=False):
    """A candidate without the tree that it came from."""

    text: str
    key: bytes
    span: tuple[int, int] | None  # Its character range in <title>.
    leaf_mask: bytes = b""  # The model's state after the page's features.
    score: float = 0  # By the page's features alone.
    name_score: int = 0
    forms: tuple[int, ...] = ()  # Digests of where the text is: its DOM path and its cut.
    dom_path: int = 0  # This and the following are 0 unless the page displays the text.
    node_index: int = 0
    prominence: int = 0
    headline_score: int = 0


class PageFeatures(msgspec.Struct, array_like=True, gc=False):
    """What is needed to rank a page's candidates again, with its site's other pages."""

    signature: PageSignature
    candidates: list[ScoredCandidate]
    headlines: list[tuple[int, int, int]]  # The text digest, score and node index of each.
    title_parts: list[tuple[int, int, int]]  # The start, end and site name score of each.
    declared_site_name: str | None
    is_home: bool
    rule: TitleRule | None = None
    probabilities: list[float] = []  # Of `candidates`, with the site's features...
    sample_version: int = 0  # ...of this version of its sample.
    plausible_titles: list[str] = []  # The candidates that came close in the last ranking.
