"""From a response to its extraction request and its record, for crawled and saved pages alike."""

from crawler.content.robots import get_product_token
from crawler.core.messages import CHALLENGE_STATUSES, ExtractionRequest, FetchError, Response
from crawler.core.options import Options
from crawler.core.record import Record
from crawler.core.retry import make_status_error
from crawler.core.rules import Rules
from crawler.titles.result import ExtractionResult


def has_content(response: Response) -> bool:
    """Whether its body is extracted. That of a 403 or a 503 may be an interstitial."""
    return response.status < 300 or (response.status in CHALLENGE_STATUSES and bool(response.body))


def make_extraction_request(
    response: Response,
    url: str | None,
    options: Options,
    rules: Rules,
    listed_url: str | None = None,
) -> ExtractionRequest:
    return ExtractionRequest(
        response,
        url,
        rules.get_title_rule(url, listed_url),
        options.method,
        get_product_token(options.user_agent),
        documents=not options.no_documents,
        include_text=options.text,
        include_links=options.follow,
    )


def make_record(response: Response, result: ExtractionResult | None) -> Record:
    if result is None or not (response.status < 300 or _outranks_status(result, response.status)):
        return make_error_record(make_status_error(response.status))
    record = result.to_record()
    record.truncated = result.truncated or response.is_truncated or response.is_incomplete
    record.status = response.status or None
    # Only decompression reveals a compressed stream that ends early in a complete transfer.
    if not (result.truncated and response.content_encoding):
        record.etag, record.last_modified = response.etag, response.last_modified
    return record


def _outranks_status(result: ExtractionResult, status: int) -> bool:
    """True for an interstitial, and for a route of an app that is served with status 404."""
    if status == 404:
        return bool(result.rendered and result.title)
    return result.error == "blocked" and result.cause != "refusal"


def make_error_record(error: FetchError) -> Record:
    return Record(error=error.error, detail=error.detail, cause=error.cause, status=error.status)
