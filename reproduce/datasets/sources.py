"""Retrieving a verified copy of a built-in data set from its mirrors or from `--from`."""

from collections.abc import Iterator
from pathlib import Path

from reproduce.datasets.archives import extract_files, read_limited
from reproduce.datasets.catalogue import CATALOGUE, DatasetInfo, Mirror
from reproduce.datasets.download import download_file
from reproduce.datasets.parsers import PARSERS
from reproduce.errors import ReproduceError, UsageError
from reproduce.io.dataset import Dataset


def retrieve_dataset(name: str, source: str | None) -> Dataset:
    """Return the verified data set `name`, from `source` or else from its publishers' mirrors."""
    entry = CATALOGUE[name]
    failures = []
    secure_first = sorted(
        entry.mirrors, key=lambda mirror: not mirror.location.startswith("https:")
    )
    for mirror in secure_first if source is None else _iter_mirrors(source, entry):
        try:
            return _read_mirror(name, mirror)
        except ReproduceError as error:
            failures.append(str(error))
    reasons = "; ".join(failures) or f"its files are not in {source}"
    raise ReproduceError(
        f"cannot fetch {name}: {reasons}. Put {' and '.join(_list_file_sets(entry)[0])} from the "
        f"publisher in a directory and run `reproduce fetch {name} --from DIRECTORY`."
    )


def _is_url(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def _list_file_sets(entry: DatasetInfo) -> list[tuple[str, ...]]:
    """Return each alternative set of file names that makes up the data set `entry`."""
    archives = [(name,) for name in entry.archive_names]
    return list(dict.fromkeys([*archives, *(mirror.files for mirror in entry.mirrors)]))


def _iter_mirrors(source: str, entry: DatasetInfo) -> Iterator[Mirror]:
    """Yield a mirror for each file set of `entry` that the directory or URL `source` may have."""
    if _is_url(source):
        yield from (Mirror(source.rstrip("/"), files) for files in _list_file_sets(entry))
        return
    directory = Path(source).expanduser()
    try:
        if not directory.is_dir():
            raise UsageError(
                f"--from takes a directory or an http(s) URL, and {source} is neither."
            )
        extracted = tuple(
            path.relative_to(directory).as_posix()
            for pattern in entry.file_patterns
            for path in directory.glob(pattern)
        )
        for files in dict.fromkeys([*_list_file_sets(entry), extracted]):
            if any((directory / file).exists() for file in files):
                yield Mirror(str(directory), files)
    except OSError as error:
        raise ReproduceError(f"cannot read {source}: {error.strerror}.") from error


def _read_mirror(name: str, mirror: Mirror) -> Dataset:
    """Return the data set `name` from `mirror`. Raise ReproduceError if its digest is wrong."""
    entry = CATALOGUE[name]
    contents: dict[str, bytes] = {}
    for file in mirror.files:
        location = f"{mirror.location}/{file}"
        try:
            contents |= extract_files(file, _read_location(location), entry.file_patterns)
        except ReproduceError as error:
            raise ReproduceError(f"{location}: {error}") from error
    origin = f"{mirror.location}/{mirror.files[0]}" if len(mirror.files) == 1 else mirror.location
    try:
        dataset = PARSERS[name](contents)
    except (ValueError, LookupError) as error:
        raise ReproduceError(f"{origin}: the data is damaged or incomplete") from error
    if dataset.digest != entry.digest:
        raise ReproduceError(
            f"{origin}: this is not the published data "
            f"(digest {dataset.digest[:12]}, expected {entry.digest[:12]})"
        )
    return dataset


def _read_location(location: str) -> bytes:
    if _is_url(location):
        return download_file(location)
    try:
        with Path(location).open("rb") as file:
            return read_limited(file)
    except OSError as error:
        raise ReproduceError(error.strerror) from error
