"""Selection of RBF centers: by plain k-means, or concentrated at class boundaries."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from reproduce.numerics.compiled import Array
from reproduce.reducers.rbf.network import RidgeRegression
from reproduce.reducers.threads import Mapper

PILOT_FRACTION = 0.25
SAMPLES_PER_CENTER = 2
LLOYD_STEPS = 3
MAX_LLOYD_STEPS = 100  # the limit for plain k-means, which runs to convergence
POWER = 8  # a sample's sampling weight is its margin violation to this power


def compute_k_means_centers(X: Any, n_centers: int, rng: np.random.RandomState) -> Any:
    """Return at most `n_centers` k-means centers of `X`, seeded by `rng` and sparse if `X` is."""
    return X if n_centers >= X.shape[0] else _run_k_means(X, n_centers, rng, MAX_LLOYD_STEPS)


def choose_centers(
    X: Any,
    labels: Array,
    n_centers: int,
    gamma: float,
    ridge: float,
    rng: np.random.RandomState,
    mapper: Mapper = map,
) -> Any:
    """Return at most `n_centers` centers near the class boundaries of `X`, sparse if `X` is.

    A pilot network on a fraction of the centers, with `gamma` and `ridge`, finds the samples whose
    `labels` are hard to predict. The remaining centers cluster a subsample of those, much as an SVM
    keeps its support vectors. `rng` seeds the sampling, and `mapper` distributes the work.
    """
    if n_centers >= len(labels):
        return X
    n_pilot = max(int(PILOT_FRACTION * n_centers), labels.max() + 1)
    if n_pilot >= n_centers:
        return _cluster_by_class(X, labels, n_centers, rng)
    pilot = _cluster_by_class(X, labels, n_pilot, rng)
    one_hot = labels[:, None] == np.arange(labels.max() + 1)
    scores = RidgeRegression(X, pilot, gamma, ridge, mapper).fit(one_hot.astype(float)).outputs
    margins = scores[one_hot] - np.where(one_hot, -np.inf, scores).max(axis=1)
    # The smallest exponential keys are a weighted sample without replacement.
    keys = rng.exponential(size=len(labels)) / np.maximum(1 - margins, 1e-3) ** POWER
    n_remaining = n_centers - n_pilot
    hard = np.argsort(keys)[: SAMPLES_PER_CENTER * n_remaining]
    return _stack_rows([pilot, _cluster_by_class(X[hard], labels[hard], n_remaining, rng)])


def _cluster_by_class(X: Any, labels: Array, n_means: int, rng: np.random.RandomState) -> Any:
    """Return `n_means` centers of `X`, from k-means within each class of `labels`.

    Each class gets one center, and then more in proportion to its size. `rng` seeds the k-means.
    """
    classes, sizes = np.unique(labels, return_counts=True)
    priorities = np.concatenate([np.arange(size) / size for size in sizes])
    assigned = np.repeat(classes, sizes)[np.argsort(priorities, kind="stable")[:n_means]]
    counts = zip(*np.unique(assigned, return_counts=True), strict=True)
    return _stack_rows([_run_k_means(X[labels == label], count, rng) for label, count in counts])


def _run_k_means(
    X: Any, n_means: int, rng: np.random.RandomState, max_steps: int = LLOYD_STEPS
) -> Any:
    """Return `n_means` centers of `X`, after at most `max_steps` of Lloyd's algorithm.

    `rng` draws the initial centers from the samples. Unlike in scikit-learn's KMeans, the centers
    of sparse `X` stay sparse.
    """
    n_samples = X.shape[0]
    means = X[rng.permutation(n_samples)[:n_means]]
    nearest = np.full(n_samples, -1)
    for _ in range(max_steps):
        products = safe_sparse_dot(X, means.T, dense_output=True)
        previous, nearest = nearest, (row_norms(means, squared=True) - 2 * products).argmin(axis=1)
        if np.array_equal(nearest, previous):
            break
        sizes = np.bincount(nearest, minlength=n_means).astype(np.float32)
        entries = (1 / sizes[nearest], (nearest, np.arange(n_samples)))
        averages = sparse.csr_array(entries, shape=(n_means, n_samples)) @ X
        means = averages + sparse.diags_array(sizes == 0, dtype=np.float32) @ means
    return means


def _stack_rows(blocks: list[Any]) -> Any:
    return sparse.vstack(blocks, format="csr") if sparse.issparse(blocks[0]) else np.vstack(blocks)
