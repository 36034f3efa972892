"""Chromium for --render. It has no network: the engine serves every request of a page."""

import shutil
from importlib.util import find_spec

from crawler.core.errors import UsageError
from crawler.core.options import Options

_NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")


def find_browser(options: Options) -> str:
    """The path of the browser, which is not started. Raises if --render cannot work here."""
    if find_spec("playwright") is None:
        raise UsageError('--render needs Playwright: in the clone, run pip install ".[render]"')
    for name in [options.browser] if options.browser else _NAMES:
        if path := shutil.which(name):
            return path
    if options.browser:
        raise UsageError(f"--browser: {options.browser} is not a program that can be run")
    raise UsageError("--render found no Chromium on PATH: install it, or name it with --browser")
