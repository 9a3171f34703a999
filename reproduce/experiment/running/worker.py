"""Computing a batch's records. This module uses no file, so a worker can run on any machine."""

import dataclasses
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress

import numpy as np
from joblib import parallel_config
from msgspec.structs import replace
from numba.core import event
from threadpoolctl import ThreadpoolController

from reproduce.errors import format_exception
from reproduce.experiment.running.task_queue import Batch
from reproduce.io.dataset import Dataset, Matrix, hash_rows
from reproduce.methods.registry import METHODS
from reproduce.model_selection import embedding
from reproduce.model_selection.fit_cache import FitCache
from reproduce.model_selection.fitting import fit_estimators
from reproduce.model_selection.method import Estimator, import_estimator
from reproduce.model_selection.nested_cv import NestedCV
from reproduce.model_selection.task import FoldAssignment, PipelineSpec, Step, Task
from reproduce.model_selection.trace import trace_iterations
from reproduce.stats.estimates import ERROR
from reproduce.storage.arrays import (
    Arrays,
    TaskArrays,
    deserialize_arrays,
    get_fitted_state,
    serialize_arrays,
    set_fitted_state,
)
from reproduce.storage.records import Provenance, Record, Repeat

_WIDE_DATA_SIZE = 250_000
_MAX_PLOTTED_SAMPLES, _MAX_PLOTTED_DIMENSIONS = 1500, 10  # for figures without a summary
_THREAD_POOLS = ThreadpoolController()


