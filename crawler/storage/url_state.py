"""What a URL is to the index: a state machine with no I/O, drawn in docs/indexing.md.

A crawl calls `get_next_state` and stores the result in `Record.url_state`. An export calls
`classify_record`, with the stand-ins from `statistics.find_stand_ins`.
"""

from enum import Enum, auto
from typing import Literal

from crawler.core.record import Record, UrlState
from crawler.storage.stand_ins import StandInSet


class Observation(Enum):
    PAGE = auto()  # A page that raises no suspicion.
    VERIFIED = auto()  # A suspect page that a later run verified.
    SUSPECT = auto()  # A page that may be a temporary substitute.
    ABSENT = auto()  # Inferred removal: a soft 404, a catch-all, or a robots.txt rule.
    NOT_FOUND = auto()  # Stated removal: status 404 or 410.
    FAILURE = auto()


def get_next_state(state: UrlState | None, observation: Observation) -> UrlState:
    match observation:
        case Observation.PAGE:
            return "live"
        case Observation.VERIFIED:
            return "confirmed"
        case Observation.SUSPECT:
            return "unconfirmed"
        case Observation.ABSENT:
            return "gone" if state in ("missing", "gone") else "missing"
        case Observation.NOT_FOUND:
            return "gone"
        case Observation.FAILURE:
            return "gone" if state == "gone" else "failing"


def classify_error(record: Record) -> Observation:
    if record.error == "http_error" and record.status in (404, 410):
        return Observation.NOT_FOUND
    if record.cause == "removed" or (record.error == "robots" and record.cause is None):
        return Observation.ABSENT
    return Observation.FAILURE


def is_gone(record: Record) -> bool:
    """Whether this response alone says that the page was removed."""
    return record.error != "robots" and classify_error(record) is not Observation.FAILURE


def get_final_state(record: Record, stand_ins: StandInSet) -> UrlState:
    """`record.url_state`, corrected by the stand-ins that the whole run revealed."""
    state = record.url_state
    if state is None:  # From `purify` or an older format: there is no second run to wait for.
        state = "live" if record.title and not record.error else "failing"
        state = "gone" if is_gone(record) else state
    if state in ("live", "confirmed", "unconfirmed") and (stand_in := stand_ins.find(record)):
        if not stand_in.is_provisional:
            return "failing"
        return "confirmed" if state == "confirmed" else "unconfirmed"
    return state


type Reason = Literal[
    "live", "failed", "stand_in", "unconfirmed", "gone", "disallowed", "noindex", "expired"
]


def classify_record(
    record: Record,
    stand_ins: StandInSet,
    expire_before: str | None = None,
    *,
    include_noindex: bool = False,
) -> Reason:
    """Why the document of `record` is upserted, kept or deleted. `indexing.outcomes` says which.

    The result does not depend on the exports before it, so any number of crawls may pass between
    two exports. A URL whose `failing_since` is before the timestamp `expire_before` is deleted.
    """
    state = get_final_state(record, stand_ins)
    if state in ("live", "confirmed"):
        if record.noindex and not include_noindex:
            return "noindex"
        return "live"
    # If the index has a document that the crawl does not know, no history can confirm its removal.
    if state == "gone" or (state == "missing" and record.change == "failed" and is_gone(record)):
        is_disallowed = record.error == "robots"
        return "disallowed" if is_disallowed else "gone"
    if state == "unconfirmed":
        return "unconfirmed"
    if expire_before and record.failing_since and record.failing_since < expire_before:
        return "expired"
    return "stand_in" if record.title else "failed"
