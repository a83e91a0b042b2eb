import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from coleman_core.errors import ColemanError
from coleman_core.sources.cache import Pin
from coleman_core.sources.download import download_pinned_file
from coleman_core.sources.endpoints import Endpoint
from coleman_core.sources.http import USER_AGENT
from coleman_core.store.digests import digest_bytes
from coleman_core.store.findings import RuleViolationError
from tests.sources.servers import encode_basic_auth, start_server
from tests.support import flip_byte, snapshot_files

BODY = random.Random(1).randbytes(300_000)
PIN = Pin(sha256=digest_bytes(BODY), size=len(BODY))


def download_file(workspace, server, pin=PIN, path="/file"):
    server.files["/file"] = BODY
    return download_pinned_file(workspace, Endpoint(server.url + path, "file"), pin)


def get_ranges(server):
    return [headers["Range"] for headers in server.requests]


def test_download_needs_permission_and_fetches_once(workspace, online, server):
    with pytest.raises(ColemanError, match="--fetch"):
        download_file(workspace, server)
    assert download_file(online, server).read_bytes() == BODY
    assert download_file(workspace, server).read_bytes() == BODY
    assert get_ranges(server) == [None]
    assert len(snapshot_files(workspace.home)) == 1


@pytest.mark.parametrize(("supports_ranges", "last_offset"), [(True, 200_000), (False, 100_000)])
def test_download_resumes_after_disconnection(online, server, supports_ranges, last_offset):
    server.supports_ranges, server.byte_limits = supports_ranges, [100_000, 100_000]
    assert download_file(online, server).read_bytes() == BODY
    assert get_ranges(server) == [None, "bytes=100000-", f"bytes={last_offset}-"]


def test_download_resumes_partial_file_of_earlier_call(online, server):
    server.byte_limits = [100_000, 0, 0, 0]
    with pytest.raises(ColemanError, match="run the command again"):
        download_file(online, server)
    assert download_file(online, server).read_bytes() == BODY
    assert get_ranges(server)[-1] == "bytes=100000-"


def test_download_publishes_complete_partial_file(online, server):
    (online.cache / ".downloads" / PIN.sha256).mkdir(parents=True)
    (online.cache / ".downloads" / PIN.sha256 / "partial").write_bytes(BODY)
    assert download_file(online, server).read_bytes() == BODY
    assert get_ranges(server) == ["bytes=300000-"]


@pytest.mark.parametrize(
    ("path", "pin", "expected_message"),
    [
        ("/file", Pin(sha256="0" * 64), "SHA-256"),
        ("/file", Pin(sha256=PIN.sha256, size=10), "larger"),
        ("/x", PIN, "404"),
    ],
)
def test_failed_download_leaves_no_file(online, server, path, pin, expected_message):
    with pytest.raises(ColemanError, match=expected_message):
        download_file(online, server, pin, path)
    assert not snapshot_files(online.home)
    assert len(server.requests) == 1


def test_corrupt_cache_file_is_reported_and_not_replaced(online, server):
    flip_byte(download_file(online, server))
    with pytest.raises(RuleViolationError, match=r"source\.changed"):
        download_file(online, server)
    assert len(server.requests) == 1


@pytest.mark.parametrize("failure_count", [0, 3])
def test_concurrent_downloads_of_one_pin_transfer_it_once(online, server, failure_count):
    thread_count = 8
    barrier = threading.Barrier(thread_count)
    server.responses = [(404, {})] * failure_count

    def download_after_barrier():
        barrier.wait()
        return download_file(online, server).read_bytes()

    with ThreadPoolExecutor(thread_count) as pool:
        futures = [pool.submit(download_after_barrier) for _ in range(thread_count)]
    assert ["answered 404" in str(future.exception()) for future in futures if future.exception()] == [
        True
    ] * failure_count
    assert {future.result() for future in futures if not future.exception()} == {BODY}
    assert (len(server.requests), len(snapshot_files(online.home))) == (failure_count + 1, 1)


def test_download_follows_retry_after_up_to_limit(online, server, delays):
    server.responses = [(429, {"Retry-After": value}) for value in ("1", "86400", "soon")] + [(502, {})]
    assert download_file(online, server).read_bytes() == BODY
    assert delays == [1, 120, 4, 8]
    assert [headers["User-Agent"] for headers in server.requests] == [USER_AGENT] * 5


def test_download_stops_retrying_after_more_than_one_minute(online, server, delays):
    server.responses = [(503, {})] * 8
    with pytest.raises(ColemanError, match=r"answered 503.*again later"):
        download_file(online, server)
    assert delays == [0, 2, 4, 8, 16, 32]


def test_redirect_to_another_origin_keeps_range_and_drops_credentials(online, server):
    with start_server() as target:
        target.files["/file"], target.byte_limits = BODY, [100_000]
        server.responses = [(302, {"Location": f"{target.url}/file"})] * 2
        server.url = server.url.replace("//", "//token@")
        assert download_file(online, server).read_bytes() == BODY
    assert server.requests[0]["Authorization"] == encode_basic_auth("token:")
    assert [(headers["Authorization"], headers["User-Agent"]) for headers in target.requests] == [
        (None, USER_AGENT)
    ] * 2
    assert get_ranges(target) == [None, "bytes=100000-"]


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
def test_download_verifies_tls_with_configured_ca(online, tls_server, certificate, monkeypatch, variable):
    with pytest.raises(ColemanError, match="TLS handshake failed"):
        download_file(online, tls_server)
    monkeypatch.setenv(variable, str(certificate.with_name("missing.pem")))
    with pytest.raises(ColemanError, match=f"{variable} does not exist"):
        download_file(online, tls_server)
    monkeypatch.setenv(variable, str(certificate))
    tls_server.byte_limits = [100_000]
    assert download_file(online, tls_server).read_bytes() == BODY


@pytest.mark.parametrize(("no_proxy", "tunnel_count"), [("", 1), ("127.0.0.1", 0)])
def test_download_follows_proxy_variables(online, tls_server, proxy, certificate, monkeypatch, no_proxy, tunnel_count):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    monkeypatch.setenv("HTTPS_PROXY", proxy.url.replace("//", "//user:secret@"))
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert download_file(online, tls_server).read_bytes() == BODY
    expected = [encode_basic_auth("user:secret")] * tunnel_count
    assert [headers["Proxy-Authorization"] for headers in proxy.requests] == expected
