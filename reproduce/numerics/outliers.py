"""Detection of extreme outliers and of constant features, which would distort scaling."""

import itertools
from typing import Any

import numpy as np
from scipy import sparse

from reproduce.numerics.compiled import Array, compile_with_numba

_MAX_DISTINCT = 4  # a tail with more distinct values is a subpopulation, and not outliers
_MAX_FRACTION = 0.2  # the largest fraction of the samples that can be outliers in one tail
_GAP = 10  # in multiples of the inlier range
_GAP_IF_MOSTLY_CONSTANT = 300  # a mostly constant feature's range is underestimated
_ROUNDING_UNITS = 256
_SUBSAMPLE_SIZE = 24


def compute_clip_bounds(X: Any, sample_weight: Array | None = None) -> tuple[Array, Array]:
    """Return the lower and upper clip bounds of each feature of `X`.

    A bound is infinite where there are no outliers. Outliers are at most four distinct values, in
    at most a fifth of the samples (by `sample_weight`), beyond a gap of ten times the range of the
    inliers. The bound is one such range from the inliers, so a clipped sample stays
    distinguishable. NaNs are ignored, and the zeros of sparse `X` are never outliers.
    """
    X = X.tocsc() if sparse.issparse(X) else np.asarray(X)
    X = X.astype(np.result_type(X.dtype, np.float32), copy=False)
    weights = np.ones(X.shape[0]) if sample_weight is None else np.asarray(sample_weight, float)
    weights = weights / weights.sum()
    if sparse.issparse(X):
        low, high = _compute_bounds(X, weights)
        return np.minimum(low, 0), np.maximum(high, 0)
    # With few samples the scan often inserts a new minimum, which is slow. So on wide data, only
    # the features that may have outliers are scanned.
    features = _screen_features(X, weights) if X.shape[1] > len(X) else slice(None)
    low, high = np.full(X.shape[1], -np.inf), np.full(X.shape[1], np.inf)
    low[features], high[features] = _compute_bounds(X[:, features], weights)
    return low, high


def _screen_features(X: Array, weights: Array) -> Array | slice:
    """Return an index of the features of `X` that may have outliers.

    A subsample with positive `weights` gives a lower bound on each feature's inlier range.
    """
    subsample = np.sort(X[np.flatnonzero(weights)[:_SUBSAMPLE_SIZE]], axis=0)
    if len(subsample) < _SUBSAMPLE_SIZE:
        return slice(None)
    distinct = (subsample[1:] > subsample[:-1]).all(axis=0)
    with np.errstate(invalid="ignore", over="ignore"):
        inlier_span = subsample[-1 - _MAX_DISTINCT] - subsample[_MAX_DISTINCT]
        return ~(distinct & (np.fmax.reduce(X) - np.fmin.reduce(X) < _GAP * inlier_span))


def _compute_bounds(X: Any, weights: Array) -> tuple[Array, Array]:
    lows, low_totals = _find_smallest_values(X, weights, 1.0)
    negated, high_totals = _find_smallest_values(X, weights, -1.0)
    highs = -negated
    has_majority = np.maximum(low_totals, high_totals).max(axis=0) > 0.5
    mostly_constant = (lows[-1] >= highs[-1]) & has_majority
    gap = np.where(mostly_constant, _GAP_IF_MOSTLY_CONSTANT, _GAP)

    def are_outliers(values: Array, totals: Array, count: int, span: Array) -> Array | bool:
        is_minority = totals[:count].sum(axis=0) <= _MAX_FRACTION + 1e-9
        return not count or is_minority & (values[count] - values[count - 1] > gap * span)

    low, high = np.full(X.shape[1], -np.inf), np.full(X.shape[1], np.inf)
    with np.errstate(invalid="ignore", over="ignore"):  # infinities pad features of few values
        for below, above in itertools.product(range(_MAX_DISTINCT + 1), repeat=2):
            span = highs[above] - lows[below]
            mask = span > _estimate_rounding(X, np.maximum(abs(highs[above]), abs(lows[below])))
            mask &= are_outliers(lows, low_totals, below, span)
            mask &= are_outliers(negated, high_totals, above, span)
            if below:
                low[mask] = (lows[below] - span)[mask]
            if above:
                high[mask] = (highs[above] + span)[mask]
    return low, high


