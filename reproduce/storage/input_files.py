"""The files that runs were trained on: detecting changes, and never overwriting them."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from reproduce.errors import ReproduceError, UsageError
from reproduce.files import compute_checksum
from reproduce.storage.records import Run
from reproduce.storage.store import DamagedFileError, Store


def make_relative_path(path: Path, store: Store) -> str:
    """Return `path` relative to the directory of `store`, so that both can be moved together."""
    try:
        return Path(os.path.relpath(path.resolve(), store.results_dir.resolve())).as_posix()
    except ValueError:  # On Windows, there is no relative path to another drive.
        return str(path.resolve())


def compute_digests(paths: Iterable[Path], store: Store) -> dict[str, str]:
    """Return the SHA-256 of each regular file in `paths`, by its path relative to `store`."""
    return {
        make_relative_path(path, store): compute_checksum(path) for path in paths if path.is_file()
    }


def iter_changed_files(store: Store, run: Run) -> Iterator[Path]:
    """Yield the input files of `run` in `store` that still exist but whose content has changed."""
    for relative_path, digest in run.files.items():
        path = _resolve_path(relative_path, store)
        with suppress(ReproduceError):
            if compute_checksum(path) != digest:
                yield path


def validate_output_path(output: Path, store: Store) -> None:
    """Raise UsageError if any run in `store` was trained or tested on the file `output`."""
    if not output.is_file():
        return
    with suppress(DamagedFileError):
        for run in store.load_runs():
            paths = [_resolve_path(name, store) for name in [*run.files, *filter(None, [run.path])]]
            if any(path.is_file() and path.samefile(output) for path in paths):
                raise UsageError(
                    f"this would overwrite {output}, which run {run.short_id} was trained or "
                    "tested on. Choose another file."
                )


def _resolve_path(relative_path: str, store: Store) -> Path:
    return (store.results_dir.resolve() / relative_path).resolve()