def compute_batch(
    batch: Batch,
    dataset: Dataset,
    stored: Sequence[Record],
    save_record: Callable[[Record], None],
    caches: dict[FoldAssignment, FitCache] | None = None,
) -> dict[str, str]:
    """Pass each new record to `save_record`. Return the failed tasks' reasons, by their keys.

    The steps in `stored` are restored, not fitted again. `caches` carries the preprocessed folds
    to a worker's next batch.
    """
    failures, assignment = {}, batch.tasks[0].assignment
    cache = (caches or {}).get(assignment) or FitCache(dataset, assignment)
    stored_keys = {record.key for record in stored}
    if caches is not None:
        caches.clear()
    for record in (record for record in stored if record.method and not record.refit):
        estimator = import_estimator(METHODS[str(record.method)].estimator)(**record.parameters)
        set_fitted_state(estimator, deserialize_arrays(record.npz))
        cache.stored[record.key] = estimator, record.metrics
    # Under joblib's default backend, a method's n_jobs would count as 1 in a daemon process.
    with _THREAD_POOLS.limit(limits=1), parallel_config("threading"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for task in batch.tasks:
            try:
                if task.timed:  # an untimed first pass loads the compiled code
                    NestedCV(task, FitCache(dataset, assignment))
                records = list(_iter_records(NestedCV(task, cache), stored_keys))
            except (Exception, SystemExit) as error:
                failures[task.key] = format_exception(error)
                continue
            for record in records:
                save_record(record)
                stored_keys.add(record.key)
    if caches is not None and dataset.schema:  # the papers' data needs little preprocessing
        cache.keep_preprocessing()
        caches[assignment] = cache
    return failures


class _CompilationGuard(event.Listener):
    """Interrupts a compilation, which numba starts only for a function that is not in its cache."""

    def on_start(self, event: event.Event) -> None:
        raise InterruptedError

    def on_end(self, event: event.Event) -> None:
        pass


def compile_steps(steps: list[Step], n_classes: int, cache_only: bool) -> bool:
    """Fit and apply each step on toy data, so that numba caches its machine code on disk.

    If `cache_only`, return False instead of compiling anything.
    """
    labels = np.arange(60) % min(n_classes, 3)
    X = np.random.RandomState(0).normal(size=(60, 4)) + labels[:, None]
    guard = event.install_listener("numba:compile", _CompilationGuard())
    with suppress(InterruptedError), guard if cache_only else nullcontext():
        for step in (step.with_params({}) for step in steps):
            dim = {step.method.dim_parameter: 2} if step.method.dim_parameter in step.params else {}
            step = dataclasses.replace(step, params={**step.params, **dim})
            with suppress(ValueError):  # the run's parameters may not suit so few samples
                fit_estimators(step, X, labels, 0, ERROR, all_orderings=False)[0][0].predict(X)
        return True
    return False


def _iter_records(cv: NestedCV, stored_keys: set[str]) -> Iterator[Record]:
    """Yield the records of `cv`: its training data, its fitted steps, and then its task.

    The task's record is last, so that the records it refers to are stored before it. Training data
    and transformers whose keys are in `stored_keys` are skipped.
    """
    task, (spec, pipeline) = cv.task, cv.refit_pipeline()
    arrays, metrics = _collect_arrays(cv, spec), _collect_metrics(cv, spec)
    reducer = spec[: len(task.transformers)]
    if reducer in cv.cache.iterates and task.test_scheme == "given":
        metrics["trace"], arrays.snapshots = trace_iterations(cv, reducer, _MAX_PLOTTED_SAMPLES)
        arrays.snapshot_labels = cv.cache.get_labels(reducer)[:_MAX_PLOTTED_SAMPLES]

    transformers = [spec[: end + 1] for end in range(len(task.transformers))]
    if not all(step.method.is_storable for step in reducer.steps) or not (
        task.dim or task.is_storable
    ):
        transformers = []
    if task.stores_model and spec[:0].key not in stored_keys:
        yield _make_training_data_record(spec[:0], cv.cache)
    for index, prefix in enumerate(transformers):
        if prefix.key not in stored_keys:
            yield _make_step_record(prefix, pipeline[index], cv.cache)
    if task.stores_model and task.is_storable and task.classifier:
        yield _make_step_record(spec, pipeline[-1], cv.cache)
    keys = tuple(prefix.key for prefix in transformers)
    repeat = Repeat(
        scores=arrays.test.compute_scores(cv.cache.dataset.y_train),
        params={f"{step.name}.{k}": v for step in spec.steps for k, v in step.params.items()},
        fold_params=tuple(fold.best_params for fold in cv.outer_folds),
        metrics=metrics,
        score=task.key,
        transformer_keys=keys,
        model_keys=tuple(dict.fromkeys([*keys, spec.key])) if task.is_storable else (),
        training_data_key=spec[:0].key,
    )
    yield replace(_make_record(task, arrays.to_arrays()), repeat=repeat)


def _collect_arrays(cv: NestedCV, final: PipelineSpec) -> TaskArrays:
    task, cache = cv.task, cv.cache
    arrays = TaskArrays(test=cv.test_predictions, classes=np.array(cache.dataset.classes))
    _add_embedding(arrays, cv, final[: len(task.transformers)])
    if not task.always_validates:
        return arrays
    # Model selection and the summary need the remaining arrays.
    indices = [cache.get_indices(fold.spec, fold.split) for fold in cv.outer_folds]
    arrays.test_indices = np.concatenate(indices)
    if validation := cv.predict_validation():
        arrays.validation, arrays.brier_scores = validation[0], validation[1].astype(np.float32)
        if task.is_storable and (calibration := cv.calibrate_pipeline()):
            arrays.calibration_slope = np.array(calibration.slope)
            arrays.calibration_biases = calibration.biases
            arrays.decision_weights = np.asarray(calibration.decision_weights)
            probabilities = [np.asarray(fold.probabilities, np.float32) for fold in cv.outer_folds]
            arrays.probabilities = np.vstack(probabilities)
    if len(task.transformers) == 2 and final.steps[1].method.is_linear:
        _add_selected_features(arrays, cv, final[:2])
    return arrays


def _add_embedding(arrays: TaskArrays, cv: NestedCV, reducer: PipelineSpec) -> None:
    """Add the test samples to `arrays`, in the coordinates of the final `reducer`.

    A summary's score plot needs two axes of every sample. Other figures need only a subsample.
    """
    task, labels = cv.task, arrays.test.labels
    if (points := embedding.embed_test_samples(cv, reducer)) is None:
        return
    if task.dim and task.always_validates:
        arrays.embedding, arrays.embedding_labels = points[:, :2].astype(np.float32), labels
        is_in_sample = embedding.is_unsupervised(reducer) and task.test_scheme != "given"
        arrays.is_in_sample = np.array(is_in_sample)
        arrays.class_covariances = embedding.compute_class_covariances(cv.cache, reducer)
        arrays.explained_variance = embedding.compute_explained_variance(cv.cache, reducer)
    elif points.shape[1] <= _MAX_PLOTTED_DIMENSIONS:
        n_plotted = min(len(points), _MAX_PLOTTED_SAMPLES)
        indices = np.linspace(0, len(points) - 1, n_plotted).astype(int)
        arrays.embedding = points[indices].astype(np.float32)
        arrays.embedding_labels = labels[indices]


def _add_selected_features(arrays: TaskArrays, cv: NestedCV, final: PipelineSpec) -> None:
    """Add the data's features that a sparse reducer selects, the most often selected first."""
    cache = cv.cache
    if not getattr(cache.fit_step(final), "max_features", None):
        return
    selected, *by_fold = (
        np.unique(cache.get_input_columns(spec)[cache.fit_step(spec).get_support()])
        for spec in (final, *(fold.spec[:2] for fold in cv.outer_folds))
    )
    counts = np.bincount(np.concatenate(by_fold), minlength=len(cache.dataset.features))
    arrays.selection_frequencies = (counts / len(by_fold)).astype(np.float32)
    arrays.selected_features = selected[np.argsort(-counts[selected], kind="stable")]


def _collect_metrics(cv: NestedCV, final: PipelineSpec) -> dict[str, object]:
    task, predictions = cv.task, cv.test_predictions
    metrics = dict(cv.cache.metrics.get(final[: len(task.transformers)], {}))
    if task.classifier:
        classifier_metrics = dict(cv.cache.metrics[final])
        metrics |= {"train_seconds": classifier_metrics.pop("fit_seconds")} | classifier_metrics
    if any(split.max_samples for splits in cv.inner_splits.values() for split in splits):
        metrics["tuning_rows"] = task.cv.tuning_rows
    metrics["predict_seconds"] = sum(fold.predict_seconds for fold in cv.outer_folds)
    errors = 100 * (predictions.predicted != predictions.labels).mean(axis=1)
    return metrics | {"errors": errors.tolist()}


def _is_wide(X: Matrix) -> bool:
    return isinstance(X, np.ndarray) and X.shape[1] > len(X) and X.size > _WIDE_DATA_SIZE


def _make_training_data_record(spec: PipelineSpec, cache: FitCache) -> Record:
    X = cache.transform(spec)
    arrays = {"row_hashes": hash_rows(X)}
    if _is_wide(cache.dataset.X_train):
        origin = np.nan_to_num(X[0])  # offsets from it keep their precision in float32
        offsets = (X - origin).astype(np.float32)
        arrays |= {"origin": origin, "offsets": offsets, "labels": cache.get_labels(spec)}
    return _make_record(spec, arrays)


def _make_step_record(spec: PipelineSpec, estimator: Estimator, cache: FitCache) -> Record:
    """Make a fitted step's record.

    On wide data, each kernel method would store its own copy of most samples. Those fits are
    fast, so the samples are stored once and the step is refitted when it is loaded.
    """
    arrays, X, step = get_fitted_state(estimator), cache.dataset.X_train, spec.steps[-1]
    holds_samples = not (step.method.is_linear or hasattr(estimator, "sources_"))
    is_large = sum(array.size for array in arrays.values()) > X.size / 5
    refit = _is_wide(X) and holds_samples and is_large and spec.stopping_fold is None
    return replace(
        _make_record(spec, {} if refit else arrays),
        method=step.name,
        parameters=estimator.get_params(deep=False),
        metrics=cache.metrics[spec],
        refit=refit,
    )


def _make_record(source: Task | PipelineSpec, arrays: Arrays) -> Record:
    provenance, npz = Provenance.from_environment(), serialize_arrays(arrays)
    return Record(key=source.key, description=source.description, provenance=provenance, npz=npz)
