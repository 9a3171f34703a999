"""Extracting the expected files from a publisher's archive, in memory."""

import gzip
import io
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import IO

from reproduce.errors import ReproduceError

# The largest genuine inputs, MNIST's images and all 20 newsgroups, unpack to about 50 MB each.
MAX_FILE_SIZE = 128_000_000
# zipfile raises RuntimeError for an encrypted member or an unknown compression.
_ARCHIVE_ERRORS = (
    OSError,
    EOFError,
    RuntimeError,
    zlib.error,
    tarfile.TarError,
    zipfile.BadZipFile,
)


def check_size(size: int) -> None:
    """Raise ReproduceError if `size` exceeds MAX_FILE_SIZE."""
    if size > MAX_FILE_SIZE:
        raise ReproduceError(f"the file is larger than the limit of {MAX_FILE_SIZE / 1e6:g} MB")


def read_limited(file: IO[bytes] | gzip.GzipFile) -> bytes:
    """Return the content of `file`. Raise ReproduceError as soon as it exceeds MAX_FILE_SIZE."""
    content = file.read(MAX_FILE_SIZE + 1)
    check_size(len(content))
    return content


def extract_files(name: str, content: bytes, patterns: Sequence[str]) -> dict[str, bytes]:
    """Return the files in `content` that match `patterns`, by the matching end of their path.

    `content` is an archive, or else the single file called `name`.
    """
    if content[:200].lstrip().lower().startswith((b"<!doctype", b"<html", b"<?xml")):
        raise ReproduceError("the file is a web page, and not the data")
    contents = {}
    total_size = 0
    try:
        for path, file in _iter_archive_files(name, content):
            for pattern in filter(path.match, patterns):
                key = "/".join(path.parts[-1 - pattern.count("/") :])
                contents[key] = read_limited(file)
                total_size += len(contents[key])
                check_size(total_size)
    except _ARCHIVE_ERRORS as error:
        raise ReproduceError("the file is a damaged archive") from error
    if not contents:
        raise ReproduceError("the file contains none of the expected files")
    return contents


def _iter_archive_files(name: str, content: bytes) -> Iterator[tuple[PurePosixPath, IO[bytes]]]:
    """Yield the path and stream of each file in `content`, or `name` if it is not an archive."""
    # Detect the format from the content, as some servers decompress gzip in transit.
    if content.startswith(b"\x1f\x8b"):
        content = read_limited(gzip.GzipFile(fileobj=io.BytesIO(content)))
    if content.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for entry in archive.infolist():
                with archive.open(entry) as file:
                    yield PurePosixPath(entry.filename), file
    elif tarfile.is_tarfile(io.BytesIO(content)):
        with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as tar:
            for member in tar:
                if member.isfile() and (extracted := tar.extractfile(member)):
                    yield PurePosixPath(member.name), extracted
    else:
        yield PurePosixPath(name.removesuffix(".gz")), io.BytesIO(content)
