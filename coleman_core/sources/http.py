"""The HTTP client of every download: retries, TLS, proxies and resumable range requests.

The exceptions of requests and urllib3 contain the host and the URL, which may be a private mirror's. Errors are
therefore raised outside the `except` block: Dagster records `__context__` even after `raise ... from None`.
"""

import os
import re
import time
from collections.abc import Generator
from http import HTTPStatus
from pathlib import Path

import requests
import urllib3
from requests.adapters import HTTPAdapter
from requests.auth import HTTPBasicAuth

from coleman_core import __version__, progress
from coleman_core.errors import ColemanError
from coleman_core.sources.endpoints import Endpoint, parse_credentials

USER_AGENT = f"coleman-platform/{__version__}"
TIMEOUT_SECONDS = 60
# The delays are 0, 2, 4, 8, 16 and 32 seconds, which outlasts a rate limit with a window of one minute.
BACKOFF_FACTOR = 1.0
MAX_STATUS_RETRIES = 6
MAX_RETRY_AFTER_SECONDS = 120
MAX_ATTEMPTS_WITHOUT_PROGRESS = 3

_CHUNK_BYTES = 2**18
_RETRIED_STATUSES = frozenset({429, *range(500, 600)})
_CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_DIR")
_TRANSPORT_ERRORS = (OSError, ValueError, urllib3.exceptions.HTTPError)
_RETRY_ADVICE = "Check the network, and run the command again."
_INCOMPLETE_RESPONSE = f"the response is incomplete. {_RETRY_ADVICE}"
# The first matching row applies.
_TRANSPORT_PROBLEMS = (
    (requests.exceptions.ProxyError, "the proxy is unreachable or refused the request. Check the proxy settings."),
    (requests.exceptions.SSLError, "the TLS handshake failed. For a private CA, set SSL_CERT_FILE or pip's `cert`."),
    (requests.TooManyRedirects, "the server redirects in a loop. Check the URL."),
    ((requests.Timeout, urllib3.exceptions.ReadTimeoutError), f"the request timed out. {_RETRY_ADVICE}"),
    (ValueError, "its URL or the proxy's is not a valid http:// or https:// URL. Correct it."),
)


class FetchError(ColemanError):
    """A request failed. The bytes received before it remain valid."""

    def __init__(self, message: str, status_code: int | None = None) -> None:
        super().__init__(message)
        self.status_code = status_code


class RangesUnsupportedError(ColemanError):
    """The server answers a range request with the complete file."""


class _StatusRetry(urllib3.Retry):
    """Reports each retry, and uses the backoff delay where Retry-After is malformed."""

    def parse_retry_after(self, retry_after: str) -> float:
        try:
            return super().parse_retry_after(retry_after)
        except urllib3.exceptions.InvalidHeader:
            return 0

    def sleep(self, response: urllib3.BaseHTTPResponse | None = None) -> None:
        delay = (self.get_retry_after(response) if response else None) or self.get_backoff_time()
        progress.report_message(f"The server answered {self.history[-1].status}. Retrying in {delay:.0f} s.")
        time.sleep(delay)