def clip_features(X: Any, low: Array | float, high: Array | float) -> Any:
    """Return a copy of dense or CSR `X` that is clipped to `low` and `high`.

    If every bound is infinite, the result is `X` itself.
    """
    if np.isinf(low).all() and np.isinf(high).all():
        return X
    if not sparse.issparse(X):
        return np.clip(X, low, high).astype(X.dtype, copy=False)
    if np.max(low) > 0 or np.min(high) < 0:  # the implicit zeros are clipped too
        return clip_features(X.toarray(), low, high)
    X = X.copy()
    X.data[:] = np.clip(X.data, np.take(low, X.indices), np.take(high, X.indices))
    return X


def _find_smallest_values(X: Any, weights: Array, sign: float) -> tuple[Array, Array]:
    """Return each feature's smallest distinct values of `sign * X`, and their total `weights`."""
    values = np.full((_MAX_DISTINCT + 1, X.shape[1]), np.inf)
    totals = np.zeros_like(values)
    if sparse.issparse(X):
        _scan_sparse(sign * X.data, X.indptr, weights[X.indices], values, totals)
    else:
        _scan_dense(X, weights, sign, values, totals)
    return values, totals


@compile_with_numba
def _scan_dense(X: Array, weights: Array, sign: float, values: Array, totals: Array) -> None:
    for i in range(len(X)):
        if weights[i] > 0:
            for feature in range(X.shape[1]):
                value = sign * X[i, feature]
                if value == values[0, feature]:  # the most frequent case in images and counts
                    totals[0, feature] += weights[i]
                elif value <= values[_MAX_DISTINCT, feature]:
                    _insert_value(values[:, feature], totals[:, feature], value, weights[i])


@compile_with_numba
def _scan_sparse(data: Array, indptr: Array, weights: Array, values: Array, totals: Array) -> None:
    for feature in range(len(indptr) - 1):
        entries = slice(indptr[feature], indptr[feature + 1])
        smallest, counts = values[:, feature], totals[:, feature]
        zeros = 1 - weights[entries].sum()
        if zeros > 1e-9:
            _insert_value(smallest, counts, 0.0, zeros)
        for entry in range(entries.start, entries.stop):
            if data[entry] <= smallest[_MAX_DISTINCT] and weights[entry] > 0:
                _insert_value(smallest, counts, data[entry], weights[entry])


@compile_with_numba
def _insert_value(values: Array, totals: Array, value: float, weight: float) -> None:
    """Insert `value` into the sorted `values` if it is new, and add `weight` to its total.

    `totals` has a weight for each of `values`. `value` must not exceed the last of `values`.
    """
    index = 0
    while values[index] < value:
        index += 1
    if value < values[index]:
        for k in range(len(values) - 1, index, -1):
            values[k], totals[k] = values[k - 1], totals[k - 1]
        values[index], totals[index] = value, 0
    totals[index] += weight


def find_varying_features(X: Any) -> Array:
    """Return a mask of the features of `X` that vary beyond rounding. Dense `X` may have NaNs."""
    if sparse.issparse(X):
        X = np.vstack([X.min(axis=0).toarray(), X.max(axis=0).toarray()])
    low, high = np.fmin.reduce(X).astype(float), np.fmax.reduce(X).astype(float)
    span = high - low
    varies = span > _estimate_rounding(X, np.maximum(abs(low), abs(high)))
    # Centering a constant feature leaves rounding errors that are multiples of a power of two.
    # That distinguishes it from a feature that is measured in tiny units.
    for feature in np.flatnonzero(varies & (span < _estimate_rounding(X, 1e3)) & (span < 1e-4)):
        unit = 2.0 ** np.floor(np.log2(span[feature])) / _ROUNDING_UNITS
        varies[feature] = ((X[:, feature] - low[feature]) % unit > 0).any()
    return varies


def _estimate_rounding(X: Array, magnitude: Array | float) -> Array | float:
    """Return the largest difference that rounding causes at `magnitude`, in the dtype of `X`."""
    if X.dtype == np.float32:
        return 4 * float(np.finfo(np.float32).eps) * magnitude
    return _ROUNDING_UNITS * float(np.finfo(float).eps) * magnitude


def compute_outlier_threshold(squared_distances: Array) -> float:
    """Return 1,000 times the 90th percentile of `squared_distances`, or infinity if that is 0."""
    rank = 9 * len(squared_distances) // 10
    return 1000 * float(np.partition(squared_distances, rank)[rank]) or np.inf
