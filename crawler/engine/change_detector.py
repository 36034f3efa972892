"""Compares a URL with its history: what to request, and what the response means."""

import time
from collections import Counter
from collections.abc import Callable

from msgspec.structs import replace

from crawler.core.options import Options
from crawler.core.record import Record, format_timestamp
from crawler.core.rules import Rules
from crawler.core.urls import compute_digest, parse_input_url
from crawler.core.version import __version__
from crawler.engine.catch_all import is_landing_page, is_removal_redirect
from crawler.scheduler.requests import CrawlRequest, Validators, add_hash_route
from crawler.storage.history import EMPTY_ROW, History, HistoryRow
from crawler.storage.stand_ins import SHORT_LENGTH, StandInSet, may_be_stand_in
from crawler.storage.url_state import Observation, classify_error, get_next_state, is_gone
from crawler.titles.model import compute_model_digest
from crawler.titles.selection import has_more_evidence
from crawler.titles.site_profile import MAX_SIBLINGS, SiteProfile, get_profile_name

DATE_DISTRUST_SECONDS = 30 * 86400  # After a change of title; see `_get_validators`.
# A stand-in that may be real is accepted after this long, just before the default --expire-after.
ACCEPTANCE_SECONDS = 28 * 86400
_SUSPECT_REPEAT_COUNT = 5  # Of one title among a host's new URLs.
_MAX_COUNTED_TITLES = 50_000
_FINAL_CONFIDENCE = 0.99  # From which more siblings are not worth a full request.
_THIN_LENGTH = 180  # A sentence or two.
_SUSPECT_STATES = ("unconfirmed", "missing", "gone")


def compute_recipe(options: Options) -> str:
    """A digest of all that determines a record, apart from its page and that page's rules."""
    agent = options.user_agent.partition("/")[0]  # Pages address `noindex` to agents by name.
    settings = options.method, options.render, options.no_documents, agent, sorted(options.header)
    return compute_digest(repr((__version__, compute_model_digest(), *settings, options.text)))[:12]


class ChangeDetector:
    def __init__(
        self, options: Options, rules: Rules, history: History | None, known_stand_ins: StandInSet
    ) -> None:
        self._rules, self._history, self._known_stand_ins = rules, history, known_stand_ins
        self._base_recipe = compute_recipe(options)
        now = time.time()
        self._started_at = format_timestamp(now)
        self._fresh_after = format_timestamp(max(0.0, now - options.refresh_after))
        self._distrust_after = format_timestamp(now - DATE_DISTRUST_SECONDS)
        self._accept_before = format_timestamp(now - ACCEPTANCE_SECONDS)
        self._unresponsive_hosts = (
            history.get_unresponsive_hosts() if history and options.deadline else {}
        )
        self._title_counts: dict[int, int] = {}
        self._provisional: list[tuple[CrawlRequest, Record]] = []

    def get_history_row(self, url_id: str) -> HistoryRow:
        return self._history.get_row(url_id) if self._history else EMPTY_ROW

    def prepare_request(
        self, request: CrawlRequest, can_reuse: Callable[[Record], bool] = bool
    ) -> Record | None:
        """Sets the priority and validators. Returns the last good record if that is still fresh."""
        row = self.get_history_row(request.id)
        request.last_attempt_at = row.tried_at
        if self._unresponsive_hosts:  # Their new URLs would otherwise go first in every run.
            request.last_attempt_at = max(
                row.tried_at, self._unresponsive_hosts.get(request.host, "")
            )
        if request.last_attempt_at > self._started_at:  # The clock was wrong.
            request.last_attempt_at = "0"
        if not ((last_good := self.get_reusable_record(request, row)) and can_reuse(last_good)):
            return None
        is_fresh = self._fresh_after < row.tried_at <= self._started_at
        if is_fresh and last_good.fetched_at == row.tried_at:
            return set_change(last_good, last_good)
        request.validators = _get_validators(last_good, row.changed_at > self._distrust_after)
        is_uncertain = (
            last_good.sibling_count is not None and (last_good.confidence or 0) < _FINAL_CONFIDENCE
        )
        if request.validators and is_uncertain and has_more_evidence(last_good, MAX_SIBLINGS):
            self._provisional.append((request, last_good))
        return None

    def refetch_provisional_titles(self, requests: list[CrawlRequest]) -> None:
        """Drop the validators of prepared pages whose sites now have more evidence to offer."""
        new_counts = Counter([each.host for each in requests if not each.last_attempt_at])
        for request, last_good in self._provisional:
            name = get_profile_name(last_good.final_url)
            profile = SiteProfile.deserialize(
                self._history.get_profile(name) if self._history else None
            )
            if has_more_evidence(last_good, max(len(profile) - 1, 0) + new_counts[request.host]):
                request.validators = None
        self._provisional.clear()

    def get_reusable_record(self, request: CrawlRequest, row: HistoryRow) -> Record | None:
        """The last good record, if the current settings would make the same of that page."""
        record = row.last_good
        return record if record and record.recipe == self._get_recipe(request, record) else None

    def compare_record(self, request: CrawlRequest, record: Record, row: HistoryRow) -> Record:
        last_good = row.last_good
        if last_good and record.status == 304 and not record.error:
            record = _merge_not_modified(last_good, record)
        elif (
            record.redirects
            and record.error in (None, "no_title")
            and is_removal_redirect(
                _get_listed_url(request), set_change(record, last_good), last_good
            )
        ):
            record = _make_removed_record(record)
        elif record.title:
            record.recipe = self._get_recipe(request, record)
        record.id, record.url = request.id, request.row.url
        return set_change(record, last_good)

    def is_suspect(self, request: CrawlRequest, record: Record, row: HistoryRow) -> bool:
        """Whether a compared record may be a catch-all, so that a probe is worth a request."""
        if not may_be_stand_in(record):
            return False
        is_rendered_404 = record.status == 404  # An app may show an error page in unknown words.
        if is_rendered_404 or record.change == "changed" or row.state in _SUSPECT_STATES:
            return True
        if self._known_stand_ins.find(record):
            return True
        if record.redirects and is_landing_page(_get_listed_url(request), record.redirects[-1]):
            return True
        counts, key = self._title_counts, hash((request.host, record.title))
        if len(counts) >= _MAX_COUNTED_TITLES:
            counts.clear()
        counts[key] = count = counts.get(key, 0) + 1
        return count >= _SUSPECT_REPEAT_COUNT

    def set_state(
        self, record: Record, row: HistoryRow, probe_result: Observation | None = None
    ) -> None:
        """`probe_result` is ABSENT for a match, and SUSPECT if the probe is still pending."""
        observation = self._classify_record(record, row, probe_result)
        record.url_state = get_next_state("gone" if row.is_deleted else row.state, observation)
        if record.url_state == "unconfirmed":
            record.failing_since = row.failing_since
        elif record.url_state not in ("live", "confirmed"):
            now = record.fetched_at or self._started_at
            record.failing_since = min(row.failing_since or now, now)

    def _classify_record(
        self, record: Record, row: HistoryRow, probe_result: Observation | None
    ) -> Observation:
        if record.error:
            return classify_error(record)
        if not may_be_stand_in(record):
            return Observation.PAGE
        if probe_result is Observation.ABSENT:
            return probe_result
        stand_in = self._known_stand_ins.find(record)
        if stand_in and row.failing_since and row.failing_since < self._accept_before:
            is_merged = stand_in.home and stand_in.longest >= SHORT_LENGTH
            if not stand_in.fingerprint or (is_merged and not record.text_shrank):
                return Observation.VERIFIED
        if stand_in and stand_in.fingerprint:
            return Observation.FAILURE
        if row.state == "unconfirmed" and row.pending_title in (record.title, None):
            return Observation.VERIFIED
        if stand_in or probe_result is Observation.SUSPECT or _has_lost_text(record, row.last_good):
            return Observation.SUSPECT
        return Observation.PAGE

    def _get_recipe(self, request: CrawlRequest, record: Record) -> str:
        if not self._rules.tables:
            return self._base_recipe
        url = parse_input_url(request.row.url).href
        final_url = record.final_url or url
        recipe = self._base_recipe + self._rules.get_title_rule_digest(final_url, url)
        headers = [sorted(self._rules.get_url_rule(each).headers) for each in (url, final_url)]
        return compute_digest(repr((recipe, headers)))[:24] if any(headers) else recipe


