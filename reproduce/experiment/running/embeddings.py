"""Reduced samples for the figures. Nothing here feeds back into a fit or a selection."""

import numpy as np
from scipy import sparse
from scipy.linalg import orthogonal_procrustes
from scipy.spatial.distance import pdist

from reproduce.classifiers.svm.linear import predict_labels
from reproduce.io.dataset import Matrix
from reproduce.model_selection.fit_cache import FitCache
from reproduce.model_selection.fitting import compute_variances
from reproduce.model_selection.nested_cv import NestedCV
from reproduce.model_selection.splitters import Split
from reproduce.model_selection.task import PipelineSpec
from reproduce.numerics.compiled import Array
from reproduce.reducers.mac.steps import Hyperplanes
from reproduce.storage.arrays import TaskArrays

_MAX_SAMPLES, _MAX_DIMENSIONS = 1500, 10


def add_embedding(arrays: TaskArrays, cv: NestedCV, final: PipelineSpec) -> None:
    """Add the reduced test samples of all outer folds, in the coordinates of the `final` model.

    A summary's score plot needs two axes of every sample. Other figures need a subsample.
    """
    task, cache, parts = cv.task, cv.cache, []
    reference = final[: len(task.transformers)]
    # A reducer that uses no label cannot overfit the classes, so its fit to all samples is plotted.
    is_unsupervised = not any(step.method.is_supervised for step in reference.steps[1:])
    for fold in cv.outer_folds:
        spec = fold.spec[: len(task.transformers)]
        if spec == reference or (task.dim and is_unsupervised):
            parts.append(cache.transform(reference, fold.split))
        elif task.dim:
            parts.append(_align_fold(cache, spec, fold.split, reference))
    if not parts or sparse.issparse(parts[0]):
        return
    if task.dim and task.always_validates:
        arrays.embedding = np.vstack(parts)[:, :2].astype(np.float32)
        arrays.embedding_labels = arrays.test.labels
        arrays.is_in_sample = np.array(is_unsupervised and task.test_scheme != "given")
        scores = cache.transform(reference)
        arrays.class_covariances = np.zeros((len(cache.dataset.classes), task.dim))
        deviations = (scores - scores.mean(axis=0)) / len(scores)
        np.add.at(arrays.class_covariances, cache.get_labels(reference), deviations)
        if reference.steps[-1].method.is_linear and not _has_reducer(reference[:-1]):
            arrays.explained_variance = _compute_explained_variance(
                cache.get_inputs(reference), scores[:, :2]
            )
    elif parts[0].shape[1] <= _MAX_DIMENSIONS:
        points, labels = np.vstack(parts), arrays.test.labels
        indices = np.linspace(0, len(points) - 1, min(len(points), _MAX_SAMPLES)).astype(int)
        arrays.embedding = points[indices].astype(np.float32)
        arrays.embedding_labels = labels[indices]


def _has_reducer(spec: PipelineSpec) -> bool:
    return any(step.method.dim_parameter in step.params for step in spec.steps)


def _compute_explained_variance(X: Matrix, scores: Array) -> Array:
    """Return the fraction of the variance of X that each score explains beyond the earlier ones.

    This is PCA's explained variance ratio, and the R²X of PLS.
    """
    axes, triangle = np.linalg.qr(scores - scores.mean(axis=0))
    norms = np.abs(triangle.diagonal())
    explained = ((X.T @ axes) ** 2).sum(axis=0) * (norms > 1e-9 * norms.max())
    return explained / (len(scores) * compute_variances(X).sum() or 1)


def _align_fold(
    cache: FitCache, spec: PipelineSpec, split: Split, reference: PipelineSpec
) -> Array:
    """Return the test samples of `split`, reduced by `spec` and rotated to match `reference`.

    Each fold's reducer has its own axes. Orthogonal Procrustes analysis finds the rotation or
    reflection that best matches the two reducers' centred scores of the fold's training samples.
    All test samples get that one map, so neither a true nor a predicted class moves a sample.
    """
    _, in_source, in_target = np.intersect1d(
        cache.get_indices(spec), cache.get_indices(reference), return_indices=True
    )
    source, target = cache.transform(spec)[in_source], cache.transform(reference)[in_target]
    source_mean, target_mean = source.mean(axis=0), target.mean(axis=0)
    rotation, _ = orthogonal_procrustes(source - source_mean, target - target_mean)
    return (cache.transform(spec, split) - source_mean) @ rotation + target_mean


def add_snapshots(arrays: TaskArrays, cv: NestedCV, spec: PipelineSpec) -> list[dict[str, object]]:
    """Add the reduced training samples after each iteration, and return each one's measures."""
    cache, split = cv.cache, cv.outer_folds[0].split
    X, y = cache.get_inputs(spec), cache.get_labels(spec)
    X_test, y_test = cache.get_inputs(spec, split), cache.get_labels(spec, split)
    trace, snapshots = [], []
    for iteration, (model, seconds) in enumerate(cache.iterates[spec]):
        latent, test_latent = model.transform(X), model.transform(X_test)
        train, test = _measure_geometry(latent, y), _measure_geometry(test_latent, y_test)
        objective = float(model.objective_curve_[-1]) if iteration else None
        # `predict` would evaluate the basis functions a second time.
        scores = Hyperplanes(model.svm_coef_, model.intercept_).compute_scores(test_latent)
        test["error"] = 100 * float(np.mean(model.classes_[predict_labels(scores)] != y_test))
        trace.append(
            {
                "iteration": iteration,
                "train": train | {"seconds": seconds, "objective": objective},
                "test": test,
            }
        )
        snapshots.append(latent[:_MAX_SAMPLES, :2].astype(np.float32))
    arrays.snapshots, arrays.snapshot_labels = np.array(snapshots), y[:_MAX_SAMPLES]
    return trace


def _measure_geometry(latent: Array, labels: Array) -> dict[str, float]:
    """Return the within-to-between scatter ratio, and the centroid distances' relative spread."""
    classes, codes = np.unique(labels, return_inverse=True)
    centroids = np.array([latent[codes == k].mean(axis=0) for k in range(len(classes))])
    within = ((latent - centroids[codes]) ** 2).sum()
    between = ((centroids[codes] - latent.mean(axis=0)) ** 2).sum()
    edges = pdist(centroids)
    return {"scatter": float(within / between), "irregularity": float(edges.std() / edges.mean())}
