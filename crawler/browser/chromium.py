"""The browser's process: started for the first tab, and again if it dies.

Playwright's driver and Chromium each exit when the pipe from their parent closes, so neither
outlives a run that is killed.
"""

import asyncio
import os
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from playwright.async_api import Browser, async_playwright

from crawler.browser.tab import START_TIMEOUT, BrowserCrashError, Tab, detect_crash
from crawler.core.errors import CrawlerError

STOP_TIMEOUT = 10
HEAP_MEGABYTES = 512
MAX_PAGES_PER_TAB = 100  # A tab's memory grows with each page.

# Whatever a tab does not intercept (WebSocket, prefetch, the browser's own services) meets a
# proxy that cannot be reached, and no name or address resolves. WebRTC is held to that proxy.
_NO_NETWORK = (
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--proxy-server=http://no-network.invalid",
    "--proxy-bypass-list=<-loopback>",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",  # Its name in the headless shell.
    "--disable-quic",
)
_DISABLED_FEATURES = (  # This list replaces Playwright's own.
    # These send packets, or change what is requested.
    "MediaRouter",
    "WebRtcHideLocalIpsWithMdns",
    "HttpsUpgrades",
    "HttpsFirstBalancedModeAutoEnable",
    # These only cost time: the window's address bar takes several times as long as a page.
    "WebUIOmniboxPopup",
    "WebUIOmniboxAimPopup",
    "WebUIOmniboxFullPopup",
    "InitialWebUI",
    "PreloadTopChromeWebUI",
    "SpareRendererForSitePerProcess",
    "RenderDocument",
    "OptimizationHints",
    "PaintHolding",
)
_FLAGS = (
    *_NO_NETWORK,
    f"--disable-features={','.join(_DISABLED_FEATURES)}",
    f"--js-flags=--max-old-space-size={HEAP_MEGABYTES}",
    "--blink-settings=imagesEnabled=false",
    "--disable-gpu",
    "--disable-software-rasterizer",
)
_UNSAFE_DEFAULTS = (
    "--disable-popup-blocking",
    "--disable-ipc-flooding-protection",
    "--enable-unsafe-swiftshader",
)


class Chromium:
    def __init__(self, path: str, user_agent: str, max_tabs: int) -> None:
        self._path, self._user_agent, self._max_tabs = path, user_agent, max_tabs
        self._idle_tabs: dict[Tab, str] = {}  # Each with its origin, the longest unused first.
        self._active_count = 0
        self._browser: Browser | None = None
        self._exit_stack = AsyncExitStack()
        self._start_lock = asyncio.Lock()

    @asynccontextmanager
    async def acquire_tab(self, origin: str) -> AsyncIterator[Tab]:
        """A tab that has shown no other origin. One that is used again starts pages faster."""
        self._active_count += 1
        try:
            tab = next(
                (tab for tab, tab_origin in self._idle_tabs.items() if tab_origin == origin), None
            )
            if tab:
                del self._idle_tabs[tab]
            else:
                if self._active_count + len(self._idle_tabs) > self._max_tabs:
                    del self._idle_tabs[oldest := next(iter(self._idle_tabs))]
                    await oldest.close()
                tab = await self._open_tab()
            try:
                yield tab
            except BrowserCrashError:
                await tab.close()
                raise
            if tab.page_count < MAX_PAGES_PER_TAB and await tab.unload_page():
                self._idle_tabs[tab] = origin
            else:
                await tab.close()
        finally:
            self._active_count -= 1

    async def _open_tab(self) -> Tab:
        """It has cookies, storage, a cache and a process of its own."""
        async with self._start_lock:
            if self._browser is None or not self._browser.is_connected():
                await self.close()
                self._browser = await self._start()
            browser = self._browser
        try:
            async with detect_crash(START_TIMEOUT):
                context = await browser.new_context(
                    user_agent=self._user_agent,
                    service_workers="block",
                    accept_downloads=False,
                    no_viewport=True,
                )
                return await Tab.open(context)
        except BrowserCrashError:
            if self._browser is browser:  # It may hang, and still count as connected.
                self._browser = None
            raise

    async def close(self) -> None:
        self._idle_tabs.clear()
        with suppress(BrowserCrashError):
            async with detect_crash(STOP_TIMEOUT):
                await self._exit_stack.aclose()

    async def _start(self) -> Browser:
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0
        try:
            driver = await self._exit_stack.enter_async_context(async_playwright())
            return await driver.chromium.launch(
                executable_path=self._path,
                args=_FLAGS,
                ignore_default_args=_UNSAFE_DEFAULTS,
                chromium_sandbox=not is_root,  # Chromium refuses to run as root with it.
                handle_sigint=False,  # The run decides when to stop.
                timeout=START_TIMEOUT * 1000,
            )
        except Exception as error:
            if re.search("No usable sandbox|sandboxing failed", str(error)):
                cause = "its sandbox needs user namespaces, or the package chromium-sandbox"
            else:
                cause = str(error).partition("\n")[0].removeprefix("BrowserType.launch: ")
            raise CrawlerError(f"the browser {self._path} does not start: {cause}") from None
