import os
import shutil
import ssl
import subprocess
from types import SimpleNamespace

import pytest

from coleman_core.sources import http
from tests.sources.servers import ProxyHandler, start_server
from tests.support import require_or_skip


@pytest.fixture
def user_home(tmp_path, monkeypatch):
    """An empty home directory, and none of the machine's network variables."""
    for name in list(os.environ):
        if name.upper().startswith(("PIP_", "SSL_CERT_", "XDG_CONFIG")) or name.upper().endswith(("_PROXY", "_BUNDLE")):
            monkeypatch.delenv(name)
    directory = tmp_path / "user"
    for name, path in {"HOME": "", "MAVEN_HOME": "maven", "VIRTUAL_ENV": "venv", "NETRC": ".netrc"}.items():
        monkeypatch.setenv(name, str(directory / path))
    directory.mkdir()
    return directory


@pytest.fixture
def delays(monkeypatch):
    """The delays between retries, recorded without sleeping."""
    recorded = []
    monkeypatch.setattr(http, "time", SimpleNamespace(sleep=recorded.append))
    return recorded


@pytest.fixture
def online(workspace):
    return workspace.override_settings(fetch=True)


@pytest.fixture
def server(user_home, delays):
    with start_server() as server:
        yield server


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """A self-signed certificate for 127.0.0.1. Its key is `key.pem` in the same directory."""
    require_or_skip(shutil.which("openssl"), "openssl")
    directory = tmp_path_factory.mktemp("tls")
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem "
        "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    return directory / "cert.pem"


@pytest.fixture
def tls_server(user_home, delays, certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, certificate.with_name("key.pem"))
    with start_server(tls_context=context) as server:
        yield server


@pytest.fixture
def proxy(tls_server):
    with start_server(ProxyHandler) as proxy:
        proxy.target_port = tls_server.server_port
        yield proxy
