"""Whether a request may be sent, and the HTTP request for its next hop."""

import zlib

from cachetools import LRUCache

from crawler.content.robots import MAX_ROBOTS_BYTES, RobotsRules, get_product_token, parse_robots
from crawler.core.addresses import is_link_local
from crawler.core.messages import FetchError, Request
from crawler.core.options import MAX_WAIT, Options
from crawler.core.rules import Rules
from crawler.core.urls import format_basic_auth
from crawler.scheduler.origin import Origin
from crawler.scheduler.queues import OriginQueue
from crawler.scheduler.requests import AuxiliaryRequest, ScheduledRequest

ROBOTS_TTL = 24 * 3600
HTTPS_ATTEMPT_TIMEOUT = 10.0  # Firewalls and plain HTTP servers may leave a handshake unanswered.

# Any other header of a rule may hold a secret, and is not sent after a downgrade to http.
_PUBLIC_HEADERS = ("Accept", "Accept-Language", "Accept-Encoding", "User-Agent", "Referer")


class RequestPolicy:
    def __init__(self, options: Options, rules: Rules) -> None:
        self._options, self._rules = options, rules
        self._product_token = get_product_token(options.user_agent)
        self._parsed_robots: LRUCache[bytes, tuple[RobotsRules, int]] = LRUCache(
            4 * MAX_ROBOTS_BYTES, getsizeof=lambda entry: entry[1]
        )

    def check_request(
        self, request: ScheduledRequest, queue: OriginQueue, now: float
    ) -> FetchError | None:
        """The reason not to send `request`, if any."""
        origin = queue.origin
        if is_link_local(origin.host) and not self._options.allow_private:
            return FetchError("private_address", f"{origin.host} is a link-local address")
        if request.is_schemeless and origin.lacks_https:
            return FetchError("connect", "the host does not serve https")
        has_rules = origin.robots and request.obeys_robots and now < origin.robots_expires_at
        if has_rules and not self._get_robots_rules(origin).allows(request.url):
            return FetchError("robots", "robots.txt disallows this URL")
        return queue.get_refusal(now)

    def needs_robots(self, request: ScheduledRequest, origin: Origin, now: float) -> bool:
        is_expired = now >= origin.robots_expires_at
        return is_expired and request.obeys_robots and not self._options.ignore_robots

    def set_robots(self, origin: Origin, text: bytes, now: float) -> None:
        origin.robots, origin.robots_expires_at = text and zlib.compress(text, 1), now + ROBOTS_TTL
        origin.crawl_delay = self._get_robots_rules(origin).crawl_delay if text else 0.0
        if 0 < origin.crawl_delay <= MAX_WAIT:  # With a longer one, one page is still fetched.
            origin.breaker.pause_until(now + origin.crawl_delay)

    def build_request(self, request: ScheduledRequest, origin: Origin) -> Request:
        timeout = max(self._options.timeout - request.elapsed_seconds, 0.001)
        if request.is_schemeless and not origin.breaker.has_responded:
            timeout = min(timeout, HTTPS_ATTEMPT_TIMEOUT)
        headers = dict(self._rules.get_url_rule(request.url).headers)
        if request.is_downgraded:
            headers = {name: headers[name] for name in _PUBLIC_HEADERS if name in headers}
        if request.credentials:
            headers["Authorization"] = format_basic_auth(request.credentials)
        if request.is_uncompressed:
            headers["Accept-Encoding"] = "identity"
        if validators := request.applicable_validators:
            if validators.etag:
                headers["If-None-Match"] = validators.etag
            if validators.last_modified:
                headers["If-Modified-Since"] = validators.last_modified
        message = Request(request.url, request.host, timeout, headers, request.cookies)
        if isinstance(request, AuxiliaryRequest):
            message.headers = request.headers | headers
            message.method, message.body = request.method, request.body
            message.max_bytes = request.max_bytes
        return message

    def _get_robots_rules(self, origin: Origin) -> RobotsRules:
        if (entry := self._parsed_robots.get(origin.robots)) is None:
            text = zlib.decompress(origin.robots)
            entry = parse_robots(text, self._product_token), len(text) + 200
            self._parsed_robots[origin.robots] = entry
        return entry[0]
