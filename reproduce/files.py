"""Writing files atomically, without overwriting a user's own files."""

import errno
import hashlib
import mimetypes
import os
import shutil
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from reproduce.errors import ReproduceError, UsageError

_WINDOWS_ATTEMPTS = 200
_CHECKSUMS_FILE = ".checksums.json"
# Formats of tables that `mimetypes` does not know on every system.
_TABLE_SUFFIXES = ".xlsx", ".xlsm", ".ods", ".parquet", ".feather", ".arff", ".sav", ".dta"


def write_file_atomically(path: Path, content: bytes) -> None:
    write_files_atomically({path: content})


def write_files_atomically(contents: Mapping[Path, bytes]) -> None:
    """Write `contents`, which maps paths to bytes, replacing no file until all are on disk.

    A full disk therefore leaves the set of files consistent. As with a plain write, a symbolic
    link is followed and a file keeps its permissions.
    """
    temporaries: dict[Path, Path] = {}
    try:
        for path, content in contents.items():
            # A pipe or a device cannot be replaced, so it is written directly.
            if path.exists() and not path.is_file():
                path.write_bytes(content)
                continue
            target = Path(os.path.realpath(path))
            target.parent.mkdir(parents=True, exist_ok=True)
            temporary = temporaries[target] = target.with_name(f".{uuid.uuid4().hex}.tmp")
            with temporary.open("wb") as file:
                # This fails if the target is new, or if its file system has no permissions.
                with suppress(OSError):
                    shutil.copymode(target, temporary)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        for path, temporary in temporaries.items():
            _replace_file(temporary, path)
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "Free some space or choose another" if is_full else "Choose a writable"
        raise ReproduceError(
            f"cannot write {path}: {error.strerror}. {remedy} directory."
        ) from error
    finally:
        for temporary in temporaries.values():
            with suppress(OSError):
                temporary.unlink()


def _replace_file(temporary: Path, path: Path) -> None:
    """Rename `temporary` to `path`. On Windows, retry while a reader has `path` open."""
    for _ in range(_WINDOWS_ATTEMPTS if os.name == "nt" else 0):
        with suppress(PermissionError):
            temporary.replace(path)
            return
        time.sleep(0.01)
    temporary.replace(path)


def write_unless_edited(
    directory: Path, contents: dict[str, bytes], stale_pattern: str, *, force: bool
) -> list[str]:
    """Write `contents`, which maps relative paths to bytes, into `directory`.

    Unless `force`, raise UsageError if that would replace a file that this function did not write,
    or that has been edited since. Other files that match the glob `stale_pattern` are deleted if
    they are as this function wrote them. Return the relative paths of those that remain.
    """
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
    previous: dict[str, str] = {}
    with suppress(OSError, msgspec.DecodeError):
        previous = msgspec.json.decode(
            (directory / _CHECKSUMS_FILE).read_bytes(), type=dict[str, str]
        )
    for name, checksum in checksums.items():
        path = directory / name
        if (
            not force
            and path.is_file()
            and compute_checksum(path) not in (checksum, previous.get(name))
        ):
            raise UsageError(
                f"{path} has been edited, or is not from an export. Choose another directory, or "
                "give --force to overwrite it."
            )
    contents = contents | {_CHECKSUMS_FILE: msgspec.json.encode(checksums)}
    write_files_atomically({directory / name: content for name, content in contents.items()})
    remaining = []
    for path in sorted(filter(Path.is_file, directory.glob(stale_pattern))):
        if (name := path.relative_to(directory).as_posix()) in contents:
            continue
        if name in previous and compute_checksum(path) == previous[name]:
            path.unlink()
        else:
            remaining.append(name)
    return remaining


def compute_checksum(path: Path) -> str:
    """Return the SHA-256 digest of the file at `path`, in hexadecimal."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise ReproduceError(f"cannot read {path}: {error.strerror}.") from error


def validate_suffix(path: Path, file_format: str, suffixes: Sequence[str], hint: str = "") -> None:
    """Raise UsageError if the suffix of `path` belongs to a format other than `file_format`.

    `suffixes` are those of `file_format`, and `hint` is appended to the message.
    """
    suffix = path.suffix.lower()
    if suffix not in suffixes and (
        suffix in _TABLE_SUFFIXES or any(mimetypes.guess_type(path.name))
    ):
        raise UsageError(
            f"the output is {file_format}, and {path.name} names another kind of file. End the "
            f"name in {suffixes[0]}.{hint}"
        )
