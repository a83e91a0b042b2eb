import re
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class ArchiveHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        if not self.path.startswith("/rtp.zip"):
            return self.send_error(404)
        body = server.body
        if server.supports_ranges and (match := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))):
            start = int(match[1])
            body = body[start : int(match[2] or len(body)) + 1]
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {start}-{start + len(body) - 1}/{len(server.body)}")
        else:
            self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        # A one-byte response answers the request for the size.
        body = body if len(body) == 1 else body[: server.byte_limit]
        server.sent_bytes += len(body)
        with suppress(ConnectionError):
            self.wfile.write(body)
        return None

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def disable_published_archive(monkeypatch):
    monkeypatch.setenv("COLEMAN_RTPTORRENT_URL", "no-address")


@pytest.fixture
def server(monkeypatch):
    """Serves `body` on loopback, in place of RTPTorrent's archive."""
    with ThreadingHTTPServer(("127.0.0.1", 0), ArchiveHandler) as server:
        server.body, server.supports_ranges, server.byte_limit, server.sent_bytes = b"", True, None, 0
        server.url = f"http://127.0.0.1:{server.server_port}/rtp.zip"
        monkeypatch.setenv("COLEMAN_RTPTORRENT_URL", server.url)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()
