"""From a document's bytes to its ExtractionResult."""

from hashlib import blake2b

from crawler.content.media_types import PDF, MediaType
from crawler.core.messages import ExtractionRequest
from crawler.core.rules import TitleRule
from crawler.documents import file_names
from crawler.documents.fields import fill_fields
from crawler.documents.model import Document, DocumentError
from crawler.documents.ranking import Candidate, rank_candidates
from crawler.documents.text import CJK, get_match_key, normalize_line
from crawler.titles.result import ExtractionResult
from crawler.titles.selection import apply_strip_rule
from crawler.titles.text import collapse_whitespace
lazy from crawler.documents.office import read_office
lazy from crawler.documents.pdf import read_pdf

MAX_TEXT_LENGTH = 100_000
UNCONFIRMED_CONFIDENCE = 0.3  # Of a title from the metadata or file name of a file without text.


def read_document(
    request: ExtractionRequest, media: MediaType, data: bytes, is_truncated: bool
) -> tuple[ExtractionResult, list[Candidate]]:
    """Returns the result and, for `explain`, the title candidates, best first."""
    candidates = []
    try:
        _check_request(request, media, data, is_truncated)
        read_file = read_pdf if media.reader == PDF.reader else read_office
        document = read_file(data, MAX_TEXT_LENGTH if request.include_text else 0)
    except DocumentError as error:
        result = ExtractionResult(
            error="not_html", detail=str(error), cause=error.cause, content_type=error.media_type
        )
    else:
        candidates = _find_candidates(request, document)
        result = _build_result(document, candidates)
        result.fingerprint = blake2b(data, digest_size=8).hexdigest()
    if request.rule and request.documents:
        _apply_rule(request.rule, result)
    return result, candidates


def _check_request(
    request: ExtractionRequest, media: MediaType, data: bytes, is_truncated: bool
) -> None:
    if not request.documents:
        raise DocumentError(f"not a web page ({media.type}), and --no-documents leaves it unread")
    if max(request.response.length or 0, len(data) + is_truncated) > media.max_bytes:
        limit = f"{media.max_bytes // 2**20} MiB"
        raise DocumentError(f"the file is too large: documents are read up to {limit}", "too_large")
    if is_truncated or request.response.is_incomplete or not data:
        state = "incomplete" if data else "empty"
        raise DocumentError(f"the file is damaged: it is {state}", "damaged")
    if request.is_text:
        raise DocumentError("not a web page: pass a document as bytes, not as text")


def _find_candidates(request: ExtractionRequest, document: Document) -> list[Candidate]:
    metadata_title = file_names.clean_metadata_title(document.metadata.title)
    header_name = file_names.get_disposition_file_name(request.response.content_disposition)
    header_title = file_names.clean_file_name(header_name)
    url_title = file_names.clean_file_name(file_names.get_url_file_name(request.url))
    if document.pages and (
        candidates := rank_candidates(document.pages, metadata_title, header_title or url_title)
    ):
        return candidates
    if " " not in metadata_title and not CJK.search(metadata_title):
        metadata_title = ""  # A single word is usually the source file's name.
    titles = {"only in the metadata": metadata_title, "only in the file name": header_title}
    return [
        Candidate(title, "metadata", {feature: 0.0}, UNCONFIRMED_CONFIDENCE)
        for feature, title in titles.items()
        if title
    ]


def _build_result(document: Document, candidates: list[Candidate]) -> ExtractionResult:
    raw_title = collapse_whitespace(normalize_line(document.metadata.title)) or None
    result = ExtractionResult(raw_title=raw_title, content_type=document.media_type)
    if not candidates:
        result.error = "no_title"
        result.detail = "the document has no readable text: it may be a scan, form or portfolio"
        return result
    best = candidates[0]
    result.title, result.title_source = collapse_whitespace(best.text), best.source
    result.confidence = round(best.probability, 3)
    is_kept = get_match_key(raw_title or "") in get_match_key(best.text)
    result.removed = [raw_title] if raw_title and not is_kept else []
    fill_fields(result, document)
    return result


def _apply_rule(rule: TitleRule, result: ExtractionResult) -> None:
    if title := rule.title or (None if rule.clean else result.raw_title):
        result.title, result.title_source, result.confidence = title, "rule", 1.0
        result.removed = []
        result.error = result.detail = result.cause = None
    if result.title and not rule.title:
        apply_strip_rule(result, rule)
