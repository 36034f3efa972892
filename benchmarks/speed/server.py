"""nginx serving a set of pages from many loopback addresses, and the URLs that reach them."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import psutil
import trustme

from .pages import generate_distinct_pages
from .processes import BenchmarkError, start_process

LOCALHOST = "127.0.0.1"
HOST_COUNT = 200
ROBOTS_DELAY_SECONDS = 0.2
# Thousands of names would slow each handshake, and thousands of certificates nginx's start.
NAMES_PER_CERTIFICATE = 10

_CONFIG = """
{preamble}
daemon off;
pid nginx.pid;
worker_processes {workers};
events {{ worker_connections 16384; }}
http {{
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    scgi_temp_path temp; uwsgi_temp_path temp;
    access_log off;
    log_not_found off;
    sendfile on;
    tcp_nopush on;
    keepalive_requests 1000000;
    open_file_cache max=2000;
    ssl_protocols TLSv1.2 TLSv1.3;
    root pages;
    gzip_static always;
    types {{ }}
    default_type "{content_type}";
    {servers}
}}
"""
_ROBOTS = r'default_type text/plain; return 200 "User-agent: *\nDisallow: /private/\n";'
_PAGE = r"rewrite ^/(\d+)/ /$1.html break;"
_IMMEDIATE_LOCATIONS = f"location = /robots.txt {{ {_ROBOTS} }} location / {{ {_PAGE} }}"
_DELAYED_LOCATIONS = f"""
    location = /robots.txt {{ echo_sleep {ROBOTS_DELAY_SECONDS}; echo_exec @robots; }}
    location / {{ echo_sleep $arg_wait; echo_exec @page; }}
    location @robots {{ {_ROBOTS} }}
    location @page {{ {_PAGE} }}
"""
_HANGING_LOCATION = "location / { echo_sleep 3600; }"


def get_address(host: int) -> str:
    """Linux routes all of 127.0.0.0/8 to loopback; 127.0.x.x is left to other programs."""
    return f"127.{1 + host // 62500}.{host // 250 % 250}.{1 + host % 250}"


def get_response_delay(index: int) -> float:
    """Seconds: uniformly distributed from 0.1 to 0.3, and the same for every crawler."""
    return (100 + index * 127 % 201) / 1000


def find_free_port(host: str) -> int:
    with socket.create_server((host, 0)) as sock:
        return sock.getsockname()[1]


def wait_for_port(host: str, port: int, timeout: float = 60) -> None:
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        with socket.socket() as sock:
            if sock.connect_ex((host, port)) == 0:
                return
        time.sleep(0.1)
    raise BenchmarkError(f"no server listened on {host}:{port} within {timeout} seconds")


def find_nginx() -> str:
    if nginx := shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin"):
        return nginx
    raise BenchmarkError("nginx was not found: on Debian or Ubuntu, install nginx-light")


def get_nginx_build_info() -> str:
    return subprocess.run([find_nginx(), "-V"], capture_output=True, text=True, check=True).stderr


@dataclass
class Site:
    pages: Sequence[bytes]
    host_count: int = HOST_COUNT
    content_type: str = "text/html"
    https: bool = False
    slow: bool = False
    hanging_hosts: Collection[int] = ()
    directories: Sequence[Path] = ()  # If given, each host serves one of these instead of `pages`.
    port: int = 0

    def build_url(self, index: int, host: int) -> str:
        scheme = "https" if self.https else "http"
        query = f"?wait={get_response_delay(index)}" if self.slow else ""
        return (
            f"{scheme}://{get_address(host)}:{self.port}/{index % len(self.pages)}/{index}{query}"
        )

    def generate_urls(self, count: int) -> Iterator[str]:
        """Distinct URLs, round-robin over the hosts, so that a crawler needs no scheduler."""
        return (self.build_url(index, index % self.host_count) for index in range(count))


def create_site(pages: Sequence[bytes], page_count: int, **settings: Any) -> Site:
    """A site of `page_count` distinct pages, derived from `pages`."""
    return Site(list(generate_distinct_pages(pages, page_count)), **settings)


@contextmanager
def serve_site(site: Site) -> Iterator[Site]:
    with tempfile.TemporaryDirectory(prefix="speed-nginx-") as name:
        directory = Path(name)
        (directory / "pages").mkdir()
        for index, page in enumerate(site.pages):
            (directory / "pages" / f"{index}.html.gz").write_bytes(page)
        site.port = site.port or find_free_port(get_address(0))
        (directory / "nginx.conf").write_text(_build_config(site, directory))
        command = [find_nginx(), "-p", directory, "-c", "nginx.conf", "-e", "stderr"]
        environment = {"SSL_CERT_FILE": str(directory / "authority.pem")} if site.https else {}
        with start_process(command) as pid, mock.patch.dict(os.environ, environment):
            _wait_for_nginx(psutil.Process(pid), directory)
            yield site


def _build_config(site: Site, directory: Path) -> str:
    # Workers started by root would become `nobody`, who may not read the directory.
    preamble = "user root;" if os.geteuid() == 0 else ""
    modules = re.search(r"--modules-path=(\S+)", get_nginx_build_info())
    if modules and (echo := Path(modules[1], "ngx_http_echo_module.so")).exists():
        preamble += f"load_module {echo};"
    return _CONFIG.format(
        preamble=preamble,
        workers=1 + psutil.cpu_count() // 4,
        content_type=site.content_type,
        servers="\n".join(_generate_server_blocks(site, directory)),
    )


def _generate_server_blocks(site: Site, directory: Path) -> Iterator[str]:
    def format_block(addresses: list[str], body: str) -> str:
        flags = "ssl" if site.https else ""
        listens = "".join(f"listen {each}:{site.port} {flags};\n" for each in addresses)
        return f"server {{ {listens} {body} }}"

    if site.directories:
        for host, root in enumerate(site.directories):
            yield format_block([get_address(host)], f"root {root}; gzip_static off;")
        return
    if site.hanging_hosts:
        yield format_block([get_address(host) for host in site.hanging_hosts], _HANGING_LOCATION)
    addresses = [
        get_address(host) for host in range(site.host_count) if host not in site.hanging_hosts
    ]
    locations = _DELAYED_LOCATIONS if site.slow else _IMMEDIATE_LOCATIONS
    if not site.https:
        yield format_block(addresses, locations)
        return
    authority = trustme.CA()
    authority.cert_pem.write_to_path(directory / "authority.pem")
    intermediate = authority.create_child_ca()
    for start in range(0, len(addresses), NAMES_PER_CERTIFICATE):
        group, pem = addresses[start : start + NAMES_PER_CERTIFICATE], f"{start}.pem"
        intermediate.issue_cert(*group).private_key_and_cert_chain_pem.write_to_path(
            directory / pem
        )
        yield format_block(group, f"ssl_certificate {pem}; ssl_certificate_key {pem}; {locations}")


def _wait_for_nginx(nginx: psutil.Process, directory: Path) -> None:
    deadline = time.monotonic() + 60
    while not (directory / "nginx.pid").exists():  # It is written once every address is bound.
        if nginx.status() == psutil.STATUS_ZOMBIE or time.monotonic() > deadline:
            raise BenchmarkError("nginx exited, or did not listen within 60 seconds")
        time.sleep(0.05)