class HttpClient:
    """Requests to one endpoint, over one connection pool. Use it with `contextlib.closing`."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        # The size of the complete file, once a response has declared it.
        self.size: int | None = None
        self._session = requests.Session()
        self._session.headers["User-Agent"] = USER_AGENT
        # Transport errors are retried by `_wait_or_raise`, because urllib3 would log the host in a warning.
        retry = _StatusRetry(
            total=MAX_STATUS_RETRIES,
            connect=0,
            read=False,
            other=0,
            status_forcelist=_RETRIED_STATUSES,
            backoff_factor=BACKOFF_FACTOR,
            retry_after_max=MAX_RETRY_AFTER_SECONDS,
            raise_on_status=False,
        )
        for prefix in ("http://", "https://"):
            self._session.mount(prefix, HTTPAdapter(max_retries=retry))

    def close(self) -> None:
        self._session.close()

    def fetch_page(self, accept: str) -> requests.Response:
        """Return a response with its body loaded and decoded."""
        failure_count = 0
        while True:
            try:
                return self._check_status(self._send_request({"Accept": accept}, stream=False))
            except _TRANSPORT_ERRORS as error:
                problem = _describe_transport_error(error)
            failure_count += 1
            self._wait_or_raise(failure_count, problem)

    def iter_chunks(self, start: int = 0, end: int | None = None) -> Generator[bytes]:
        """Yield the bytes from `start` up to `end` (exclusive), and resume after each interruption.

        With `end`, the server must support ranges. Without it, a server that ignores them sends the file again, and
        the bytes before the current position are discarded.
        """
        position, failure_count = start, 0
        while True:
            failure_count += 1
            try:
                for chunk in self._iter_response_chunks(position, end):
                    position, failure_count = position + len(chunk), 0
                    yield chunk
                if position >= (end or self.size or 0):
                    return
                problem = _INCOMPLETE_RESPONSE
            except _TRANSPORT_ERRORS as error:
                problem = _describe_transport_error(error)
            self._wait_or_raise(failure_count, problem)

    def _iter_response_chunks(self, start: int, end: int | None) -> Generator[bytes]:
        headers = {"Accept-Encoding": "identity"}
        if start or end:
            headers["Range"] = f"bytes={start}-{end - 1 if end else ''}"
        with self._send_request(headers, stream=True) as response:
            if start and not end and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                return
            self._check_status(response)
            content_range = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("Content-Range", ""))
            if content_range and int(content_range[1]) <= start:
                offset, self.size = int(content_range[1]), int(content_range[2])
            elif end:
                raise RangesUnsupportedError(f"The server of {self.endpoint.label} ignores HTTP ranges.")
            elif response.status_code == HTTPStatus.PARTIAL_CONTENT:
                offset = start
            else:
                offset, self.size = 0, response.raw.length_remaining
            # Unlike `iter_content`, `read1` returns the bytes that arrived just before a disconnection.
            while (not end or offset < end) and (data := response.raw.read1(_CHUNK_BYTES, decode_content=False)):
                if chunk := data[max(0, start - offset) : end - offset if end else None]:
                    yield chunk
                offset += len(data)

    def _send_request(self, headers: dict[str, str], *, stream: bool) -> requests.Response:
        endpoint = self.endpoint
        # Passed explicitly, because requests would prefer netrc to the URL's credentials, and encode them as Latin-1.
        username, password = endpoint.credentials or parse_credentials(endpoint.url) or ("", "")
        return self._session.get(
            endpoint.url,
            headers=headers,
            auth=HTTPBasicAuth(username.encode(), password.encode()) if username or password else None,
            proxies=dict.fromkeys(("http", "https"), endpoint.proxy_url) if endpoint.proxy_url else None,
            verify=self._get_ca_bundle() or True,
            cert=endpoint.client_certificate,
            timeout=TIMEOUT_SECONDS,
            stream=stream,
        )

    def _get_ca_bundle(self) -> str | None:
        candidates = {"pip's `cert`": self.endpoint.ca_bundle} | {name: os.environ.get(name) for name in _CA_VARIABLES}
        for setting, path in candidates.items():
            if path:
                if self.endpoint.url.lower().startswith("https:") and not Path(path).exists():
                    raise self._create_error(f"the CA bundle in {setting} does not exist. Correct that setting.")
                return path
        return None

    def _check_status(self, response: requests.Response) -> requests.Response:
        status_code = response.status_code
        if status_code < HTTPStatus.MULTIPLE_CHOICES:
            return response
        if status_code in _RETRIED_STATUSES:
            advice = "It is overloaded or unavailable: run the command again later."
        elif status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.PROXY_AUTHENTICATION_REQUIRED):
            advice = "Check the credentials."
        else:
            advice = "Check the URL."
        raise self._create_error(f"the server answered {status_code}. {advice}", status_code)

    def _wait_or_raise(self, failure_count: int, problem: str) -> None:
        if failure_count >= MAX_ATTEMPTS_WITHOUT_PROGRESS:
            raise self._create_error(problem)
        time.sleep(BACKOFF_FACTOR * failure_count / 4)

    def _create_error(self, problem: str, status_code: int | None = None) -> FetchError:
        return FetchError(f"Could not fetch {self.endpoint.label}: {problem}", status_code)


def _describe_transport_error(error: Exception) -> str:
    problems = (problem for error_types, problem in _TRANSPORT_PROBLEMS if isinstance(error, error_types))
    return next(problems, f"the connection failed or was interrupted. {_RETRY_ADVICE}")
