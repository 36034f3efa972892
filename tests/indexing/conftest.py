"""Real search servers on loopback. A test is skipped if its server is not on PATH."""

import json
import os
import shutil
import socket
import subprocess
import time
import urllib.error
import urllib.request
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

MASTER_KEY = "test-master-key-0123456789"


class ServerIndex:
    """One index, read with the server's own API."""

    def __init__(self, url):
        self.url, self.name = url, f"test-{uuid.uuid4().hex}"

    def send_request(self, method, path, body=None):
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {MASTER_KEY}"}
        data = body and json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, headers, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return json.load(response)

    def get_titles(self, query=""):
        return {document["url"]: document["title"] for document in self.search(query)}


class MeilisearchIndex(ServerIndex):
    def search(self, query=""):
        body = {"q": query, "limit": 1000}
        return self.send_request("POST", f"/indexes/{self.name}/search", body)["hits"]

    def run_task(self, method, path, body=None):
        task_id = self.send_request(method, f"/indexes/{self.name}{path}", body)["taskUid"]
        while self.send_request("GET", f"/tasks/{task_id}")["finishedAt"] is None:
            time.sleep(0.02)

    def drop_index(self):
        self.run_task("DELETE", "")

    def delete_documents(self):
        self.run_task("DELETE", "/documents")


class OpenSearchIndex(ServerIndex):
    def search(self, query=""):
        body = {"size": 1000} | ({"query": {"match": {"title": query}}} if query else {})
        hits = self.send_request("POST", f"/{self.name}/_search", body)["hits"]["hits"]
        return [hit["_source"] for hit in hits]

    def drop_index(self):
        self.send_request("DELETE", f"/{self.name}")

    def delete_documents(self):
        self.send_request("POST", f"/{self.name}/_delete_by_query", {"query": {"match_all": {}}})


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def start_server(command, port, health_path, **settings):
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **settings) as process:
        try:
            while True:
                assert process.poll() is None, f"{command[0]} exited with {process.returncode}"
                with suppress(OSError):
                    ServerIndex(url).send_request("GET", health_path)
                    break
                time.sleep(0.1)
            yield url
        finally:
            process.kill()


@pytest.fixture(scope="session")
def meilisearch_url(tmp_path_factory):
    program, port = (
        shutil.which("meilisearch") or pytest.skip("needs meilisearch"),
        find_free_port(),
    )
    command = [program, "--no-analytics", "--log-level=ERROR", f"--master-key={MASTER_KEY}"]
    command += [f"--http-addr=127.0.0.1:{port}", "--http-payload-size-limit=1000000"]
    with start_server(command, port, "/health", cwd=tmp_path_factory.mktemp("meilisearch")) as url:
        yield url


@pytest.fixture(scope="session")
def opensearch_url():
    """Expects a distribution without the security plugin, such as conda-forge's."""
    program, port = shutil.which("opensearch") or pytest.skip("needs opensearch"), find_free_port()
    with TemporaryDirectory() as directory:
        Path(directory).chmod(0o777)
        config = Path(directory, "config")
        config.mkdir()
        config.chmod(0o777)
        home = Path(program).resolve().parents[1]
        (home / "plugins").mkdir(exist_ok=True)  # conda-forge's package omits empty directories.
        shutil.copyfile(home / "config" / "log4j2.properties", config / "log4j2.properties")
        jvm_options = (home / "config" / "jvm.options").read_text()
        jvm_options = jvm_options.replace("logs/", f"{directory}/") + "\n-Xms256m\n-Xmx256m\n"
        (config / "jvm.options").write_text(jvm_options)
        (config / "opensearch.yml").write_text(
            f"network.host: 127.0.0.1\nhttp.port: {port}\ndiscovery.type: single-node\n"
            f"path.data: {directory}/data\npath.logs: {directory}/logs\n"
            "cluster.routing.allocation.disk.threshold_enabled: false\n"
        )
        settings = {
            "env": os.environ
            | {"OPENSEARCH_PATH_CONF": str(config), "OPENSEARCH_TMPDIR": directory},
            "user": "nobody" if os.geteuid() == 0 else None,  # It requires an unprivileged user.
        }
        with start_server([program], port, "/_cluster/health", cwd=directory, **settings) as url:
            yield url


@pytest.fixture(params=["meilisearch", "opensearch"])
def server_index(request, monkeypatch):
    monkeypatch.setenv("MEILI_API_KEY", MASTER_KEY)
    index_type = MeilisearchIndex if request.param == "meilisearch" else OpenSearchIndex
    return index_type(request.getfixturevalue(f"{request.param}_url"))
