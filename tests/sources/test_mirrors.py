"""pip's and Maven's configuration, against loopback mirrors."""

import io
import logging
import os
import socket
import zipfile

import pytest

from coleman_core.errors import ColemanError
from coleman_core.sources.maven import build_maven_url, locate_maven_file
from coleman_core.sources.pip_config import load_pip_indexes
from coleman_core.sources.resolver import open_source_resolver, pin_release
from coleman_core.sources.spec import SourceSpec
from coleman_core.store.digests import digest_bytes
from tests.sources.servers import encode_basic_auth, format_exception_chain, start_server
from tests.support import snapshot_files

RELEASES = {"pypi": "My_Lib==1.0", "maven": "org.example:lib:1.0"}
WHEEL_PATH = "/files/my_lib-1.0-py3-none-any.whl"
with zipfile.ZipFile(_buffer := io.BytesIO(), "w") as _archive:
    _archive.writestr(zipfile.ZipInfo("my_lib.py"), "")
CONTENT = _buffer.getvalue()
DIGEST = digest_bytes(CONTENT)


def write_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def serve_releases(server, file_origin=None):
    link = f'<a href="{file_origin or server.url}{WHEEL_PATH}#sha256={DIGEST}">{WHEEL_PATH.rpartition("/")[2]}</a>'
    server.files |= {"/private/my-lib/": link.encode(), WHEEL_PATH: CONTENT}
    server.files["/private/org/example/lib/1.0/lib-1.0.jar"] = CONTENT


def format_entry(tag, **fields):
    return f"<{tag}>{''.join(f'<{name}>{value}</{name}>' for name, value in fields.items())}</{tag}>"


def write_maven_settings(directory, **sections):
    xml = format_entry("settings", **sections)
    write_file(directory / "settings.xml", xml.replace(">", ' xmlns="http://maven.apache.org/SETTINGS/1.2.0">', 1))


def configure_mirrors(user_home, monkeypatch, url, proxies=""):
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_INDEX_URL", url.replace("//", "//alice:secret%2F%E2%82%AC@") + "/private/")
    monkeypatch.setenv("MIRROR_PASSWORD", "secret/€")
    write_maven_settings(
        user_home / ".m2",
        mirrors=format_entry("mirror", id="company", mirrorOf="*", url=f"{url}/private/"),
        servers=format_entry("server", id="company", username="alice", password="${env.MIRROR_PASSWORD}"),
        proxies=proxies,
    )


def acquire_release(workspace, kind):
    with open_source_resolver(workspace) as acquisition:
        pinned = acquisition.pin_source(SourceSpec(**{kind: RELEASES[kind]}, sha256=DIGEST), workspace.home)
        acquisition.publish_sources()
    return pinned


def assert_no_mirror_details(text):
    assert [value for value in ("127.0.0.1", "/private", "alice", "secret") if value in text] == []


@pytest.mark.parametrize("kind", RELEASES)
def test_mirror_serves_release_and_is_not_recorded(online, server, user_home, monkeypatch, kind):
    serve_releases(server)
    server.credentials, server.responses = "alice:secret/€", [(429, {"Retry-After": "1"})]
    configure_mirrors(user_home, monkeypatch, server.url)
    assert pin_release(RELEASES[kind]) == {kind: RELEASES[kind], "sha256": DIGEST}
    pinned = acquire_release(online, kind)
    assert (pinned.origin, list(snapshot_files(online.home).values())) == (RELEASES[kind], [CONTENT])
    assert_no_mirror_details(pinned.model_dump_json())
    assert {headers["User-Agent"].partition("/")[0] for headers in server.requests} == {"coleman-platform"}


@pytest.mark.parametrize("kind", RELEASES)
@pytest.mark.parametrize(
    ("failure", "expected_message"),
    [
        ("401", "Check the credentials"),
        ("404", "not found|answered 404"),
        ("503", "again later"),
        ("redirect", "redirects in a loop"),
        ("content_type", "not a package index|does not match its pin"),
        ("wrong_bytes", "does not match its pin"),
        ("disconnection", "interrupted"),
        ("refused", "connection failed"),
        ("tls", "TLS handshake"),
        ("proxy", "proxy is unreachable"),
        ("port", "not a valid"),
        ("brackets", "not a valid"),
        ("scheme", "not a valid"),
    ],
)
def test_errors_and_logs_omit_mirror(
    online, server, tls_server, user_home, monkeypatch, caplog, kind, failure, expected_message
):
    caplog.set_level(logging.INFO)
    serve_releases(server)
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        refusing_url = f"http://127.0.0.1:{unlistening.getsockname()[1]}"
        urls = {"refused": refusing_url, "tls": tls_server.url, "port": "http://127.0.0.1:secret"}
        urls |= {"brackets": "http://[127.0.0.1]", "scheme": "ftp://127.0.0.1"}
        configure_mirrors(user_home, monkeypatch, urls.get(failure, server.url))
        if failure.isdigit():
            server.responses = [(int(failure), {})] * 7
        elif failure == "redirect":
            server.responses = [(302, {"Location": "/private/"})] * 100
        elif failure == "content_type":
            server.responses = [(200, {"Content-Type": "text/plain"}, b"Sign in to 127.0.0.1")]
        elif failure == "wrong_bytes":
            server.files = {path: body.replace(b"PK", b"XX") for path, body in server.files.items()}
        elif failure == "disconnection":
            server.byte_limits = [0] * 3
        elif failure == "proxy":
            monkeypatch.setenv("HTTP_PROXY", refusing_url.replace("//", "//alice:secret@"))
        with pytest.raises(ColemanError, match=expected_message) as caught:
            acquire_release(online, kind)
    assert_no_mirror_details(format_exception_chain(caught.value) + caplog.text)
    assert not snapshot_files(online.home)


