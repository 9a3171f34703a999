"""Runs and records on disk, under RESULTS/runs. Every file is replaced atomically.

records/KEY.json, KEY.npz     a Record; the JSON is written last and has the arrays' digest
tables/RUN/run.json           a Run
tables/RUN/rows.json          the TableRows of a user's table
tables/RUN/cells/ID.json      a Configuration
lock                          held by a run while it writes a record or a configuration
ID.in-use                     held by each run in progress

NumPy and filelock are imported on demand, as each takes about as long as a repeated run.
"""

import hashlib
import json
import os
import shlex
import shutil
import sys
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from msgspec import to_builtins
from msgspec.structs import replace

from reproduce.errors import ReproduceError, UsageError
from reproduce.files import write_file_atomically, write_files_atomically
from reproduce.formatting import format_list
from reproduce.io.schema import TableRows
from reproduce.options import expand_path
from reproduce.storage.migrations.json_files import (
    Json,
    migrate_configuration,
    migrate_record,
    migrate_run,
)
from reproduce.storage.records import (
    PENDING,
    Configuration,
    Provenance,
    Record,
    Repeat,
    Run,
    RunQuery,
)

if TYPE_CHECKING:
    from filelock import BaseFileLock

    from reproduce.storage.arrays import Arrays, TaskArrays

FORMAT = 3
Content = TypeVar("Content")


