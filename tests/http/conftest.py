import asyncio

import pytest
import trustme

from crawler.core.tasks import run_event_loop


@pytest.fixture
def authority(tmp_path, monkeypatch):
    """An authority that SSL_CERT_FILE names."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    return authority


@pytest.fixture(params=[run_event_loop, asyncio.run], ids=["fastest loop", "asyncio"])
def run(request):
    """The command's event loop and the library's, which drive TLS differently."""
    return request.param
