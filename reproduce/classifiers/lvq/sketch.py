"""Nearest-prototype search and training for many features.

One matrix product of sketches gives a lower bound on every distance. Exact distances are computed
only for the candidates that it does not prune, so the result equals a brute-force search.

A sample's sketch holds its coordinates along some orthonormal directions, the norm of the residual,
its squared norm and a one. Without compression the coordinates are the features.
"""

import numpy as np
from sklearn.utils.extmath import randomized_svd, row_norms

from reproduce.classifiers.lvq.codebook import TrainingData, compute_step_size, find_minimum
from reproduce.numerics.compiled import Array, compile_with_numba
from reproduce.numerics.gaussian import split_range

_DIRECTIONS = 93
_MIN_EXPLAINED = 0.8  # of the variance; looser bounds leave too many candidates
_SUBSAMPLE_SIZE = 1000
_BATCH_SIZE = 64
_CHUNK_SIZE = 64  # the number of bounds that one vectorized comparison can prune


def compute_sketches(X: Array, compress: bool = False) -> Array:
    """Return the sketch of each sample of the centered `X`.

    With `compress`, the samples are first projected on their leading principal axes, if that speeds
    up the search.
    """
    projected = X
    if compress and len(X) >= _SUBSAMPLE_SIZE and X.shape[1] >= 3 * _DIRECTIONS:
        subsample = X[:: len(X) // _SUBSAMPLE_SIZE]
        _, norms, directions = randomized_svd(subsample, _DIRECTIONS, n_iter=2, random_state=0)
        if norms @ norms >= _MIN_EXPLAINED * row_norms(subsample, squared=True).sum():
            projected = X @ directions.T
    result = np.empty((len(X), projected.shape[1] + 3), X.dtype)
    result[:, :-3] = projected
    _fill_all_norms(result, X)
    return result


@compile_with_numba
def _fill_norms(sketch: Array, x: Array) -> None:
    """Fill the last three entries of `sketch`: the residual norm of `x`, its squared norm and 1."""
    total = explained = x.dtype.type(0)
    for j in range(len(x)):
        total += x[j] * x[j]
    for j in range(len(sketch) - 3):
        explained += sketch[j] * sketch[j]
    # Shrinking the norms lowers every bound by more than rounding can raise it.
    slack = 4 * np.sqrt(np.finfo(x.dtype).eps)
    sketch[-3], sketch[-2], sketch[-1] = np.sqrt(max(total - explained, 0)), total * (1 - slack), 1


@compile_with_numba
def _fill_all_norms(sketches: Array, X: Array) -> None:
    for i in range(len(X)):
        _fill_norms(sketches[i], X[i])


@compile_with_numba
def _make_queries(sketches: Array) -> Array:
    """Return a query vector for each of `sketches`.

    The inner product of a's query with b's sketch is the lower bound |a|² - 2 a·b + |b|².
    """
    queries = np.empty_like(sketches)
    for i in range(len(sketches)):
        for j in range(sketches.shape[1] - 2):
            queries[i, j] = -2 * sketches[i, j]
        queries[i, -2], queries[i, -1] = 1, sketches[i, -2]
    return queries


@compile_with_numba
def _add_candidate(
    x: Array, points: Array, candidate: int, nearest: Array, distances: Array
) -> None:
    """Insert the index `candidate` into `nearest`, if that row of `points` is near enough to `x`.

    `nearest` and its squared `distances` stay sorted, and a tie goes to the lower index.
    """
    distance = x.dtype.type(0)
    for j in range(len(x)):
        distance += (points[candidate, j] - x[j]) * (points[candidate, j] - x[j])
    for rank in range(len(nearest)):
        if (distance, candidate) < (distances[rank], nearest[rank]):
            nearest[rank], candidate = candidate, nearest[rank]
            distances[rank], distance = distance, distances[rank]


@compile_with_numba
def _search_point(x: Array, points: Array, bounds: Array, nearest: Array, distances: Array) -> None:
    """Fill `nearest` with the indices of the `points` nearest to `x`.

    `distances` receives their squared distances. `bounds` has a lower bound for each point.
    """
    nearest[:], distances[:] = 0, np.inf
    # Start with the lowest bound: that point's distance prunes most of the others.
    minimum, first = find_minimum(bounds), np.int32(0)
    for k in range(len(bounds)):
        first = max(first, np.int32(k if np.float32(bounds[k]) == minimum else 0))
    _add_candidate(x, points, int(first), nearest, distances)
    for start in range(0, len(bounds), _CHUNK_SIZE):
        chunk, cutoff, has_candidate = bounds[start : start + _CHUNK_SIZE], distances[-1], False
        for k in range(len(chunk)):
            has_candidate |= chunk[k] <= cutoff
        if has_candidate:
            for k in range(len(chunk)):
                if chunk[k] <= distances[-1] and start + k != first:
                    _add_candidate(x, points, start + k, nearest, distances)


@compile_with_numba
def _search_all(X: Array, points: Array, bounds: Array, nearest: Array) -> None:
    distances = np.empty(nearest.shape[1], X.dtype)
    for i in range(len(X)):
        _search_point(X[i], points, bounds[i], nearest[i], distances)


def find_nearest_by_sketch(
    X: Array, X_sketches: Array, points: Array, point_sketches: Array, count: int
) -> Array:
    """Return the indices of the `count` nearest `points` to each sample of `X`, nearest first.

    `X_sketches` and `point_sketches` must be sketches along the same directions.
    """
    nearest = np.empty((len(X), count), np.int64)
    for batch in split_range(len(X), 4 * _BATCH_SIZE):
        bounds = _make_queries(X_sketches[batch]) @ point_sketches.T
        _search_all(X[batch], points, bounds, nearest[batch])
    return nearest


@compile_with_numba
def train_by_sketch(
    prototypes: Array, sketches: Array, X_sketches: Array, data: TrainingData
) -> Array:
    """Train `prototypes` on `data` in place, and return them.

    The prototypes' `sketches` are updated with them. `X_sketches` are those of the samples.
    """
    X, codes, order, labels, rule = data
    rates = np.full(len(labels), rule.rate)
    nearest, distances = np.empty(1, np.int64), np.empty(1, X.dtype)
    for start in range(0, rule.n_steps, _BATCH_SIZE):
        batch = order[np.arange(start, min(start + _BATCH_SIZE, rule.n_steps)) % len(order)]
        queries = _make_queries(X_sketches[batch])
        bounds = queries @ sketches.T
        for i, sample in enumerate(batch):
            _search_point(X[sample], prototypes, bounds[i], nearest, distances)
            k = nearest[0]
            is_correct = labels[k] == codes[sample]
            step_size, rates[k] = compute_step_size(
                rule, start + i, rates[k], is_correct, distances[0]
            )
            _move_point(prototypes[k], X[sample], step_size)
            _move_point(sketches[k], X_sketches[sample], step_size)
            _fill_norms(sketches[k], prototypes[k])
            for later in range(i + 1, len(batch)):
                bound = X.dtype.type(0)
                for j in range(sketches.shape[1]):
                    bound += queries[later, j] * sketches[k, j]
                bounds[later, k] = bound
    return prototypes


@compile_with_numba
def _move_point(point: Array, target: Array, step_size: float) -> None:
    for j in range(len(point)):
        point[j] += step_size * (target[j] - point[j])
