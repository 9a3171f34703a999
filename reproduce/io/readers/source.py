"""Opening a user's file, which may be a pipe or compressed, as a seekable binary file."""

import bz2
import codecs
import gzip
import io
import lzma
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TextIO

from reproduce.errors import ReproduceError, UsageError

MAX_LINE_LENGTH = 4_000_000  # characters
ZIP_SIGNATURE = b"PK\x03\x04"
# The limit on decompressed size is this many bytes or this multiple of the input, if larger.
_MIN_SIZE_LIMIT, _MAX_COMPRESSION_RATIO = 100_000_000, 50
_DECOMPRESSORS: dict[bytes, tuple[str, Callable[[IO[bytes]], Any]]] = {
    b"\x1f\x8b": ("gzip", gzip.open),
    b"BZh91AY&SY": ("bzip2", bz2.open),
    b"\xfd7zXZ\x00": ("xz", lzma.open),
}
_ARCHIVE_ERRORS = OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile


@dataclass(frozen=True)
class Source:
    title: str  # the path, as it was given
    file: IO[bytes]
    encoding: str | None

    def rewind_file(self) -> IO[bytes]:
        """Return the binary file, positioned at its start."""
        self.file.seek(0)
        return self.file

    @contextmanager
    def open_text(self) -> Iterator[TextIO]:
        """Open the file as text. A decoding error becomes a ReproduceError naming `--encoding`."""
        try:
            codec = codecs.lookup(self.encoding or "utf-8").name
            text = io.TextIOWrapper(self.rewind_file(), "utf-8-sig" if codec == "utf-8" else codec)
        except LookupError as error:
            raise UsageError(f"--encoding {self.encoding} is not a known encoding.") from error
        try:
            yield text
        except UnicodeError as error:
            raise self.make_encoding_error() from error
        finally:
            text.detach()

    def iter_lines(self, text: TextIO) -> Iterator[str]:
        """Yield the lines of `text`. Raises ReproduceError if one reaches MAX_LINE_LENGTH."""
        while line := text.readline(MAX_LINE_LENGTH):
            if len(line) == MAX_LINE_LENGTH:
                raise ReproduceError(
                    f"{self.title} has a line of over {MAX_LINE_LENGTH:,} characters, which is the "
                    "limit. If the table is that wide, save it as Parquet, or with a sample in "
                    "each column for --transpose."
                )
            yield line

    def iter_content_lines(self, text: TextIO) -> Iterator[tuple[int, str]]:
        """Yield each line with its number, except blank lines and `#` comments."""
        for row, line in enumerate(self.iter_lines(text), start=1):
            if (content := line.strip()) and not content.startswith("#"):
                yield row, content

    def make_encoding_error(self, detail: str = "") -> ReproduceError:
        return ReproduceError(
            f"{self.title} is not {self.encoding or 'UTF-8'} text{detail}. Save it as UTF-8, or "
            "name its encoding, as in --encoding cp1252 or --encoding utf-16."
        )


@contextmanager
def open_source(path: Path, encoding: str | None) -> Iterator[Source]:
    """Open `path`. A pipe's or a compressed file's content is copied to a temporary file."""
    with ExitStack() as stack:
        try:
            file: IO[bytes] = stack.enter_context(path.open("rb"))
            if not file.seekable():
                pipe, file = file, stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(pipe, file)
        except OSError as error:
            raise ReproduceError(f"cannot read {path}: {error.strerror}.") from error
        yield Source(str(path), _decompress_file(file, path, stack), encoding)


def _decompress_file(file: IO[bytes], path: Path, stack: ExitStack) -> IO[bytes]:
    limit = max(_MIN_SIZE_LIMIT, _MAX_COMPRESSION_RATIO * file.seek(0, io.SEEK_END))
    size_error = ReproduceError(
        f"{path} decompresses to over {limit / 1e6:,.0f} MB, the limit for a file of its size. "
        "If the table is really that large, give it as a CSV file that is not compressed."
    )
    file.seek(0)
    prefix = file.read(10)
    file.seek(0)
    if prefix.startswith(b"BZh"):  # the next byte is the compression level
        prefix = b"BZh9" + prefix[4:]
    kind = "zip"
    try:
        if prefix.startswith(ZIP_SIGNATURE):
            archive = zipfile.ZipFile(file)
            if _sum_member_sizes(archive) > limit:
                raise size_error
            if (member := _get_only_member(archive, path)) is None:
                return file
            stream = archive.open(member)
        elif signature := next(filter(prefix.startswith, _DECOMPRESSORS), None):
            kind, decompress = _DECOMPRESSORS[signature]
            stream = decompress(file)
        else:
            return file
        output = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        while chunk := stream.read(1 << 20):
            output.write(chunk)
            if output.tell() > limit:
                raise size_error
        # The output may be a workbook, which is itself compressed.
        output.seek(0)
        if output.read(4) == ZIP_SIGNATURE and _sum_member_sizes(zipfile.ZipFile(output)) > limit:
            raise size_error
        return output
    except _ARCHIVE_ERRORS as error:
        raise ReproduceError(
            f"{path} is a damaged {kind} file ({error}). Copy or download it again."
        ) from error


def _sum_member_sizes(archive: zipfile.ZipFile) -> int:
    return sum(member.file_size for member in archive.infolist())


def _get_only_member(archive: zipfile.ZipFile, path: Path) -> str | None:
    """Return the name of the archive's only file, or None if it is an Excel workbook."""
    names = [n for n in archive.namelist() if not (n.endswith("/") or n.startswith("__MACOSX/"))]
    if "[Content_Types].xml" in names:
        return None
    if "mimetype" in names:
        raise ReproduceError(f"{path} is an OpenDocument file (.ods). Save it as .xlsx or CSV.")
    if len(names) != 1:
        raise ReproduceError(
            f"{path} is a zip archive of {len(names)} files. Unpack the table first."
        )
    return names[0]
