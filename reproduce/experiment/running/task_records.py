"""The records that a cross-validated task stores: its results, and its final model's steps."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from reproduce.io.dataset import Matrix, hash_rows
from reproduce.model_selection import embedding
from reproduce.model_selection.fit_cache import FitCache
from reproduce.model_selection.fitting import FittedStep
from reproduce.model_selection.nested_cv import CrossValidation, join_outer_folds
from reproduce.model_selection.task import PipelineSpec, Task
from reproduce.model_selection.trace import trace_iterations
from reproduce.storage.arrays import Arrays, TaskArrays, get_fitted_state, serialize_arrays
from reproduce.storage.records import Provenance, Record, Repeat

_WIDE_DATA_SIZE = 250_000  # values
_MAX_PLOTTED_SAMPLES, _MAX_PLOTTED_DIMENSIONS = 1500, 10  # if only a subsample's scores are stored


def iter_records(
    task: Task, cv: CrossValidation, cache: FitCache, stored_keys: set[str]
) -> Iterator[Record]:
    """Yield the records of `task`: its training data, its fitted steps, and then its results.

    The results are last, so that the records they refer to are stored before them. Training data
    and transformers whose keys are in `stored_keys` are skipped.
    """
    spec, reducer = cv.spec, cv.spec[: len(task.transformers)]
    predictions = join_outer_folds(fold.predictions for fold in cv.outer_folds)
    arrays = TaskArrays(test=predictions, classes=np.array(cache.dataset.classes))
    _add_embedding(arrays, task, cv, cache)
    if task.protocol.stores_diagnostics:
        _add_diagnostics(arrays, task, cv, cache)

    metrics = dict(cache.fit_step(reducer).metrics) if reducer.steps else {}
    if task.classifier:
        classifier_metrics = dict(cv.last_step.metrics)
        metrics |= {"train_seconds": classifier_metrics.pop("fit_seconds")} | classifier_metrics
    if cv.is_subsampled:
        metrics["tuning_rows"] = task.protocol.cv.tuning_rows
    metrics["predict_seconds"] = sum(fold.predict_seconds for fold in cv.outer_folds)
    metrics["errors"] = (100 * (predictions.predicted != predictions.labels).mean(axis=1)).tolist()
    if reducer.steps and cache.fit_step(reducer).iterates and task.protocol.has_test_set:
        split, size = cv.outer_folds[0].split, _MAX_PLOTTED_SAMPLES
        metrics["trace"], arrays.snapshots = trace_iterations(cache, reducer, split, size)
        arrays.snapshot_labels = cache.get_labels(reducer)[:size]

    transformers = []
    if all(step.method.is_storable for step in reducer.steps) and (task.dim or task.is_storable):
        transformers = [spec[: end + 1] for end in range(len(reducer.steps))]
    if task.stores_model and spec[:0].key not in stored_keys:
        yield _make_training_data_record(spec[:0], cache)
    for prefix in transformers:
        if prefix.key not in stored_keys:
            yield _make_step_record(prefix, cache.fit_step(prefix), cache)
    if task.stores_model and task.is_storable and task.classifier:
        yield _make_step_record(spec, cv.last_step, cache)
    keys = tuple(prefix.key for prefix in transformers)
    repeat = Repeat(
        scores=predictions.compute_scores(cache.dataset.y_train),
        params={f"{step.name}.{k}": v for step in spec.steps for k, v in step.params.items()},
        fold_params=tuple(fold.best_params for fold in cv.outer_folds),
        metrics=metrics,
        score=task.key,
        transformer_keys=keys,
        model_keys=tuple(dict.fromkeys([*keys, spec.key])) if task.is_storable else (),
        training_data_key=spec[:0].key,
    )
    yield replace(_make_record(task, arrays.to_arrays()), repeat=repeat)


def _add_embedding(arrays: TaskArrays, task: Task, cv: CrossValidation, cache: FitCache) -> None:
    """Add the test samples to `arrays`, in the coordinates of the final reducer.

    A summary's score plot needs two axes of every sample. Other figures need only a subsample.
    """
    reducer, labels = cv.spec[: len(task.transformers)], arrays.test.labels
    points = embedding.embed_test_samples(cache, cv.outer_folds, reducer, is_reduced=bool(task.dim))
    if points is None:
        return
    if task.dim and task.protocol.stores_diagnostics:
        arrays.embedding, arrays.embedding_labels = points[:, :2].astype(np.float32), labels
        is_in_sample = embedding.is_unsupervised(reducer) and not task.protocol.has_test_set
        arrays.is_in_sample = np.array(is_in_sample)
        arrays.class_covariances = embedding.compute_class_covariances(cache, reducer)
        arrays.explained_variance = embedding.compute_explained_variance(cache, reducer)
    elif points.shape[1] <= _MAX_PLOTTED_DIMENSIONS:
        n_plotted = min(len(points), _MAX_PLOTTED_SAMPLES)
        indices = np.linspace(0, len(points) - 1, n_plotted).astype(int)
        arrays.embedding = points[indices].astype(np.float32)
        arrays.embedding_labels = labels[indices]


def _add_diagnostics(arrays: TaskArrays, task: Task, cv: CrossValidation, cache: FitCache) -> None:
    """Add to `arrays` what model selection and the summary need."""
    folds = cv.outer_folds
    arrays.test_indices = np.concatenate([cache.get_indices(f.spec, f.split) for f in folds])
    if len(validations := [fold.validation for fold in folds if fold.validation]) == len(folds):
        arrays.validation = join_outer_folds(v.predictions for v in validations)
        arrays.brier_scores = np.concatenate(
            [v.brier_scores for v in validations], dtype=np.float32
        )
    if cv.calibration:
        arrays.calibration_slope = np.array(cv.calibration.slope)
        arrays.calibration_biases = cv.calibration.biases
        arrays.decision_weights = np.asarray(cv.calibration.decision_weights)
        arrays.probabilities = np.vstack([np.asarray(f.probabilities, np.float32) for f in folds])
    is_linear = len(task.transformers) == 2 and cv.spec.steps[1].method.is_linear
    if is_linear and getattr(cache.fit_step(cv.spec[:2]).estimator, "max_features", None):
        selected, *by_fold = (
            np.unique(cache.get_input_columns(spec)[cache.fit_step(spec).estimator.get_support()])
            for spec in (cv.spec[:2], *(fold.spec[:2] for fold in folds))
        )
        counts = np.bincount(np.concatenate(by_fold), minlength=len(cache.dataset.features))
        arrays.selection_frequencies = (counts / len(by_fold)).astype(np.float32)
        arrays.selected_features = selected[np.argsort(-counts[selected], kind="stable")]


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


def _make_step_record(spec: PipelineSpec, fit: FittedStep, cache: FitCache) -> Record:
    """Return the record of `fit`, which is the last step of `spec`.

    On wide data, each kernel method would store its own copy of most samples. Those fits are
    fast, so the samples are stored once and the step is refitted when it is loaded.
    """
    arrays, X, step = get_fitted_state(fit.estimator), cache.dataset.X_train, spec.steps[-1]
    holds_samples = not (step.method.is_linear or hasattr(fit.estimator, "sources_"))
    is_large = sum(array.size for array in arrays.values()) > X.size / 5
    refit = _is_wide(X) and holds_samples and is_large and spec.stopping_fold is None
    return replace(
        _make_record(spec, {} if refit else arrays),
        method=step.name,
        parameters=fit.estimator.get_params(deep=False),
        metrics=fit.metrics,
        refit=refit,
    )


def _make_record(source: Task | PipelineSpec, arrays: Arrays) -> Record:
    provenance, npz = Provenance.from_environment(), serialize_arrays(arrays)
    return Record(key=source.key, description=source.description, provenance=provenance, npz=npz)
