"""One app shell in one tab: its scripts run until the DOM is stable, and the DOM is extracted."""

import asyncio
from codecs import BOM_UTF8
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import NamedTuple

from msgspec.structs import replace

from crawler.browser.resources import (
    MAX_RESOURCE_BYTES,
    PageResources,
    Resource,
    ResourceRequest,
    ScriptCache,
)
from crawler.browser.stability import TITLED, DomStabilityDetector, get_timeouts, has_own_title
from crawler.browser.tab import Tab
from crawler.content.compression import decompress_body
from crawler.content.media_types import MAX_PAGE_BYTES
from crawler.core.addresses import get_registered_domain
from crawler.core.messages import ExtractionRequest, FetchError, Response
from crawler.core.options import MAX_WAIT
from crawler.core.urls import MAX_URL_LENGTH, can_forward_credentials, get_origin, resolve_url
from crawler.scheduler.requests import CrawlRequest
from crawler.titles.result import ExtractionResult

MIN_POLL_INTERVAL, MAX_POLL_INTERVAL = 0.04, 0.5


class Services(NamedTuple):
    """What the engine provides."""

    fetch: Callable[..., Awaitable[Response | FetchError]]  # Downloader.fetch
    extract: Callable[[ExtractionRequest], Awaitable[ExtractionResult]]
    is_delayed: Callable[[str], bool]  # Whether requests to an origin wait for its interval.


class PageSession:
    def __init__(
        self,
        request: CrawlRequest,
        page: ExtractionRequest,
        shell: ExtractionResult,
        services: Services,
        scripts: ScriptCache,
    ) -> None:
        self._request, self._page, self._shell = request, page, shell
        self._fetch, self._extract, self._is_delayed = services
        self.origin = get_origin(request.url)
        self._resources = PageResources(self.origin, request.host, self._fetch_resource, scripts)
        self._latest = shell
        self._url = request.routed_url  # The page's router may change it.

    async def run(self, tab: Tab, timeout: float) -> ExtractionResult:
        await tab.load_page(self._url, self._build_document(), self._resources.get_resource)
        try:
            async with asyncio.timeout(timeout) as timer:
                await self._wait_until_stable(tab, timer)
            has_timed_out = False
        except TimeoutError:
            await tab.close()  # A script may be in an endless loop.
            has_timed_out = True
        result, has_title = self._latest, has_own_title(self._latest, self._shell)
        if tab.navigation_url and not has_title:
            return replace(result, redirect=tab.navigation_url)
        request, loaded_url = self._request, self._request.routed_url
        final_url = resolve_url(request.url, self._url)
        request.url, request.fragment = final_url.href, final_url.fragment or "#"
        if request.routed_url != loaded_url:  # The router's navigation counts as a redirect.
            request.redirects += (request.routed_url,)
        if has_title or (result.title and not self._shell.is_app_shell):
            return result
        if self._page.response.status == 404:
            return ExtractionResult(error="no_title")
        if has_timed_out:
            return ExtractionResult(
                error="timeout", detail=f"scripts gave no title in {timeout:g} s"
            )
        return self._attribute_failure(result)

    def _build_document(self) -> Resource:
        request, response, encoding = self._request, self._page.response, self._shell.encoding
        content_type = response.content_type or ""
        if encoding in ("utf-8", "gb18030") or "html" not in content_type.lower():
            content_type = f"text/html; charset={encoding}"  # Declared charsets are often wrong.
        earlier = [
            value for url, value in request.cookies if can_forward_credentials(url, self._url)
        ]
        headers = [("Set-Cookie", value) for value in (*earlier, *response.cookies)]
        body = decompress_body(response.body, response.content_encoding, MAX_PAGE_BYTES).data
        return Resource(200, [("Content-Type", content_type), *headers], body)

    async def _wait_until_stable(self, tab: Tab, timer: asyncio.Timeout) -> None:
        """Until the page has a title, the time that its requests are delayed does not count."""
        detector, delayed_seconds = DomStabilityDetector(), 0.0
        started_at = polled_at = monotonic()
        while self._latest.error != "parser_crash":
            await _wait_for_next_poll(tab, monotonic() - started_at)
            state, now = await tab.poll_dom(), monotonic()
            is_waiting = delayed_seconds < MAX_WAIT and not has_own_title(self._latest, self._shell)
            if is_waiting and any(map(self._is_delayed, self._resources.origins)):
                delayed_seconds += now - polled_at
                timer.reschedule((timer.when() or 0) + now - polled_at)
            polled_at = now
            if state.html is not None:
                if state.url.startswith(self.origin + "/") and len(state.url) < MAX_URL_LENGTH:
                    self._url = state.url
                self._latest = await self._extract_dom(state.html)
            timeouts = TITLED if tab.navigation_url else get_timeouts(self._latest, self._shell)
            if detector.is_stable(state, timeouts, now - delayed_seconds):
                return

    async def _extract_dom(self, html: str) -> ExtractionResult:
        body = BOM_UTF8 + html.encode(errors="replace")  # The BOM overrides the declared charset.
        served = self._page.response
        response = Response(200, body, "text/html", robots_tags=served.robots_tags)
        page = replace(self._page, response=response, url=self._url, is_rendered=True)
        return await self._extract(page)

    async def _fetch_resource(
        self, resource: ResourceRequest, source_host: str
    ) -> Response | FetchError:
        is_same_origin = can_forward_credentials(self._request.url, resource.url.href)
        return await self._fetch(
            resource.url.href,
            source_host,
            max_bytes=MAX_RESOURCE_BYTES,
            follows_redirects=False,  # The browser does, to apply its cookie and CORS rules.
            credentials=self._request.credentials if is_same_origin else None,
            is_downgraded=self._request.is_downgraded,
            method=resource.method,
            headers=resource.headers,
            body=resource.body,
        )

    def _attribute_failure(self, result: ExtractionResult) -> ExtractionResult:
        """A page without its own title may lack it only because one of its requests failed."""
        site, errors = get_registered_domain(self._request.host), self._resources.errors
        for url, error in reversed(errors):
            detail = f"the page needs {url.href.partition('?')[0][:200]}: {error.detail}"
            if error.is_transient and get_registered_domain(url.host) == site:
                return ExtractionResult(error=error.error, detail=detail, cause=error.cause)
            if result.error == "no_title":
                result = replace(result, detail=detail)
        return result


async def _wait_for_next_poll(tab: Tab, elapsed_seconds: float) -> None:
    """A poll takes CPU time from the page, so a page that is loading or slow is polled less."""
    deadline = monotonic() + MAX_POLL_INTERVAL
    await asyncio.sleep(min(MIN_POLL_INTERVAL + elapsed_seconds / 20, MAX_POLL_INTERVAL))
    while tab.is_loading and monotonic() < deadline:
        await asyncio.sleep(MIN_POLL_INTERVAL)