def set_change(record: Record, last_good: Record | None) -> Record:
    """Sets the fields that say how `record` differs from its URL's last good one."""
    last_title = last_good.title if last_good else None
    record.previous_title = last_title if record.title != last_title else None
    record.text_shrank = None
    if record.error:
        record.change = "gone" if last_good and is_gone(record) else "failed"
    elif last_good is None:
        record.change = "new"
    elif record.title == last_title:
        record.change = "same"
    else:
        record.change, record.text_shrank = "changed", _has_shrunk(record, last_good)
    return record


def _has_lost_text(record: Record, last_good: Record | None) -> bool:
    if not (record.text_shrank and last_good):
        return False
    limit = max(_THIN_LENGTH, (last_good.text_length or 2 * SHORT_LENGTH) / 2)
    return (record.text_length or 0) < limit


def _has_shrunk(record: Record, last_good: Record) -> bool:
    if record.text_length is None or last_good.fingerprint is None:
        return False
    # An HTML page goes unmeasured only if it is long.
    return last_good.text_length is None or record.text_length < 0.75 * last_good.text_length


def _get_listed_url(request: CrawlRequest) -> str:
    url = parse_input_url(request.row.url)
    return add_hash_route(url.href, url.fragment)


def _get_validators(last_good: Record, has_changed: bool) -> Validators | None:
    """The validators for which a 304 can be trusted.

    A date only asks whether there is anything newer. If the page is a temporary notice and the
    older original returns, the answer stays no. So after a change of title, the date is sent in at
    most every second run.
    """
    # Scripts fill an unchanged shell with new data. A 304 that lacks X-Robots-Tag does not say
    # whether the header was removed or omitted, nor whether the page has a robots meta tag.
    if last_good.rendered or last_good.noindex or not last_good.final_url:
        return None
    is_distrusted = has_changed and (last_good.change == "changed" or last_good.status == 304)
    etag, date = last_good.etag, None if is_distrusted else last_good.last_modified
    return Validators(last_good.final_url, etag, date) if etag or date else None


def _merge_not_modified(last_good: Record, response: Record) -> Record:
    is_same_file = response.last_modified in (None, last_good.last_modified)
    return replace(
        last_good,
        status=response.status,
        fetched_at=response.fetched_at,
        elapsed_ms=response.elapsed_ms,
        redirects=response.redirects,
        noindex=bool(response.noindex),
        etag=response.etag or last_good.etag,
        last_modified=last_good.last_modified if is_same_file else None,
    )


def _make_removed_record(target: Record) -> Record:
    return Record(
        error="soft_404",
        cause="removed",
        detail="it redirects to a home, section or error page of its site",
        final_url=target.final_url,
        redirects=target.redirects,
        status=target.status,
        content_type=target.content_type,
        rendered=target.rendered,
        fetched_at=target.fetched_at,
        elapsed_ms=target.elapsed_ms,
    )
