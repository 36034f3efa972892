"""The one redirect policy: for HTTP and client-side redirects, and for every kind of request."""

import logging

from crawler.core.addresses import may_reach
from crawler.core.messages import FetchError, Response
from crawler.core.options import Options
from crawler.core.urls import InvalidUrl, Url, can_forward_credentials, resolve_url
from crawler.scheduler.requests import ScheduledRequest, add_hash_route

MAX_REDIRECTS = 10
MAX_COOKIES = 50

logger = logging.getLogger(__name__)


class RedirectPolicy:
    def __init__(self, options: Options) -> None:
        self._allow_private = options.allow_private

    def resolve_target(self, base: str, source_host: str | None, location: str) -> Url | FetchError:
        """Applies the address rules. `source_host` named `location`; None if the user did."""
        try:
            target = resolve_url(base, location)
        except InvalidUrl as error:
            return FetchError("invalid_url", f"bad redirect: {error}")
        if self._allow_private or may_reach(source_host or "localhost", target.host):
            return target
        return FetchError("private_address", f"redirect to {target.host}, a private address")

    def follow_redirect(
        self, request: ScheduledRequest, response: Response, location: str
    ) -> FetchError | None:
        """Points `request` at `location`, or returns why it may not go there."""
        request.status = response.status
        if len(request.redirects) >= MAX_REDIRECTS:
            return FetchError("too_many_redirects", f"over {MAX_REDIRECTS} redirects")
        target = self.resolve_target(request.url, request.host, location)
        if isinstance(target, FetchError):
            return target
        fields = {"event": "redirect", "url": request.url, "location": target.href}
        logger.debug("redirect %(url)s to %(location)s", fields)
        if not can_forward_credentials(request.url, target.href):
            request.credentials = None
        was_secure = request.is_downgraded or request.url.startswith("https:")
        request.is_downgraded = was_secure and target.href.startswith("http:")
        received_cookies = ((request.url, cookie) for cookie in response.cookies)
        request.cookies = (*request.cookies, *received_cookies)[-MAX_COOKIES:]
        request.url, request.host, request.is_schemeless = target.href, target.host, False
        request.fragment = target.fragment or request.fragment
        request.redirects += (add_hash_route(target.href, request.fragment),)
        return None
