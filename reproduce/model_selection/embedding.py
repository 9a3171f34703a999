"""The test samples of all outer folds, reduced into one coordinate system for a score plot.

A supervised reducer separates even random classes of its own training samples, so each sample is
reduced by the fold that held it out, and the folds are then aligned. Nothing here feeds back into a
fit or a selection.
"""

import numpy as np
from scipy import sparse
from scipy.linalg import orthogonal_procrustes

from reproduce.model_selection.fit_cache import FitCache
from reproduce.model_selection.fitting import compute_variances
from reproduce.model_selection.nested_cv import OuterFold
from reproduce.model_selection.splitters import Split
from reproduce.model_selection.task import PipelineSpec
from reproduce.numerics.compiled import Array


def is_unsupervised(spec: PipelineSpec) -> bool:
    """Return whether no step of `spec` uses the labels. The first step is the preprocessor."""
    return not any(step.method.is_supervised for step in spec.steps[1:])


def embed_test_samples(
    cache: FitCache, outer_folds: list[OuterFold], final: PipelineSpec, *, is_reduced: bool
) -> Array | None:
    """Return the test samples of `outer_folds` in the coordinates of the transformers `final`.

    An unsupervised reducer cannot overfit the classes, so `final` itself reduces every sample.
    Return None if the samples are sparse, or if they are unreduced and each fold has its own
    preprocessing.
    """
    parts = []
    for fold in outer_folds:
        spec = fold.spec[: len(final.steps)]
        if spec == final or (is_reduced and is_unsupervised(final)):
            parts.append(cache.transform(final, fold.split))
        elif is_reduced:
            parts.append(_align_fold(cache, spec, fold.split, final))
    return np.vstack(parts) if parts and not sparse.issparse(parts[0]) else None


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


def compute_class_covariances(cache: FitCache, spec: PipelineSpec) -> Array:
    """Return the covariance of each class's indicator with each axis of the reducer `spec`."""
    scores = cache.transform(spec)
    covariances = np.zeros((len(cache.dataset.classes), scores.shape[1]))
    np.add.at(covariances, cache.get_labels(spec), (scores - scores.mean(axis=0)) / len(scores))
    return covariances


def compute_explained_variance(cache: FitCache, spec: PipelineSpec) -> Array:
    """Return the fraction of the input variance that each of the first two axes of `spec` explains.

    The second axis counts only what the first leaves. This is PCA's explained variance ratio, and
    the R²X of PLS. The result is empty if the reducer is nonlinear or follows another reducer.
    """
    *earlier, last = spec.steps
    if not last.method.is_linear or any(s.method.dim_parameter in s.params for s in earlier):
        return np.empty(0)
    X, scores = cache.get_inputs(spec), cache.transform(spec)[:, :2]
    axes, triangle = np.linalg.qr(scores - scores.mean(axis=0))
    norms = np.abs(triangle.diagonal())
    explained = ((X.T @ axes) ** 2).sum(axis=0) * (norms > 1e-9 * norms.max())
    return explained / (len(scores) * compute_variances(X).sum() or 1)
