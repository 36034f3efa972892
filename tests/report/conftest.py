"""Headless Chromium, driven through https://www.w3.org/TR/webdriver2/."""

import json
import os
import re
import shutil
import subprocess
import urllib.request

import pytest

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def send_command(url, method="POST", /, **body):
    request = urllib.request.Request(url, json.dumps(body).encode(), method=method)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return json.load(response)["value"]


class Browser:
    def __init__(self, session_url):
        self._session_url = session_url

    def open(self, path):
        send_command(f"{self._session_url}/url", url=path.as_uri())

    def evaluate(self, expression):
        return send_command(
            f"{self._session_url}/execute/sync", script=f"return {expression}", args=[]
        )

    def query_all(self, selector, attribute="textContent"):
        return self.evaluate(
            f"[...document.querySelectorAll({json.dumps(selector)})].map(e => e.{attribute})"
        )

    def type(self, selector, keys):
        (element,) = send_command(
            f"{self._session_url}/element", using="css selector", value=selector
        ).values()
        send_command(f"{self._session_url}/element/{element}/value", text=keys)

    def get_console_messages(self):
        return [
            entry["message"]
            for entry in send_command(f"{self._session_url}/se/log", type="browser")
        ]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    chromium, chromedriver = shutil.which("chromium"), shutil.which("chromedriver")
    if not chromium or not chromedriver:
        pytest.skip("needs chromium and chromedriver on PATH")
    flags = [*FLAGS, f"--user-data-dir={tmp_path_factory.mktemp('profile')}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")  # Chromium will not start as root with its sandbox.
    capabilities = {"goog:chromeOptions": {"binary": chromium, "args": flags}}
    with subprocess.Popen([chromedriver, "--port=0"], stdout=subprocess.PIPE, text=True) as driver:
        try:
            started = (re.search(r"successfully on port (\d+)", line) for line in driver.stdout)
            root = f"http://127.0.0.1:{next(filter(None, started))[1]}/session"
            session = send_command(root, capabilities={"alwaysMatch": capabilities})
            session_url = f"{root}/{session['sessionId']}"
            yield Browser(session_url)
            send_command(session_url, "DELETE")
        finally:
            driver.terminate()
