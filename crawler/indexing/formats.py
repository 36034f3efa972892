"""A change to one document, and its encodings as a `_bulk` action and as a line of JSON."""

from collections.abc import Iterable

import msgspec

_encode = msgspec.json.Encoder().encode


class Change(msgspec.Struct, gc=False):
    id: str
    url: str
    body: bytes | None  # The document as a JSON object; None deletes it.
    reason: str | None = None  # Of a deletion.


def encode_bulk(changes: Iterable[Change], index_name: str | None = None) -> bytes:
    """The body of an Elasticsearch or OpenSearch `_bulk` request."""
    target = b"" if index_name is None else b'"_index":%b,' % _encode(index_name)
    update = b'{"update":{%b"_id":%b}}\n{"doc":%b,"doc_as_upsert":true}\n'
    return b"".join(
        [
            b'{"delete":{%b"_id":%b}}\n' % (target, _encode(change.id))
            if change.body is None
            else update % (target, _encode(change.id), change.body)
            for change in changes
        ]
    )


def encode_jsonl(change: Change, action: str | None = None) -> bytes:
    """One flat object: `action`, `id`, `url`, then the document's fields or the `reason`."""
    head = {"action": action or ("upsert" if change.body else "delete"), "id": change.id}
    fields = msgspec.json.decode(change.body) if change.body else {"reason": change.reason}
    return _encode({**head, "url": change.url, **fields, **head}) + b"\n"
