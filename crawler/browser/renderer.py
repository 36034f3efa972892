"""App shells wait here for a browser tab."""

import asyncio
from contextlib import suppress
from typing import Self

from msgspec.structs import replace

from crawler.browser.chromium import Chromium
from crawler.browser.page_session import PageSession, Services
from crawler.browser.resources import ScriptCache
from crawler.browser.tab import BrowserCrashError
from crawler.browser.tab_slots import TabSlots
from crawler.core.messages import ExtractionRequest
from crawler.core.options import Options
from crawler.core.rules import Rules
from crawler.core.urls import get_origin
from crawler.scheduler.requests import CrawlRequest
from crawler.titles.result import ExtractionResult

MAX_TABS = 8
MAX_TABS_PER_ORIGIN = 4
MAX_SHELLS = 2000
MAX_SHELL_BYTES = 64 * 2**20
_ISOLATED_ATTEMPTS = 2


class Renderer:
    """Enter it to have the browser closed. Callers should stop fetching while `is_full`."""

    capacity = MAX_SHELLS

    def __init__(
        self, options: Options, rules: Rules, browser_path: str, services: Services
    ) -> None:
        self._timeout, self._rules, self._services = options.timeout, rules, services
        self._chromium = Chromium(browser_path, options.user_agent, MAX_TABS)
        self._scripts = ScriptCache()
        self._slots = TabSlots(MAX_TABS, MAX_TABS_PER_ORIGIN)
        self._isolation_lock = asyncio.Lock()
        self._shell_count = self._shell_bytes = 0

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._chromium.close()

    @property
    def is_full(self) -> bool:
        return self._shell_count >= MAX_SHELLS or self._shell_bytes >= MAX_SHELL_BYTES

    def needs_rendering(self, page: ExtractionRequest, result: ExtractionResult) -> bool:
        """Static hosts serve an app's routes with status 404, so that status is rendered too."""
        is_forced = self._rules.get_url_rule(page.url).render
        is_page = result.encoding is not None and not result.redirect
        has_status = page.response.status < 300 or page.response.status == 404
        return is_page and has_status and (result.is_app_shell if is_forced is None else is_forced)

    async def render(
        self, request: CrawlRequest, page: ExtractionRequest, shell: ExtractionResult
    ) -> ExtractionResult:
        """`shell` is the result for `page` as served. Its router may change `request.url`."""
        response, origin = page.response, get_origin(request.url)
        response.etag = response.last_modified = None  # They cover the shell, not its content.
        self._shell_count += 1
        self._shell_bytes += len(response.body)
        try:
            async with self._slots.acquire_slot(origin):
                return replace(await self._render_with_retries(request, page, shell), rendered=True)
        finally:
            self._shell_count -= 1
            self._shell_bytes -= len(response.body)

    async def _render_with_retries(
        self, request: CrawlRequest, page: ExtractionRequest, shell: ExtractionResult
    ) -> ExtractionResult:
        async def render_once() -> ExtractionResult:
            session = PageSession(request, page, shell, self._services, self._scripts)
            async with self._chromium.acquire_tab(session.origin) as tab:
                return await session.run(tab, self._timeout)

        with suppress(BrowserCrashError):
            return await render_once()
        # A crash ends every tab, so the affected pages are retried one at a time.
        async with self._isolation_lock:
            for _ in range(_ISOLATED_ATTEMPTS):
                with suppress(BrowserCrashError):
                    return await render_once()
        detail = f"this page crashed the browser {1 + _ISOLATED_ATTEMPTS} times"
        return ExtractionResult(error="parser_crash", detail=detail)
