"""The options that `export` and `sync` share; docs/exports.md describes them."""

import re
from collections.abc import Mapping
from typing import Any, Literal

import msgspec

from crawler.core.errors import UsageError
from crawler.core.options import parse_duration

DEFAULT_MAX_DELETE = 0.2
DEFAULT_EXPIRE_AFTER = 30 * 86400.0
SEARCH_FIELDS = ("url", "title", "description", "language", "published_at", "site_name", "text")


class ExportOptions(msgspec.Struct, frozen=True, kw_only=True):
    format: Literal["csv", "bulk", "jsonl"] | None = None  # None for `sync`.
    since: str | None = None
    fields: tuple[str, ...] | None = None
    min_confidence: float | None = None
    index: str | None = None
    unfinished: bool = False
    delete: bool = False
    max_delete: float | None = None
    expire_after: float | None = None
    include_noindex: bool = False
    unique: bool = False
    id_from: str | None = None
    save_state: str | None = None

    def __post_init__(self) -> None:
        given = {
            "--" + name.replace("_", "-"): value
            for name, value in msgspec.structs.asdict(self).items()
            if value is not None and value is not False
        }
        for flag, value in given.items():
            if flag in ("--min-confidence", "--max-delete") and not 0 <= value <= 1:
                raise UsageError(f"{flag} must be from 0 to 1, not {value:g}")
            if isinstance(value, str) and not value.strip():
                raise UsageError(f"{flag} is empty; give it a name or omit it")
            if flag == "--index" and self.format in ("csv", "jsonl"):
                raise UsageError("--index requires --format bulk")
            if flag in ("--delete", "--id-from", "--save-state") and self.format == "csv":
                raise UsageError(f"{flag} requires --format bulk or jsonl")
        for flag in ("--max-delete", "--expire-after"):
            if flag in given and not self.delete:
                raise UsageError(f"{flag} requires --delete")
        if self.delete and self.format and not self.since:
            raise UsageError("--delete requires --since, which tells what the index contains")
        for name in self.fields or ():
            if not re.fullmatch(r'[^"\\\0-\x1f]+', name):
                raise UsageError(f"--fields has an invalid name {name!r}; expected e.g. url,title")
        if self.format == "jsonl" and "action" in self.document_fields:
            raise UsageError("--fields: `action` is reserved with --format jsonl")

    @property
    def document_fields(self) -> tuple[str, ...]:
        default = ("url", "title") if self.format in ("csv", "bulk") else SEARCH_FIELDS
        required = ("url",) if self.format == "jsonl" else ()
        return tuple(dict.fromkeys(required + (self.fields or default)))

    @property
    def delete_limit(self) -> float:
        return DEFAULT_MAX_DELETE if self.max_delete is None else self.max_delete

    @property
    def expiry_seconds(self) -> float:
        return DEFAULT_EXPIRE_AFTER if self.expire_after is None else self.expire_after


def parse_export_options(arguments: Mapping[str, Any]) -> ExportOptions:
    values = {name: arguments.get(name) for name in ExportOptions.__struct_fields__}
    if (fields := values["fields"]) is not None:
        values["fields"] = tuple(name.strip() for name in fields.split(","))
    if values["expire_after"] is not None:
        try:
            values["expire_after"] = parse_duration(values["expire_after"])
        except ValueError as error:
            raise UsageError(f"--expire-after: {error}") from None
    return ExportOptions(**{name: value for name, value in values.items() if value is not None})
