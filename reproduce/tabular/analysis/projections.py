"""The parts of an analysis that come from PCA and PLS-DA: outlier distances, and VIP."""

from dataclasses import replace
from typing import Any

import numpy as np

from reproduce.io.dataset import Dataset, Matrix, hash_rows
from reproduce.model_selection.fit_cache import FitCache
from reproduce.model_selection.splitters import Split, assign_folds
from reproduce.model_selection.task import PipelineSpec, Task
from reproduce.numerics.compiled import Array
from reproduce.reducers.linear import PCA, PLS
from reproduce.stats.outliers import N_COMPONENTS, OutlierModel, compute_limit
from reproduce.tabular.analysis.results import count_vip_components


def analyze_projections(task: Task, dataset: Dataset) -> dict[str, Any]:
    """Return the fields of an Analysis on outliers and VIP, after the preprocessing of `task`."""
    cache = FitCache(dataset, task.assignment)
    final = task.make_spec({}, None, excluded_folds=task.protocol.final_excluded_folds)[:1]
    X, labels = cache.transform(final), cache.get_labels(final)
    t2, q_residual = _cross_validate_distances(final, dataset)
    # Equal rows count once. With discrete features, they would leave the distances no spread.
    distinct = np.unique(hash_rows(dataset.X_train), return_index=True)[1]
    limits = np.array([compute_limit(t2[distinct]), compute_limit(q_residual[distinct])])
    is_inlier = (t2 <= limits[0]) & (q_residual <= limits[1])
    # Outliers are excluded: a component would fit them, and similar new samples would then pass.
    model = _fit_outlier_model(X[is_inlier[cache.get_indices(final)]])
    if task.protocol.has_test_set:
        t2, q_residual, *_ = model.compute_distances(cache.transform(final, Split(())))
    # A feature's VIP joins those of its one-hot columns and indicators, as a root sum of squares.
    squared_vip = _compute_squared_vip(X, labels, count_vip_components(len(dataset.classes)))
    return {
        "t2": t2,
        "q_residual": q_residual,
        "n_training_outliers": int(np.sum(~is_inlier)),
        "distance_limits": limits,
        "pca_mean": model.mean,
        "pca_components": model.components,
        "pca_variances": model.variances,
        "vip": np.sqrt(np.bincount(cache.fit_step(final).estimator.sources_, squared_vip)),
    }


def _cross_validate_distances(preprocessor: PipelineSpec, dataset: Dataset) -> Array:
    """Return the training samples' T² and Q, each from a model that was fitted without its fold.

    On wide data, a PCA model fits its own samples too well, and a component would fit an outlier.
    """
    assignment = replace(preprocessor.assignment, first=None)
    # The samples that no outer fold can test are held out with the first fold.
    folds = np.maximum(assign_folds(dataset, assignment), 0)
    cache, distances = FitCache(dataset, assignment, folds), np.zeros((2, len(folds)))
    for fold in range(folds.max() + 1 if folds.any() else 0):
        spec = replace(preprocessor, excluded_folds=(fold,))
        model = _fit_outlier_model(cache.transform(spec))
        X_test = cache.transform(spec, Split((fold,), fold))
        distances[:, folds == fold] = model.compute_distances(X_test)[:2]
    return distances


def _fit_outlier_model(X: Matrix) -> OutlierModel:
    """Return a PCA model of X, with fewer components than the rank of X so that Q is not zero."""
    if X.shape[0] < 2:
        return OutlierModel(np.zeros(X.shape[1]), np.empty((0, X.shape[1])), np.empty(0))
    pca = PCA(min(N_COMPONENTS + 1, *X.shape)).fit(X)
    variances = pca.transform(X).var(axis=0, ddof=1)
    count = max(np.count_nonzero(variances > 1e-9 * variances[0]) - 1, 0)
    return OutlierModel(pca.mean_, pca.components_[:count], variances[:count])


def _compute_squared_vip(X: Matrix, labels: Array, n_components: int) -> Array:
    """Return the square of each column's variable importance in projection, whose mean is 1.

    It is the mean of the column's squared weights in `n_components` PLS components of X. Each
    component is weighted by the variance of the one-hot `labels` that it explains.
    """
    pls = PLS(min(n_components, X.shape[1])).fit(X, labels)
    scores, one_hot = pls.transform(X), np.eye(labels.max() + 1)[labels]
    explained = np.nan_to_num(((one_hot.T @ scores) ** 2).sum(axis=0) / (scores**2).sum(axis=0))
    # The weights are the orthonormal basis of the rotations, in their order.
    weights = np.linalg.qr(pls.components_.T)[0]
    return X.shape[1] * weights**2 @ explained / explained.sum()
