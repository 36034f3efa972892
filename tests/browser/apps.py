"""Small single-page apps, and the marks of tests that need the browser."""

import json
from contextlib import suppress

import psutil
import pytest

from crawler.browser import find_browser
from crawler.core.errors import UsageError
from crawler.core.options import Options
from tests.loopback import PROSE, get_headline, make_response

try:
    BROWSER = find_browser(Options())
except UsageError:
    BROWSER = None
needs_browser = pytest.mark.skipif(BROWSER is None, reason="needs Playwright and Chromium")

SHOW = f"""
function show(headline) {{
  document.title = headline + " | Harbour Gazette";
  document.querySelector("#app").innerHTML = `<h1>${{headline}}</h1>{PROSE}`;
}}
function load(...request) {{
  return fetch(...request).then((reply) => reply.json()).then((data) => show(data.headline));
}}
"""


def make_script(source, **headers):
    return make_response(source, content_type="text/javascript", **headers)


def make_shell(source, **headers):
    """A page that is empty until `source` runs, which may call `show` and `load`."""
    return make_response(
        '<!doctype html><title>Harbour Gazette</title><div id="app"></div>'
        f'<script src="/app.js"></script><script>{source}</script>',
        **headers,
    )


def serve_json(request, **headers):
    headline = get_headline(request.path.removeprefix("/api"))
    return make_response(
        json.dumps({"headline": headline}), content_type="application/json", **headers
    )


def serve_app(http_server, routes, **settings):
    """A site with the script that shells share. Its other paths give a headline as JSON."""
    return http_server.site(
        {"/app.js": make_script(SHOW), **routes}, default=serve_json, **settings
    )


def find_browser_processes(pid=None):
    found = []
    for child in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.Error):
            command = " ".join(child.cmdline())
            if "run-driver" in command or "chrom" in command:
                found.append(child)
    return found
