"""Sends each probe once a run, and holds the records that wait for its response."""

import logging

from crawler.core.record import InputRow, Record
from crawler.core.urls import compute_digest, parse_input_url
from crawler.engine.catch_all import get_probe_prefix, make_probe_url, matches_probe
from crawler.engine.engine import Engine
from crawler.scheduler.requests import CrawlRequest
from crawler.storage.url_state import Observation

MAX_CACHED_PROBES = 5_000
_ID_PREFIX = "0" * 16  # Sorts before every listed URL of the host.

logger = logging.getLogger(__name__)


class Prober[T]:
    """A probe is an ordinary request of the engine, so robots.txt and the host's limits apply.

    Each method returns the `context` of the records that are now decided, with the probe result
    that `ChangeDetector.set_state` takes.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._responses: dict[str, Record] = {}
        self.pending: dict[str, list[tuple[Record, T]]] = {}  # By the id of the probe.

    def check_record(
        self, request: CrawlRequest, record: Record, context: T
    ) -> list[tuple[T, Observation | None]]:
        url = parse_input_url(request.row.url)
        # An edit is the common case, so it gets the probe that is least likely to match by chance.
        is_edit = record.change == "changed" and not (record.text_shrank or record.redirects)
        if (prefix := get_probe_prefix(url.href, keeps_section=not is_edit)) is None:
            return [(context, None)]
        probe_id = _ID_PREFIX + compute_digest(prefix)[len(_ID_PREFIX) :]
        if probe := self._responses.get(probe_id):
            return [(context, _compare_with_probe(record, probe))]
        if probe_id not in self.pending:
            probe_url = make_probe_url(url.href, prefix)
            probe_request = CrawlRequest(
                row=InputRow(probe_url, None, 0),
                id=probe_id,
                url=probe_url,
                host=url.host,
                credentials=request.credentials,
                is_schemeless=url.is_schemeless,
                is_retryable=False,
            )
            self._engine.add([probe_request])
        self.pending.setdefault(probe_id, []).append((record, context))
        return []

    def add_response(
        self, request: CrawlRequest, probe: Record
    ) -> list[tuple[T, Observation | None]]:
        if len(self._responses) >= MAX_CACHED_PROBES:
            del self._responses[next(iter(self._responses))]
        probe.url, probe.text = request.row.url, None
        self._responses[request.id] = probe
        waiting = self.pending.pop(request.id)
        return [(context, _compare_with_probe(record, probe)) for record, context in waiting]

    def release_records(self) -> list[tuple[T, Observation | None]]:
        """At the deadline. The next run has to confirm these."""
        contexts = [context for waiting in self.pending.values() for _, context in waiting]
        self.pending = {probe_id: [] for probe_id in self.pending}
        return [(context, Observation.SUSPECT) for context in contexts]


def _compare_with_probe(record: Record, probe: Record) -> Observation | None:
    is_catch_all = matches_probe(record, probe)
    fields = {"event": "probe", "url": record.url, "probe_url": probe.url, "match": is_catch_all}
    logger.debug("probe %(probe_url)s for %(url)s: match %(match)s", fields)
    return Observation.ABSENT if is_catch_all else None
