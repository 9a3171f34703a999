"""The preprocessor's passes over a matrix, compiled: a run repeats them for every split."""

import numpy as np

from reproduce.numerics.compiled import Array, compile_with_numba

# log(m) = 2 atanh(s) for s = (m − 1) / (m + 1). These are its coefficients in s², highest first.
_LOG_SERIES = tuple(2 / (2 * k + 1) for k in range(10, -1, -1))
_ROOT_HALF_BITS = int(np.sqrt(0.5).view(np.int64))


def compute_medians_and_deviations(X: Array) -> tuple[Array, Array]:
    """Return each column's median, and the median of its nonzero absolute deviations from that.

    NaNs are ignored. A column without such deviations gets 1.
    """
    sorted_columns = np.array(X.T, order="C")
    sorted_columns.sort(axis=1)  # which puts NaNs last
    return _scan_sorted_columns(sorted_columns)


@compile_with_numba
def _scan_sorted_columns(columns: Array) -> tuple[Array, Array]:
    medians, deviations = np.empty(len(columns)), np.ones(len(columns))
    for index, column in enumerate(columns):
        size = len(column)
        while size > 1 and np.isnan(column[size - 1]):
            size -= 1
        median = medians[index] = column[(size - 1) // 2] / 2 + column[size // 2] / 2
        # Merge the deviations on either side of the median, from the smallest up to their middle.
        below = above = size // 2
        while below >= 0 and not column[below] < median:
            below -= 1
        while above < size and not column[above] > median:
            above += 1
        count, previous, current = below + 1 + size - above, 0.0, 0.0
        for _ in range(count // 2 + 1 if count else 0):
            previous = current
            if above == size or (below >= 0 and median - column[below] < column[above] - median):
                current, below = median - column[below], below - 1
            else:
                current, above = column[above] - median, above + 1
        if count:
            deviations[index] = current if count % 2 else previous / 2 + current / 2
    return medians, deviations


@compile_with_numba
def compress_tails(X: Array, centers: Array, spreads: Array) -> Array:
    """Replace X by asinh((X − centers) / spreads), and return it."""
    for i in range(len(X)):
        row = X[i]
        for j in range(len(row)):
            value = (row[j] - centers[j]) / spreads[j]
            size = min(abs(value), 1e300)
            result = _compute_log(size + (np.sqrt(size * size + 1) if size < 1e100 else size))
            row[j] = value if np.isnan(value) else np.copysign(result, value)
    return X


@compile_with_numba
def _compute_log(x: float) -> float:
    """Return log(x) for a finite x ≥ 1. Unlike the library's, it vectorizes in a loop."""
    bits = np.float64(x).view(np.int64)
    exponent = np.int32((bits - _ROOT_HALF_BITS) >> 52)
    mantissa = np.int64(bits - (np.int64(exponent) << 52)).view(np.float64)  # from √½ to √2
    ratio, total = (mantissa - 1) / (mantissa + 1), 0.0
    for coefficient in _LOG_SERIES:
        total = total * ratio * ratio + coefficient
    return exponent * np.log(2.0) + ratio * total


@compile_with_numba
def compute_moments(X: Array) -> tuple[Array, Array]:
    """Return the columns' means and variances, without their NaNs."""
    means, variances, counts = np.zeros(X.shape[1]), np.zeros(X.shape[1]), np.zeros(X.shape[1])
    for i in range(len(X)):
        row = X[i]
        for j in range(len(row)):
            means[j] += 0 if np.isnan(row[j]) else row[j]
            counts[j] += 0 if np.isnan(row[j]) else 1
    for j in range(len(means)):
        means[j] /= counts[j]
    for i in range(len(X)):
        row = X[i]
        for j in range(len(row)):
            variances[j] += 0 if np.isnan(row[j]) else (row[j] - means[j]) ** 2 / counts[j]
    return means, variances


@compile_with_numba
def impute_and_scale(X: Array, fill: Array, means: Array, scales: Array, varies: Array) -> Array:
    """Impute and standardize X in place, and return it. A column that does not vary becomes 0."""
    for i in range(len(X)):
        row = X[i]
        for j in range(len(row)):
            value = fill[j] if np.isnan(row[j]) else row[j]
            row[j] = (value - means[j]) / scales[j] if varies[j] else 0
    return X
