"""A TLS endpoint on loopback in front of the test engine's Unix socket, as docker:dind offers."""

import asyncio
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress


async def _copy_stream(reader, writer):
    with suppress(OSError):
        while data := await reader.read(2**16):
            writer.write(data)
            await writer.drain()
    writer.close()


@contextmanager
def serve_tls_proxy(socket_path, certificate_directory):
    """Yields the environment variables that point a Docker client at the proxy."""
    certificate, key = certificate_directory / "cert.pem", certificate_directory / "key.pem"
    subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=IP:127.0.0.1"]
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate]
    subprocess.run([*command, *subject], check=True, capture_output=True)
    (certificate_directory / "ca.pem").write_bytes(certificate.read_bytes())
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate, key)

    async def forward_connection(client_reader, client_writer):
        engine_reader, engine_writer = await asyncio.open_unix_connection(socket_path)
        await asyncio.gather(_copy_stream(client_reader, engine_writer), _copy_stream(engine_reader, client_writer))

    with asyncio.Runner() as runner:
        server = runner.run(asyncio.start_server(forward_connection, "127.0.0.1", 0, ssl=context))
        thread = threading.Thread(target=runner.get_loop().run_forever)
        thread.start()
        try:
            yield {
                "DOCKER_HOST": f"tcp://127.0.0.1:{server.sockets[0].getsockname()[1]}",
                "DOCKER_TLS_VERIFY": "1",
                "DOCKER_CERT_PATH": str(certificate_directory),
            }
        finally:
            runner.get_loop().call_soon_threadsafe(runner.get_loop().stop)
            thread.join()
            server.close()
