"""A password in a listed URL reaches no output and no other host."""

import csv
import io
import json
from base64 import b64decode
from urllib.parse import urlsplit

import pytest

from tests.core.mistyped_urls import HOSTS, SECRET_PATTERN, generate_mistyped_urls
from tests.loopback import make_response, serve_article

URLS = list(generate_mistyped_urls(600))


def format_csv(urls):
    text = io.StringIO()
    csv.writer(text).writerows([("url", "row"), *((url, 1) for url in urls)])
    return text.getvalue()


LISTS = {
    "urls.txt": "\n".join(["http://wiki.test/", *URLS]),
    "urls.csv": format_csv(URLS),
    "urls.jsonl": "\n".join(json.dumps({"url": url}) for url in URLS),
    "http://wiki.test/sitemap.xml": "<urlset>{}</urlset>".format(
        "".join(f"<url><loc><![CDATA[{url}]]></loc></url>" for url in URLS)
    ),
}


def refuse_tunnels(request):
    return make_response(status=403) if request.method == "CONNECT" else serve_article(request)


@pytest.mark.parametrize("list_name", LISTS)
def test_mistyped_passwords_do_not_leak(http_server, cli_runner, list_name):
    sitemap = make_response(LISTS[list_name], content_type="application/xml")
    proxy = http_server.site({"/sitemap.xml": sitemap}, refuse_tunnels)
    if "://" not in list_name:
        cli_runner.write(list_name, LISTS[list_name])
    results = "output/results.jsonl"
    options = ["--proxy", proxy.origin, "--delay", 0, "--retries", 0, "--max-failure-rate", 1]
    commands = [
        [list_name, "-o", results, *options],
        ["report", results],
        ["export", results, "--format", "bulk"],
        ["export", results, "--format", "csv"],
    ]
    processes = [cli_runner.run(*command) for command in commands]
    outputs = [process.stdout + process.stderr for process in processes]
    files = [path for path in cli_runner.directory.rglob("*") if path.is_file()]
    outputs += [path.read_text("latin-1") for path in files if path.name != list_name]
    lines = [line for output in outputs for line in output.splitlines()]
    assert [line[:300] for line in lines if SECRET_PATTERN.search(line)] == []

    assert not [request.target for request in proxy.log if SECRET_PATTERN.search(request.target)]
    recipients = {
        urlsplit(request.target).hostname
        for request in proxy.log
        if SECRET_PATTERN.search(str(b64decode(request.headers.get("authorization", "")[6:])))
    }
    assert recipients <= set(HOSTS)
    assert recipients or "://" in list_name  # A sitemap's entries carry no credentials.
