"""The search servers that `sync` writes to, behind one interface."""

import logging
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import count
from typing import Any
from urllib.parse import quote

import msgspec

from crawler.core.errors import UsageError
from crawler.indexing.formats import Change, encode_bulk
from crawler.indexing.search_client import (
    RETRY_STATUSES,
    SearchClient,
    ServerError,
    iter_backoff_delays,
)

logger = logging.getLogger(__name__)

type Rejections = dict[str, str]  # The server's reason, by document id.

_TEXT_FIELDS = ("title", "description", "site_name", "text")  # In order of relevance.
_TASK_TIMEOUT_SECONDS = 3600


class BatchRejectedError(ServerError):
    """The server refused a whole batch, because of its size or of one document in it."""


class Sink(ABC):
    def __init__(self, client: SearchClient, index_name: str) -> None:
        self._client, self._index_name = client, index_name

    @abstractmethod
    def count_documents(self) -> int | None:
        """None if the index does not exist. Call this before any other method."""

    @abstractmethod
    def has_document(self, document_id: str) -> bool: ...

    @abstractmethod
    def create_index(self, fields: Sequence[str]) -> None: ...

    @abstractmethod
    def refresh_index(self) -> None:
        """Make every acknowledged change visible to searches."""

    @abstractmethod
    def _send_batch(self, changes: Sequence[Change]) -> Rejections: ...

    def apply_changes(self, changes: Sequence[Change]) -> Rejections:
        """Returns once every change is durable or rejected. Bisects a rejected batch."""
        try:
            return self._send_batch(changes)
        except ServerError as error:
            if error.status != 413 and not isinstance(error, BatchRejectedError):
                raise
            if not (middle := len(changes) // 2):
                return {changes[0].id: str(error)}
        return self.apply_changes(changes[:middle]) | self.apply_changes(changes[middle:])


class ElasticsearchSink(Sink):
    """Also OpenSearch, whose API is the same for these requests."""

    def count_documents(self) -> int | None:
        self.refresh_index()
        response = self._send_request("GET", "/_count", ignored_statuses=(404,))
        return None if response is None else int(response["count"])

    def has_document(self, document_id: str) -> bool:
        path = f"/_doc/{quote(document_id, safe='')}?_source=false"
        return self._send_request("GET", path, ignored_statuses=(404,)) is not None

    def create_index(self, fields: Sequence[str]) -> None:
        # CJK text is indexed as unigrams and bigrams, and queried as bigrams: this needs no
        # plugin, and a query of one character still matches.
        analyzers = {
            name: {"tokenizer": "standard", "filter": ["cjk_width", "lowercase", bigram_filter]}
            for name, bigram_filter in [("default", "cjk_grams"), ("default_search", "cjk_bigram")]
        }
        filters = {"cjk_grams": {"type": "cjk_bigram", "output_unigrams": True}}
        text = {
            "type": "text",
            "analyzer": "default",
            "search_analyzer": "default_search",
            "search_quote_analyzer": "default",
        }
        keyword = {"type": "keyword", "ignore_above": 8191}
        properties = dict.fromkeys(_TEXT_FIELDS, text) | {
            "url": keyword,
            "language": keyword,
            "site_name": text | {"fields": {"keyword": keyword}},
            "published_at": {"type": "date", "ignore_malformed": True},
        }
        definition = {
            "settings": {"analysis": {"analyzer": analyzers, "filter": filters}},
            "mappings": {"date_detection": False, "properties": properties},
        }
        self._send_request("PUT", "", definition)

    def refresh_index(self) -> None:
        # A key may lack the privilege; the server then refreshes on its own schedule.
        self._send_request("POST", "/_refresh", ignored_statuses=(403, 404))

    def _send_batch(self, changes: Sequence[Change]) -> Rejections:
        rejections: Rejections = {}
        for delay in iter_backoff_delays():
            path = "/_bulk?filter_path=errors,items.*.status,items.*.error"
            response = self._send_request("POST", path, encode_bulk(changes))
            if not response["errors"]:
                break
            retryable = []
            for change, item in zip(changes, response["items"], strict=True):
                [result] = item.values()
                if "error" not in result:
                    continue
                reason = self._client.redact_secrets(_format_bulk_error(result["error"]))
                if delay and result["status"] in (409, *RETRY_STATUSES):
                    retryable.append(change)
                elif result["status"] in (401, 403, *RETRY_STATUSES):
                    raise ServerError(f"index {self._index_name} refuses writes: {reason}")
                else:
                    rejections[change.id] = reason
            if not (changes := retryable):
                break
            logger.info("%d actions were throttled; retrying in %g s", len(changes), delay)
            time.sleep(delay)
        return rejections

    def _send_request(self, method: str, path: str, body: object = None, **options: Any) -> Any:
        return self._client.send_request(
            method, f"/{quote(self._index_name)}{path}", body, **options
        )


def _format_bulk_error(error: Any) -> str:
    return f"{error.get('type')}: {error.get('reason')}" if isinstance(error, dict) else str(error)


class MeilisearchSink(Sink):
    _IDENTIFIER = re.compile(r"[\w-]{1,511}", re.ASCII)

    def __init__(self, client: SearchClient, index_name: str) -> None:
        if not self._IDENTIFIER.fullmatch(index_name):
            raise UsageError(f"--index {index_name!r}: Meilisearch allows only A-Z a-z 0-9 - _")
        super().__init__(client, index_name)
        self._path, self._primary_key = f"/indexes/{index_name}", "id"

    def count_documents(self) -> int | None:
        if (index := self._client.send_request("GET", self._path, None, (404,))) is None:
            return None
        self._primary_key = index["primaryKey"] or "id"
        return int(self._client.send_request("GET", f"{self._path}/documents?limit=0")["total"])

    def has_document(self, document_id: str) -> bool:
        path = f"{self._path}/documents/{quote(document_id, safe='')}"
        return self._client.send_request("GET", path, ignored_statuses=(404,)) is not None

    def create_index(self, fields: Sequence[str]) -> None:
        searchable = [*_TEXT_FIELDS, *(name for name in fields if name not in _TEXT_FIELDS)]
        settings = {
            "searchableAttributes": [
                x for x in searchable if x not in ("language", "published_at")
            ],
            "filterableAttributes": ["language", "site_name", "published_at"],
            "sortableAttributes": ["published_at"],
        }
        # One task creates the index and configures it, so a kill cannot separate the two.
        self._run_task("PATCH", "/settings", settings)

    def refresh_index(self) -> None:
        """A task's changes are searchable as soon as it has succeeded."""

    def _send_batch(self, changes: Sequence[Change]) -> Rejections:
        rejections: Rejections = {}
        documents, deleted_ids = [], []
        for change in changes:
            if change.body is None:
                deleted_ids.append(change.id)
            elif self._IDENTIFIER.fullmatch(change.id):
                documents.append(msgspec.json.decode(change.body) | {self._primary_key: change.id})
            else:  # Checked here, since bisection would cost two tasks for each such id.
                rejections[change.id] = f"id {change.id!r} is not 1 to 511 of A-Z a-z 0-9 - _"
        if documents:
            self._run_task("PUT", f"/documents?primaryKey={quote(self._primary_key)}", documents)
        if deleted_ids:
            self._run_task("POST", "/documents/delete-batch", deleted_ids)
        return rejections

    def _run_task(self, method: str, path: str, body: object) -> None:
        task_id = self._client.send_request(method, self._path + path, body)["taskUid"]
        deadline = time.monotonic() + _TASK_TIMEOUT_SECONDS
        for poll_count in count(1):
            time.sleep(min(0.01 * poll_count, 1))
            task = self._client.send_request("GET", f"/tasks/{task_id}")
            if task["status"] not in ("enqueued", "processing") or time.monotonic() > deadline:
                break
        if task["status"] != "succeeded":
            error = task.get("error") or {}
            detail = self._client.redact_secrets(error.get("message", "sync stopped waiting"))
            is_document_error = re.search("document|vector", error.get("code", ""))
            error_type = BatchRejectedError if is_document_error else ServerError
            raise error_type(f"Meilisearch task {task_id} {task['status']}: {detail}")


def detect_sink(client: SearchClient, index_name: str) -> Sink:
    """The first request has no credentials, so that Meilisearch gets no other product's key."""
    health = client.send_request("GET", "/health", ignored_statuses=range(400, 429))
    if health and health.get("status") == "available":
        client.load_credentials("Bearer", "MEILI_API_KEY", "MEILI_MASTER_KEY")
        return MeilisearchSink(client, index_name)
    client.load_credentials("ApiKey", "ELASTIC_API_KEY")
    # A key that is limited to one index gets 403 here.
    info = client.send_request("GET", "/", ignored_statuses=(403,))
    if info is not None and "version" not in info:
        raise UsageError(f"{client.base_url} is not OpenSearch, Elasticsearch or Meilisearch")
    if not re.fullmatch(r'(?![-_+]|\.+$)[^\sA-Z\\/*?"<>|,#:]+', index_name):
        raise UsageError(f"--index {index_name!r} must name one index, in lower case")
    return ElasticsearchSink(client, index_name)
