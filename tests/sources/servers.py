"""Loopback servers: a file server with ranges and injected failures, and a CONNECT proxy."""

import base64
import re
import select
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class QuietHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def send_body(self, status_code, headers, body=b"", byte_limit=None):
        self.send_response(status_code)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.close_connection = byte_limit is not None
        self.wfile.write(body[:byte_limit])


class FileHandler(QuietHandler):
    def do_GET(self):
        server = self.server
        server.requests.append(self.headers)
        if server.responses:
            return self.send_body(*server.responses.pop(0))
        if server.credentials and self.headers["Authorization"] != encode_basic_auth(server.credentials):
            return self.send_body(401, {})
        path = self.path
        if path not in server.files:
            return self.send_body(404, {})
        body, status_code, headers = server.files[path], 200, {"Content-Type": "text/html"}
        if server.supports_ranges and (match := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))):
            start, size = int(match[1]), len(body)
            body = body[start : int(match[2] or size) + 1]
            status_code = 206 if body else 416
            headers["Content-Range"] = f"bytes {start}-{start + len(body) - 1}/{size}"
        return self.send_body(status_code, headers, body, server.byte_limits.pop(0) if server.byte_limits else None)


class ProxyHandler(QuietHandler):
    def do_CONNECT(self):
        """Tunnels only to `target_port` on loopback."""
        self.server.requests.append(self.headers)
        self.close_connection = True
        with socket.create_connection(("127.0.0.1", self.server.target_port)) as upstream:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            peers = {upstream: self.connection, self.connection: upstream}
            while data := (source := select.select(peers, [], [])[0][0]).recv(2**16):
                peers[source].sendall(data)


class LoopbackServer(ThreadingHTTPServer):
    def finish_request(self, *arguments):
        with suppress(OSError):  # The client may disconnect at any time.
            super().finish_request(*arguments)


@contextmanager
def start_server(handler=FileHandler, tls_context=None):
    with LoopbackServer(("127.0.0.1", 0), handler) as server:
        if tls_context:
            server.socket = tls_context.wrap_socket(server.socket, server_side=True)
        server.url = f"{'https' if tls_context else 'http'}://127.0.0.1:{server.server_port}"
        server.files, server.requests, server.responses, server.byte_limits = {}, [], [], []
        server.supports_ranges, server.credentials = True, None
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()


def encode_basic_auth(credentials):
    return "Basic " + base64.b64encode(credentials.encode()).decode()


def format_exception_chain(error):
    """Include suppressed contexts, as Dagster's event log does."""
    return f"{error!r} {error} {format_exception_chain(error.__cause__ or error.__context__)}" if error else ""
