"""Reduced samples for the figures. Nothing here feeds back into a fit or a selection."""

import numpy as np
from scipy import sparse
from scipy.linalg import orthogonal_procrustes
from scipy.spatial.distance import pdist

from reproduce.classifiers.svm.linear import predict_labels
from reproduce.io.dataset import Matrix
from reproduce.model_selection.fit_cache import FitCache
from reproduce.model_selection.fitting import compute_variances
from reproduce.model_selection.nested_cv import NestedCV, OuterFold
from reproduce.model_selection.task import PipelineSpec
from reproduce.numerics.compiled import Array
from reproduce.reducers.class_points import embed_samples
from reproduce.reducers.mac.steps import Hyperplanes
from reproduce.storage.arrays import TaskArrays

_MAX_SAMPLES, _MAX_DIMENSIONS = 1500, 10


def add_embedding(arrays: TaskArrays, cv: NestedCV, final: PipelineSpec) -> None:
    """Add the reduced test samples of all outer folds, in the coordinates of the `final` model.

    A summary's score plot needs two axes of every sample. Other figures need a subsample.
    """
    task, cache, parts = cv.task, cv.cache, []
    reference = final[: len(task.transformers)]
    for fold in cv.outer_folds:
        spec = fold.spec[: len(task.transformers)]
        if spec == reference:
            parts.append(cache.transform(spec, fold.split))
        elif task.dim:
            parts.append(_align_fold(cache, fold, spec, reference))
    if not parts or sparse.issparse(parts[0]):
        return
    if task.dim and task.always_validates:
        arrays.embedding = np.vstack(parts)[:, :2].astype(np.float32)
        arrays.embedding_labels = arrays.test.labels
        if reference.steps[-1].method.is_linear and not _has_reducer(reference[:-1]):
            scores = cache.transform(reference)[:, :2]
            arrays.explained_variance = _compute_explained_variance(
                cache.get_inputs(reference), scores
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
    cache: FitCache, fold: OuterFold, spec: PipelineSpec, reference: PipelineSpec
) -> Array:
    """Map a fold's test samples to the reference's coordinates, without their true labels.

    Each fold has its own axes, so a Procrustes rotation matches its training samples. A supervised
    reducer may also arrange the classes in another order, so a test sample then moves by the mean
    residual of the class whose probability is over 0.5. If none is, it moves by the expected
    residual, as that of its predicted class would split noise into clusters.
    """
    reducer, reference_reducer = cache.fit_step(spec), cache.fit_step(reference)
    if hasattr(reducer, "class_points_") and len(reducer.classes_) == len(
        reference_reducer.classes_
    ):
        probabilities = reducer.predict_proba(cache.get_inputs(spec, fold.split))
        return embed_samples(probabilities, reference_reducer.class_points_)
    shared, in_source, in_target = np.intersect1d(
        cache.get_indices(spec), cache.get_indices(reference), return_indices=True
    )
    source, target = cache.transform(spec)[in_source], cache.transform(reference)[in_target]
    whitening, _ = _compute_whitening(source)
    target_whitening, coloring = _compute_whitening(target)
    source_mean, target_mean = source.mean(axis=0), target.mean(axis=0)
    rotation = orthogonal_procrustes(
        (source - source_mean) @ whitening, (target - target_mean) @ target_whitening
    )[0]

    def map_points(points: Array) -> Array:
        return (points - source_mean) @ whitening @ rotation @ coloring + target_mean

    points = map_points(cache.transform(spec, fold.split))
    if fold.probabilities is None or not spec.steps[-1].method.is_supervised:
        return points
    labels = cache.dataset.y_train[shared]
    shifts = np.zeros((len(cache.dataset.classes), target.shape[1]))
    np.add.at(shifts, labels, target - map_points(source))
    shifts /= np.maximum(np.bincount(labels, minlength=len(shifts)), 1)[:, None]
    is_likely = fold.probabilities > 0.5
    weights = np.where(is_likely.any(axis=1, keepdims=True), is_likely, fold.probabilities)
    return points + weights @ shifts


def _compute_whitening(points: Array) -> tuple[Array, Array]:
    """Return the matrix that gives the points unit covariance, and its pseudo-inverse."""
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(points, rowvar=False)))
    is_nonzero = variances > 1e-12 * variances.max()
    scales = np.sqrt(np.where(is_nonzero, variances, 1))
    return axes / scales * is_nonzero, (axes * scales * is_nonzero).T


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
