import multiprocessing
import os
import socket

import pytest
from hypothesis import settings

from tests.loopback import HttpServer
from tests.running import CliRunner, wait_until

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")

_getaddrinfo = socket.getaddrinfo


@pytest.fixture(autouse=True)
def no_proxy_variables(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def names(monkeypatch):
    """This process's DNS: a name is known only if it is added here, as a loopback address."""
    known = {"localhost": "127.0.0.1"}

    def look_up(host, *rest, **named):
        address = known.get(host, host)
        address = address() if callable(address) else address
        if not address.startswith("127."):
            raise socket.gaierror(socket.EAI_NONAME, "no such name")
        return _getaddrinfo(address, *rest, **named)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    return known


@pytest.fixture
def http_server():
    http_server = HttpServer()
    yield http_server
    http_server.close()


@pytest.fixture
def closed_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        return unused.getsockname()[1]


@pytest.fixture
def cli_runner(tmp_path):
    cli_runner = CliRunner(tmp_path)
    yield cli_runner
    for process in cli_runner.started:
        process.kill()
        process.wait()


@pytest.fixture(scope="module", autouse=True)
def no_idle_worker():
    """The document worker of an earlier module's `purify()` must not be taken for a leak."""
    wait_until(lambda: not multiprocessing.active_children())