@pytest.mark.parametrize("kind", RELEASES)
def test_configured_proxy_and_ca_are_used(online, tls_server, proxy, certificate, user_home, monkeypatch, kind):
    serve_releases(tls_server)
    inactive = format_entry("proxy", id="off", active="false", host="127.0.0.1", port=tls_server.server_port)
    active = format_entry("proxy", host="127.0.0.1", port=proxy.server_port, username="bob", password="a@b")
    configure_mirrors(user_home, monkeypatch, tls_server.url, inactive + active)
    monkeypatch.setenv("PIP_PROXY", proxy.url.replace("//", "//bob:a%40b@"))
    monkeypatch.setenv("PIP_CERT" if kind == "pypi" else "SSL_CERT_FILE", str(certificate))
    assert acquire_release(online, kind).sha256 == DIGEST
    expected = [encode_basic_auth("bob:a@b")] * len(tls_server.requests)
    assert [headers["Proxy-Authorization"] for headers in proxy.requests] == expected


def test_index_credentials_are_not_sent_to_another_origin(online, server, user_home, monkeypatch):
    with start_server() as file_server:
        serve_releases(server, file_server.url)
        serve_releases(file_server)
        configure_mirrors(user_home, monkeypatch, server.url)
        acquire_release(online, "pypi")
    assert [headers["Authorization"] for headers in file_server.requests] == [None]


def test_extra_index_with_netrc_credentials(online, server, user_home, monkeypatch):
    serve_releases(server)
    server.credentials = "alice:secret"
    write_file(user_home / ".netrc", "machine 127.0.0.1 login alice password secret")
    write_file(
        user_home / ".config/pip/pip.conf",
        f"[global]\nindex-url={server.url}/empty\nextra-index-url=\n  {server.url}/private",
    )
    assert acquire_release(online, "pypi").sha256 == DIGEST


def test_pip_configuration_precedence(user_home, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_DIRS", str(user_home / "xdg"))
    write_file(user_home / "xdg/pip/pip.conf", "[global]\nclient-cert = ~/client.pem")
    assert load_pip_indexes()[0].client_certificate == str(user_home / "client.pem")
    for directory in (".pip", ".config/pip", "venv", "explicit"):
        write_file(user_home / directory / "pip.conf", f"[global]\nindex_url = {directory}%")
        if directory == "explicit":
            monkeypatch.setenv("PIP_CONFIG_FILE", str(user_home / "explicit/pip.conf"))
        assert load_pip_indexes()[0].url == f"{directory}%"
    write_file(user_home / "venv/pip.conf", "[install]\nindex-url = install")
    assert load_pip_indexes()[0].url == "install"
    monkeypatch.setenv("PIP_INDEX_URL", "variable")
    assert load_pip_indexes()[0].url == "variable"
    monkeypatch.setenv("PIP_INDEX_URL", "")
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    assert [index.label for index in load_pip_indexes()] == ["PyPI"]


def test_invalid_pip_configuration_is_not_quoted(user_home):
    write_file(user_home / ".pip/pip.conf", "index-url = http://alice:secret@127.0.0.1")
    with pytest.raises(ColemanError, match="not a valid pip configuration") as caught:
        load_pip_indexes()
    assert_no_mirror_details(format_exception_chain(caught.value).replace(str(user_home), ""))


@pytest.mark.parametrize(
    ("patterns", "expected_index"),
    [
        (["*", "central"], 1),
        (["other", "external:*", "*"], 1),
        (["*,!central", "other, central"], 1),
        (["*,!other"], 0),
        (["external:http:*", "!central,*"], None),
    ],
)
def test_maven_mirror_selection(user_home, patterns, expected_index):
    mirrors = [format_entry("mirror", id=index, mirrorOf=value, url=index) for index, value in enumerate(patterns)]
    write_maven_settings(user_home / ".m2", mirrors="".join(mirrors))
    repository = [] if expected_index is None else [str(expected_index)]
    assert locate_maven_file("a:b:1").url == build_maven_url("a:b:1", *repository)


def test_maven_user_settings_override_global_settings(user_home):
    write_maven_settings(
        user_home / "maven/conf",
        mirrors=format_entry("mirror", id="m", mirrorOf="central", url="https://global.invalid"),
        proxies=format_entry("proxy", host="proxy.invalid", nonProxyHosts="localhost|user.*"),
    )
    assert locate_maven_file("a:b:1").proxy_url == "http://proxy.invalid:8080"
    write_maven_settings(
        user_home / ".m2", mirrors=format_entry("mirror", id="m", mirrorOf="*", url="https://user.invalid")
    )
    endpoint = locate_maven_file("a:b:1")
    assert (endpoint.url, endpoint.proxy_url) == ("https://user.invalid/a/b/1/b-1.jar", None)


@pytest.mark.parametrize(
    ("password", "blocked", "expected_message"),
    [
        ("${env.UNSET_PASSWORD}", "false", "Set UNSET_PASSWORD"),
        ("{secretsecretsecretsecretsecret0=}", "false", "is encrypted"),
        ("secret&", "false", "not valid XML"),
        ("secret", "true", "blocks Maven Central"),
    ],
)
def test_unusable_maven_settings_are_reported(user_home, password, blocked, expected_message):
    write_maven_settings(
        user_home / ".m2",
        mirrors=format_entry("mirror", id="m", mirrorOf="*", url="http://127.0.0.1/private", blocked=blocked),
        servers=format_entry("server", id="m", username="alice", password=password),
    )
    with pytest.raises(ColemanError, match=expected_message) as caught:
        locate_maven_file("a:b:1")
    assert_no_mirror_details(format_exception_chain(caught.value).replace(str(user_home), ""))
