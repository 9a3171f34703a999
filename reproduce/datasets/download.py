"""Downloading one file, with progress, a timeout, retries and a size limit.

urllib3 retries until a response starts, and honours Retry-After. It cannot retry a truncated
body, so `download_file` repeats the request in that case.
"""

import io
import ssl
from collections.abc import Iterator

import requests
from requests.adapters import HTTPAdapter
from rich import progress
from rich.console import Console
from urllib3.exceptions import HTTPError, ReadTimeoutError
from urllib3.util import Retry

from reproduce.datasets.archives import check_size
from reproduce.errors import ReproduceError

TIMEOUT_SECONDS = 20.0
RETRIES = 2
_RETRY = Retry(
    total=RETRIES,
    # A server sends 202, with no content, while the file is not ready yet.
    status_forcelist={202, 408, 429, *range(500, 600)},
    backoff_factor=1.5,
    retry_after_max=60,
    raise_on_status=False,
)


def download_file(url: str) -> bytes:
    """Return the content at `url`. Raise ReproduceError if the retries do not get it."""
    for _ in range(RETRIES + 1):
        try:
            return _fetch_content(url)
        except requests.RequestException as error:
            last_error = error
    raise ReproduceError(_describe_error(last_error)) from last_error


def _fetch_content(url: str) -> bytes:
    """Return the content at `url`.

    An error while the body is read stays a RequestException, which the caller retries. Any other
    failure is final, and raises ReproduceError.
    """
    with requests.Session() as session:
        for scheme in "http://", "https://":
            session.mount(scheme, HTTPAdapter(max_retries=_RETRY))
        try:
            response = session.get(url, stream=True, timeout=TIMEOUT_SECONDS)
        except (OSError, ValueError, HTTPError) as error:
            raise ReproduceError(_describe_error(error)) from error
        with response, io.BytesIO() as content, _make_progress_bar() as bar:
            if response.status_code != 200:
                raise ReproduceError(f"HTTP {response.status_code}")
            length = response.headers.get("Content-Length", "")
            total = int(length) if length.isdecimal() else None
            check_size(total or 0)
            task = bar.add_task(url.rpartition("/")[2], total=total)
            for chunk in response.iter_content(1 << 16):
                bar.advance(task, content.write(chunk))
                check_size(content.tell())
            return content.getvalue()


def _make_progress_bar() -> progress.Progress:
    console = Console(stderr=True)
    # Older versions of rich print a blank line even for a disabled bar, so silence the console.
    console.quiet = not console.is_terminal
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
    )


def _describe_error(error: Exception) -> str:
    """Return the cause of the network `error` as a short phrase."""
    reasons: dict[type | tuple[type, ...], str] = {
        ssl.SSLCertVerificationError: "the server's certificate could not be verified",
        (requests.Timeout, ReadTimeoutError): f"timed out after {TIMEOUT_SECONDS:g} s",
        requests.exceptions.SSLError: "the TLS connection was interrupted",
        requests.exceptions.ChunkedEncodingError: "the download was truncated",
        requests.ConnectionError: "no connection",
    }
    for error_types, reason in reasons.items():
        if any(isinstance(cause, error_types) for cause in _iter_causes(error)):
            return reason
    return " ".join(str(error).split())


def _iter_causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield `error` and its causes, as requests and urllib3 each wrap the original error."""
    while error is not None:
        yield error
        wrapped = (argument for argument in error.args if isinstance(argument, BaseException))
        error = error.__cause__ or next(wrapped, None)
