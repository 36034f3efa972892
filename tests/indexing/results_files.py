"""Builders of records and results files."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from crawler.core.record import Record
from crawler.core.urls import compute_digest
from crawler.storage.results import encode_record
from crawler.storage.summary import Summary, get_summary_path


def make_record(url: str, title: str = "A title", **fields: Any) -> Record:
    fields = {"raw_title": title, "confidence": 0.95, "status": 200, "url_state": "live", **fields}
    return Record(id=compute_digest(url), url=url, title=title, **fields)


def make_failure(url: str, **fields: Any) -> Record:
    return Record(id=compute_digest(url), url=url, **{"error": "timeout", **fields})


def write_results(path: Path, records: Iterable[Record], **summary: Any) -> Path:
    """Write `records`, and beside them the summary of a finished run."""
    path.write_bytes(b"".join(map(encode_record, records)))
    summary = {"started_at": "2027-01-02T18:00:00.000Z", "finished": True, **summary}
    summary = {"format": 2, **summary}
    get_summary_path(path).write_bytes(msgspec.json.encode(Summary(**summary)))
    return path