class DamagedFileError(ReproduceError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is missing or damaged. Repeat `reproduce run` to replace it.")
        self.path = path


def _encode_json(fields: Json) -> bytes:
    return json.dumps({"format": FORMAT} | fields, indent=1).encode()


def _read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except PermissionError as error:
        raise ReproduceError(f"cannot read {path}: {error.strerror}.") from error
    except OSError as error:
        raise DamagedFileError(path) from error


def _read_json(path: Path, kind: type[Content], migrate: Callable[[Json, int], Any]) -> Content:
    """Return the JSON file at `path` as `kind`.

    `migrate` receives the file's fields and format version, and returns the value to convert.
    """
    try:
        fields = json.loads(_read_bytes(path))
        if (version := fields.pop("format")) > FORMAT:
            raise ReproduceError(f"{path} was written by a newer release. Upgrade reproduce.")
        return msgspec.convert(migrate(fields, version), kind)
    except (ValueError, KeyError, TypeError, AttributeError, msgspec.ValidationError) as error:
        raise DamagedFileError(path) from error


def _write_json(path: Path, content: object) -> None:
    write_file_atomically(path, _encode_json(to_builtins(content)))


def _read_run(path: Path) -> Run:
    return _read_json(path, Run, migrate_run)


def _read_field(path: Path, name: str, kind: type[Content]) -> Content:
    return _read_json(path, kind, lambda fields, _: fields[name])


def _make_lock(path: Path) -> "BaseFileLock":
    """Return an operating-system lock on `path`.

    Unlike a soft lock, it is released if its process is killed.
    """
    from filelock import FileLock

    return FileLock(path, fallback_to_soft=False)


@contextmanager
def _acquire_if_supported(lock: "BaseFileLock") -> Iterator[None]:
    with ExitStack() as stack:
        # A directory that is read-only or does not support locks is used without one. The records'
        # digests then reveal conflicting writes.
        with suppress(OSError, NotImplementedError):
            stack.enter_context(lock)
        yield


class Store:
    """The stored results in one directory.

    Parameters
    ----------
    results_dir : str or Path, default=None
        By default REPRODUCE_RESULTS_DIR, or else "results".
    """

    def __init__(self, results_dir: str | Path | None = None) -> None:
        results_dir = results_dir or os.environ.get("REPRODUCE_RESULTS_DIR", "results")
        # The path is absolute, so that it stays valid if the working directory changes.
        self.results_dir = expand_path(results_dir).absolute()
        self.root = self.results_dir / "runs"
        self._reported_paths: set[Path] = set()

    def complete_command(self, command: str) -> str:
        """Return `command` with this store's directory added, unless that is the default one.

        `command` is a command line or a call of `reproduce.run`.
        """
        path, cwd = self.results_dir, Path.cwd()
        if path == cwd / "results":
            return command
        text = str(path.relative_to(cwd) if path.is_relative_to(cwd) else path)
        if command.startswith("reproduce.run("):
            return f"{command[:-1]}, results_dir={text!r})"
        return f"{command} {shlex.quote(f'--results-dir={text}')}"

    @cached_property
    def _write_lock(self) -> "BaseFileLock":
        return _make_lock(self.root / "lock")

    def acquire_lock(self) -> AbstractContextManager[None]:
        """Return a context manager that blocks other writers to this store."""
        return _acquire_if_supported(self._write_lock)

    @contextmanager
    def mark_in_use(self) -> Iterator[None]:
        """Return a context manager that blocks `delete_run` while a run is in progress."""
        path = self.root / f"{uuid.uuid4().hex}.in-use"
        try:
            with ExitStack() as stack:
                with self.acquire_lock():
                    stack.enter_context(_acquire_if_supported(_make_lock(path)))
                yield
        finally:
            with suppress(OSError):
                path.unlink()

    def _validate_not_in_use(self) -> None:
        for path in self.root.glob("*.in-use"):
            try:
                with _make_lock(path).acquire(blocking=False):
                    pass
                path.unlink(missing_ok=True)  # The marker was left by a killed run.
            except TimeoutError as error:
                raise ReproduceError(
                    f"a run is in progress in {self.results_dir}, and may need these records. "
                    "Wait for it or stop it, and delete again."
                ) from error
            except OSError:  # The file system does not support locks.
                continue

    def get_record_path(self, key: str) -> Path:
        return self.root / "records" / f"{key}.json"

    def save_record(self, record: Record, overwrite: bool = False) -> None:
        """Write `record`. An existing one may be in use, so it is replaced only if `overwrite`."""
        path, fields = self.get_record_path(record.key), to_builtins(record, builtin_types=[bytes])
        del fields["key"], fields["estimator"]
        fields["arrays"] = hashlib.sha256(fields.pop("npz")).hexdigest()
        with self.acquire_lock():
            with suppress(DamagedFileError):
                if not overwrite and self.find_record(record.key):
                    return
            write_files_atomically(
                {path.with_suffix(".npz"): record.npz, path: _encode_json(fields)}
            )

    def find_record(self, key: str) -> Record | None:
        """Return the record `key`, or None if there is none. Raises DamagedFileError."""
        exists = os.path.exists(self.get_record_path(key))  # noqa: PTH110 (Path.exists can raise)
        return self.load_record(key) if exists else None

    def load_record(self, key: str) -> Record:
        """Return the record `key`, after verifying its arrays against their digest."""
        path = self.get_record_path(key)

        def add_npz(fields: Json, version: int) -> Json:
            digest, npz = fields["arrays"], _read_bytes(path.with_suffix(".npz"))
            if hashlib.sha256(npz).hexdigest() != digest:
                raise DamagedFileError(path.with_suffix(".npz"))
            # This path would be imported, so a stored value is ignored. Only a migration sets it.
            fields["estimator"] = None
            return migrate_record(fields, version) | {"key": key, "npz": npz}

        with suppress(DamagedFileError):
            return _read_json(path, Record, add_npz)
        # A writer may have replaced only one of the two files, so retry under the lock.
        with self.acquire_lock():
            return _read_json(path, Record, add_npz)

    def load_provenance(self, key: str) -> Provenance:
        return _read_field(self.get_record_path(key), "provenance", Provenance)

    def load_steps(self, keys: Iterable[str]) -> list[Record]:
        """Return the records of a pipeline's fitted steps, given their `keys`."""
        from reproduce.storage.migrations.npz_files import migrate_steps

        return migrate_steps(list(map(self.load_record, keys)))

    def arrays(self, key: str) -> "Arrays":
        """Return the arrays of the record `key`, by the names that they have on disk."""
        from reproduce.storage.arrays import deserialize_arrays

        return deserialize_arrays(self.load_record(key).npz)

    def load_task_arrays(self, run: Run, repeat: Repeat) -> "TaskArrays":
        """Return the arrays of `repeat` in `run`, migrated to the current format."""
        from reproduce.storage.arrays import TaskArrays
        from reproduce.storage.migrations.npz_files import migrate_task_arrays

        arrays = self.arrays(repeat.score)
        return TaskArrays.from_arrays(migrate_task_arrays(arrays, run, repeat, self.arrays))

    def _get_directory(self, run: Run) -> Path:
        return self.root / "tables" / run.id

    def find_run(self, run: Run) -> Run | None:
        """Return the stored run that has the id of `run`, or None if it is missing or damaged."""
        with suppress(DamagedFileError):
            return _read_run(self._get_directory(run) / "run.json")
        return None

    def save_run(self, run: Run) -> None:
        """Write `run`. If it has finished before, it keeps that time until it finishes again."""
        path = self._get_directory(run) / "run.json"
        with self.acquire_lock():
            if previous := self.find_run(run):
                finished = run.finished or previous.finished
                code_hashes = previous.code_hashes | run.code_hashes
                run = replace(run, finished=finished, code_hashes=code_hashes)
            _write_json(path, run)

    def save_analysis_key(self, run: Run) -> None:
        """Point the stored run at `run.analysis_key`, and keep its other fields."""
        path = self._get_directory(run) / "run.json"
        with self.acquire_lock():
            _write_json(path, replace(_read_run(path), analysis_key=run.analysis_key))

    def save_table_rows(self, run: Run, rows: TableRows) -> None:
        _write_json(self._get_directory(run) / "rows.json", rows)

    def load_table_rows(self, run: Run) -> TableRows | None:
        """Return the row data stored for the table of `run`, or None if there is none."""
        directory = self._get_directory(run)
        if (path := directory / "rows.json").exists():
            return _read_json(path, TableRows, lambda fields, _: fields)
        # Version 0.3 stored only the rows that were used as samples.
        if (path := directory / "others.json").exists():
            columns = _read_field(path, "columns", dict[str, list[str]])
            return TableRows(columns, list(range(max(map(len, columns.values()), default=0))))
        return None

    def load_runs(self) -> list[Run]:
        """Return every run, latest first. Unfinished runs come last, so they hide no result."""
        runs = self._read_files(self.root.glob("tables/*/run.json"), _read_run)
        return sorted(runs, key=lambda run: (run.finished, run.started), reverse=True)

    def latest_runs(
        self, dataset: str | None = None, protocol: str | None = None, seed: int | None = None
    ) -> list[Run]:
        """Return each data set's latest run that matches `dataset`, `protocol` and `seed`."""
        latest: dict[str, Run] = {}
        for run in self.select_runs(RunQuery(dataset=dataset, protocol=protocol, seed=seed)):
            latest.setdefault(run.dataset, run)
        return list(latest.values())

    def select_runs(self, query: RunQuery) -> list[Run]:
        """Return the runs that match `query`, in the order of its ids or else latest first.

        Raise ReproduceError if there are none.
        """
        if not (runs := self.load_runs()):
            raise ReproduceError(
                f"no results in {self.root}. Start with `reproduce run --dataset letter`."
            )
        matches = list(filter(query.matches_run, runs))
        names = {run.dataset for run in matches}
        if not matches or (
            query.dataset and query.dataset not in names and names != set(query.dataset.split(","))
        ):
            stored = sorted({f"{run.dataset} ({run.protocol}, seed {run.seed})" for run in runs})
            raise ReproduceError(
                f"no such results. Use `reproduce run` first, or choose from {', '.join(stored)}. "
                "`reproduce runs` lists them with their ids."
            )
        identified = []
        for prefix in query.id_prefixes:
            with_prefix = [run for run in matches if run.id.startswith(prefix)]
            if len(with_prefix) != 1:
                raise ReproduceError(
                    f"the ids of {len(with_prefix)} runs start with {prefix!r}. "
                    "`reproduce runs` lists them."
                )
            identified += with_prefix
        return list(dict.fromkeys(identified)) or matches

    def select_dataset_runs(self, query: RunQuery) -> list[Run]:
        """Return the runs that match `query`. Raise UsageError if they span several data sets."""
        runs = self.select_runs(query)
        if len(query.id_prefixes) > 1:
            raise UsageError("this command takes one run. Give --run once.")
        if len(names := dict.fromkeys(run.dataset for run in runs)) > 1:
            choices = format_list(names, 10)
            raise UsageError(f"several data sets are stored. Choose one with --dataset: {choices}.")
        return runs

    def delete_run(self, run: Run) -> int:
        """Remove `run` and the records that no other run uses. Return the number of bytes freed.

        Unreferenced records are removed too, unless an unfinished or damaged run might resume
        from them.
        """
        directory = self._get_directory(run)
        with self.acquire_lock():
            self._validate_not_in_use()
            run_keys, _ = self._find_referenced_keys([directory])
            used_keys, is_complete = self._find_referenced_keys(
                set(self.root.glob("tables/*")) - {directory}
            )
            paths = [
                path
                for path in self.root.glob("records/[!.]*")
                if path.stem not in used_keys and (is_complete or path.stem in run_keys)
            ]
            n_bytes = sum(path.stat().st_size for path in paths)
            try:
                shutil.rmtree(directory)
                for path in sorted(paths):  # Sorting removes a record's JSON before its arrays.
                    path.unlink()
            except OSError as error:
                message = f"cannot remove {error.filename}: {error.strerror}."
                raise ReproduceError(message) from error
        return n_bytes

    def _find_referenced_keys(self, directories: Collection[Path]) -> tuple[set[str], bool]:
        """Return the record keys that the runs in `directories` use, and whether they are complete.

        They are complete if no configuration is damaged or pending.
        """
        keys, is_complete = set[str](), True
        for directory in directories:
            with suppress(DamagedFileError):
                if key := _read_run(directory / "run.json").analysis_key:
                    keys.add(key)
        for path in (path for directory in directories for path in directory.glob("cells/*.json")):
            try:
                configuration = self._read_configuration(path)
            except DamagedFileError:
                is_complete = False
                continue
            is_complete &= configuration.status != PENDING
            keys.update(*(repeat.record_keys for repeat in configuration.repeats))
        return keys, is_complete

    def _read_configuration(self, path: Path) -> Configuration:
        return _read_json(
            path,
            Configuration,
            lambda fields, version: migrate_configuration(fields, version, self.arrays),
        )

    def save_configuration(self, run: Run, configuration: Configuration) -> None:
        """Write `configuration` of `run`, unless its file already has that content."""
        path = self._get_directory(run) / "cells" / f"{configuration.key}.json"
        content = _encode_json(to_builtins(configuration))
        with suppress(OSError):
            if path.read_bytes() == content:
                return
        write_file_atomically(path, content)

    def find_configuration(self, run: Run, key: str) -> Configuration | None:
        """Return the configuration `key` of `run`, or None if it is missing or damaged."""
        with suppress(DamagedFileError):
            return self._read_configuration(self._get_directory(run) / "cells" / f"{key}.json")
        return None

    def results(self, run: Run) -> list[Configuration]:
        """Return every configuration of `run`, with its status and its repeats."""
        paths = self._get_directory(run).glob("cells/*.json")
        return self._read_files(paths, self._read_configuration)

    def _read_files(
        self, paths: Iterable[Path], read_file: Callable[[Path], Content]
    ) -> list[Content]:
        """Return the result of `read_file` for each of `paths`.

        A damaged file is reported and skipped, unless all of the files are damaged.
        """
        contents, errors = [], []
        for path in sorted(paths):
            try:
                contents.append(read_file(path))
            except DamagedFileError as error:
                errors.append(error)
        if errors and not contents:
            raise errors[0]
        for damage in errors:
            if damage.path not in self._reported_paths:
                self._reported_paths.add(damage.path)
                print(f"Left out: {damage}", file=sys.stderr, flush=True)
        return contents
