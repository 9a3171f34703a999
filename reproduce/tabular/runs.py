"""The run on a user's table: its data, its metric, and how it is tested."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from reproduce.config.loading import ExperimentFile, find_paper
from reproduce.errors import ReproduceError, UsageError
from reproduce.experiment.planning.planner import Plan
from reproduce.experiment.planning.runs import create_run, measure_dataset
from reproduce.experiment.request import Request
from reproduce.formatting import format_list, format_quoted
from reproduce.io.dataset import Dataset
from reproduce.io.loading import load_user_data
from reproduce.methods.registry import PREPARE
from reproduce.model_selection.protocol import CVSpec
from reproduce.model_selection.splitters import assign_folds, drop_untestable_classes
from reproduce.model_selection.task import FoldAssignment
from reproduce.numerics.compositions import normalize_samples
from reproduce.options import SOURCE_OPTIONS, TableOptions, expand_path
from reproduce.preprocessing.isolated_values import find_isolated_values
from reproduce.stats.estimates import BALANCED, ERROR
from reproduce.storage.input_files import compute_digests, make_relative_path
from reproduce.storage.records import Run
from reproduce.storage.store import DamagedFileError, Store

_IMBALANCE_RATIO = 3  # of the largest class to the smallest, from which the metric is balanced
_MIN_FOLDS = 3  # one each to train, validate and test


def create_table_plan(file: ExperimentFile, request: Request, name: str, store: Store) -> Plan:
    """Return a plan, without configurations, for the table of `request`.

    If `request` has no table, the data set `name` of the experiment `file` is read.
    """
    if name.lower() == "all" or find_paper(name.lower()):
        raise UsageError(f"{name!r} is the name of a built-in data set. Give another with --name.")
    if file.experiment.chosen_on_test:
        raise UsageError(
            f"{file.name} selects hyperparameters on test samples, which only the papers' data "
            "may. Remove chosen_on_test from it, or start from `reproduce show holdout`."
        )
    options = request if request.train is not None else _resolve_paths(file, name)
    dataset, cv = load_user_data(options, request.normalize), file.experiment.get_cv(name)
    if cv.first and not (len(dataset.y_test) and cv.first < len(dataset.y_train)):
        raise UsageError(f"{file.name}: split.first needs a test file, and samples to validate.")
    sources = (getattr(options, key) for key in SOURCE_OPTIONS)
    paths = [source for source in sources if isinstance(source, Path) and source.is_file()]
    counts = np.bincount(drop_untestable_classes(dataset).y_train)
    is_imbalanced = counts.max() >= _IMBALANCE_RATIO * counts[counts > 0].min()
    is_scaled = file.experiment.get_dataset(name).scale and not request.no_scale
    isolated = _describe_isolated_values(dataset, None if options.paired else request.normalize)
    run = create_run(
        file,
        request,
        name,
        BALANCED if is_imbalanced else ERROR,
        title=name,
        scaled=is_scaled,
        normalize=request.normalize,
        positive=_find_class(dataset, request.positive),
        path=make_relative_path(paths[0], store) if paths and paths[0] is options.train else None,
        files=compute_digests(paths, store),
        schema=dataset.schema,
        messages=(*dataset.messages, *(isolated if is_scaled else ())),
        **measure_dataset(dataset),
    )
    run = _describe_folds(run, dataset, cv)
    if run.path and request.train is not None and not request.name:
        _validate_name(run, store)
    return Plan(run, lambda: dataset, (PREPARE,), dataset.table_rows)


def _resolve_paths(file: ExperimentFile, name: str) -> TableOptions:
    """Return the options of the data set `name`, with its paths resolved relative to `file`."""
    assert file.path, "the built-in experiments name no files"
    spec = file.experiment.get_dataset(name)
    paths = {key: getattr(spec, key) for key in SOURCE_OPTIONS}
    return replace(
        spec, **{key: file.path.parent / expand_path(path) for key, path in paths.items() if path}
    )


def _find_class(dataset: Dataset, name: str | None) -> str | None:
    """Return the class of `dataset` called `name`, ignoring case if no class matches exactly."""
    if name is None or name in dataset.classes:
        return name
    if len(matches := [c for c in dataset.classes if c.casefold() == name.casefold()]) == 1:
        return matches[0]
    raise UsageError(
        f"--positive {name!r} is not a class. There are {format_quoted(dataset.classes)}."
    )


def _describe_isolated_values(dataset: Dataset, normalize: str | None) -> Iterator[str]:
    """Yield a message on the values that get an indicator, because they may mark missing values."""
    if not isinstance(dataset.X_train, np.ndarray):
        return
    X = normalize_samples(dataset.X_train, dataset.measurement_indices, normalize)
    if details := format_list(
        f"{value:.15g} in {dataset.features[index]!r}"
        for index, value in zip(*find_isolated_values(X), strict=True)
        if dataset.features[index] not in dataset.categories
    ):
        yield (
            "A value that recurs far from the rest of its column gets an indicator (a 0/1 column): "
            f"{details}. If it marks a missing value, give it to --missing."
        )


def _describe_folds(run: Run, dataset: Dataset, cv: CVSpec) -> Run:
    """Return `run` with its test scheme, and with the sizes of the folds of `dataset`."""
    folds = assign_folds(
        dataset, FoldAssignment(dataset=run.dataset, digest=run.digest, seed=run.seed)
    )
    sizes = np.bincount(folds[folds >= 0]).tolist()
    n_excluded = sum(sorted(sizes, reverse=True)[: 1 if run.n_test else 2])
    run = replace(run, min_train_size=run.n_train - n_excluded, n_folds=len(sizes))
    if dataset.has_contiguous_groups and dataset.groups is not None:
        run = replace(run, n_blocks=len(np.unique(dataset.groups)))
    if run.n_test:
        return run
    if len(sizes) < _MIN_FOLDS:
        raise ReproduceError(
            f"{run.dataset} has too few rows or groups to hold any out: each class needs two, "
            f"and {_MIN_FOLDS} must be available for testing. Check --label and --group."
        )
    if count := run.n_train - sum(sizes):
        message = f"Never tested: {count:,} of the rows, as no other row or group has their class."
        run = replace(run, messages=(*run.messages, message))
    if run.n_train <= cv.cross_validate_up_to:
        return replace(run, test_scheme="every fold", n_test=sum(sizes))
    return replace(run, test_scheme="one fold", n_test=sizes[0])


def _validate_name(run: Run, store: Store) -> None:
    """Raise UsageError if the data set name of `run` belongs to another file in `store`.

    A file with the same path or the same content counts as the same file.
    """
    stored = []
    with suppress(DamagedFileError):  # the run is about to repair it
        stored = [
            other for other in store.load_runs() if other.dataset == run.dataset and other.path
        ]
    if stored and not any(run.path == other.path or run.digest == other.digest for other in stored):
        raise UsageError(
            f"the name {run.dataset!r} belongs to another file in these results. "
            "Give this file a different name with --name."
        )
