"""From a response to its result: the entry point of the workers, `explain` and `purify()`."""

from typing import NamedTuple

from crawler.content.compression import DecompressionError, decompress_body
from crawler.content.media_types import (
    MAX_DOCUMENT_BYTES,
    MAX_PAGE_BYTES,
    OLD_OFFICE,
    MediaType,
    detect_media_type,
)
from crawler.content.robots_tags import forbids_indexing
from crawler.core.messages import ExtractionRequest, Response
from crawler.titles.purifier import purify_html
from crawler.titles.result import ExtractionResult
lazy from crawler.documents.extract import read_document
lazy from crawler.extraction.links import extract_links


class Content(NamedTuple):
    media_type: MediaType
    data: bytes  # Decompressed, up to the size limit of its type.
    is_truncated: bool


def read_content(response: Response) -> Content:
    """Raises DecompressionError."""
    body, encoding = response.body, response.content_encoding
    data, is_truncated = decompress_body(body, encoding, MAX_PAGE_BYTES)
    media_type = detect_media_type(response.content_type, data)
    if is_truncated and media_type.is_document:
        data, is_truncated = decompress_body(body, encoding, MAX_DOCUMENT_BYTES)
    return Content(media_type, data, is_truncated)


def extract_result(request: ExtractionRequest) -> ExtractionResult:
    try:
        media_type, data, is_truncated = read_content(request.response)
    except DecompressionError as error:
        return ExtractionResult(error="protocol", detail=str(error))
    if media_type.is_page:
        result = purify_html(request, data)
        result.truncated |= is_truncated
        if request.include_links:
            result.links = extract_links(data, result.encoding or "utf-8", request)
    else:
        if media_type.is_document:
            result, _ = read_document(request, media_type, data, is_truncated)
        else:
            result = ExtractionResult(error="not_html", detail=_describe_type(media_type))
        result.noindex = forbids_indexing(request.response.robots_tags, request.agent)
    result.content_type = result.content_type or media_type.type
    return result


def read_batch(requests: list[ExtractionRequest]) -> list[ExtractionResult]:
    """An exception fails only the request that raised it."""
    return list(map(_extract_safely, requests))


def _extract_safely(request: ExtractionRequest) -> ExtractionResult:
    try:
        return extract_result(request)
    except Exception as error:
        detail = f"the purifier raised {type(error).__name__}"
        return ExtractionResult(error="parser_crash", detail=detail)


def _describe_type(media_type: MediaType) -> str:
    if media_type is OLD_OFFICE:
        return "not a web page: an Office file that is encrypted, or in an old format such as .doc"
    return f"not a web page ({media_type.type})" if media_type.type else "not a web page"
