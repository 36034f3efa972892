"""One tab, which shows one page after another and passes their requests to a handler.

It speaks the DevTools protocol (https://chromedevtools.github.io/devtools-protocol/), because
Playwright's own routing does not see a request again after a redirect, and turns the cache off.
"""

import asyncio
from base64 import b64decode, b64encode
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from importlib.resources import files
from typing import Any, Self

import msgspec
from playwright.async_api import BrowserContext, CDPSession, Page

from crawler.browser.resources import Resource, ResourceRequest
from crawler.browser.stability import DomState
from crawler.content.media_types import MAX_PAGE_BYTES
from crawler.core.urls import InvalidUrl, resolve_url

START_TIMEOUT = 60
UNLOAD_TIMEOUT = 5  # For the previous page to unload.

_PAGE_MONITOR = files(__package__).joinpath("page_monitor.js").read_text("utf-8")

ResourceHandler = Callable[[ResourceRequest], Awaitable[Resource | None]]


class BrowserCrashError(Exception):
    """The tab or the whole browser has crashed, or hangs."""


@asynccontextmanager
async def detect_crash(timeout: float | None = None) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(timeout):
            yield
    except Exception as error:  # Playwright raises a bare Exception when its driver dies.
        raise BrowserCrashError from error


class Tab:
    def __init__(self, page: Page, session: CDPSession, frame: str) -> None:
        self._page, self._session, self._frame = page, session, frame
        self._document: Resource | None = None  # Until the browser requests it.
        self._handler: ResourceHandler | None = None
        self._handler_tasks: set[asyncio.Task[None]] = set()
        self._loading: set[str] = set()  # Requests that the page itself has not seen end.
        self.page_count = 0
        self.navigation_url: str | None = None  # The target of a script's navigation.
        session.on("Fetch.requestPaused", self._on_request)
        session.on("Network.requestWillBeSent", self._on_start)
        session.on("Network.loadingFinished", self._on_end)
        session.on("Network.loadingFailed", self._on_end)
        page.on("crash", lambda _: self.close())  # Closing aborts pending calls.

    @classmethod
    async def open(cls, context: BrowserContext) -> Self:
        await context.add_init_script(_PAGE_MONITOR)
        page = await context.new_page()
        session = await context.new_cdp_session(page)
        tree = await session.send("Page.getFrameTree")
        tab = cls(page, session, tree["frameTree"]["frame"]["id"])
        await session.send("Network.enable", {"maxTotalBufferSize": 0, "maxResourceBufferSize": 0})
        await session.send("Fetch.enable")
        return tab

    async def load_page(self, url: str, document: Resource, get_resource: ResourceHandler) -> None:
        """Start the page `document` at `url`. `get_resource` serves the requests that it makes."""
        self._document, self._handler, self.navigation_url = document, get_resource, None
        async with detect_crash(UNLOAD_TIMEOUT if self.page_count else START_TIMEOUT):
            await self._page.goto(url, wait_until="commit", timeout=0)
        self.page_count += 1

    @property
    def is_loading(self) -> bool:
        return bool(self._loading or self._handler_tasks)

    async def poll_dom(self) -> DomState:
        async with detect_crash():
            state = msgspec.convert(
                await self._evaluate(f"pollDom({MAX_PAGE_BYTES + 1})"), DomState
            )
        state.is_loading |= self.is_loading
        return state

    async def unload_page(self) -> bool:
        """Stop the page, and return whether the tab can be reused."""
        self._cancel_handlers()
        with suppress(BrowserCrashError):
            async with detect_crash(UNLOAD_TIMEOUT):
                return await self._evaluate("unloadPage()") is True
        return False

    async def close(self) -> None:
        self._cancel_handlers()
        with suppress(BrowserCrashError):
            async with detect_crash(UNLOAD_TIMEOUT):
                await self._page.context.close()

    async def _evaluate(self, method_call: str) -> object:
        expression = {"expression": f"__titleCrawler.{method_call}", "returnByValue": True}
        return (await self._session.send("Runtime.evaluate", expression))["result"].get("value")

    def _cancel_handlers(self) -> None:
        self._handler = None
        for task in self._handler_tasks:
            task.cancel()

    def _on_start(self, event: dict[str, Any]) -> None:
        if event.get("type") in ("Script", "XHR", "Fetch"):
            self._loading.add(event["requestId"])

    def _on_end(self, event: dict[str, Any]) -> None:
        self._loading.discard(event["requestId"])

    def _on_request(self, event: dict[str, Any]) -> None:
        task = asyncio.create_task(self._respond(event))
        self._handler_tasks.add(task)
        task.add_done_callback(self._handler_tasks.discard)

    async def _respond(self, event: dict[str, Any]) -> None:
        paused = {"requestId": event["requestId"]}
        resource = await self._get_resource(event)
        with suppress(BrowserCrashError):
            async with detect_crash():
                if resource is None:  # "Aborted" leaves the page in place, with no error page.
                    await self._session.send(
                        "Fetch.failRequest", paused | {"errorReason": "Aborted"}
                    )
                else:
                    await self._session.send(
                        "Fetch.fulfillRequest", paused | _encode_response(resource)
                    )

    async def _get_resource(self, event: dict[str, Any]) -> Resource | None:
        request = event["request"]
        if event["resourceType"] == "Document":
            return self._navigate(request) if event["frameId"] == self._frame else None
        if self._handler is None or self._document:  # A request of the previous page.
            return None
        try:
            url = resolve_url(request["url"], request["url"])
        except InvalidUrl:
            return None
        parts = [b64decode(part.get("bytes", "")) for part in request.get("postDataEntries", ())]
        return await self._handler(
            ResourceRequest(
                id=event["requestId"],
                redirected_from=event.get("redirectedRequestId"),
                resource_type=event["resourceType"],
                method=request["method"],
                url=url,
                headers={name.title(): value for name, value in request["headers"].items()},
                body=b"".join(parts) or None,
            )
        )

    def _navigate(self, request: dict[str, Any]) -> Resource | None:
        """The tab gets the one document that it was given; any other is the engine's to fetch."""
        document, self._document = self._document, None
        if document:
            self._loading.clear()
        elif request["method"] == "GET":
            self.navigation_url = request["url"] + request.get("urlFragment", "")
        return document


def _encode_response(resource: Resource) -> dict[str, object]:
    return {
        "responseCode": resource.status,
        "responsePhrase": "OK",  # Without one, Chromium refuses a status that it does not know.
        "responseHeaders": [{"name": name, "value": value} for name, value in resource.headers],
        "body": b64encode(resource.body).decode(),
    }
