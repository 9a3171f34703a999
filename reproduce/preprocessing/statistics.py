"""The preprocessor's passes over a matrix, which a run repeats for every split."""

import numpy as np

from reproduce.numerics.compiled import Array, compile_with_numba


def compute_medians_and_deviations(X: Array) -> tuple[Array, Array]:
    """Return each column's median, and the median of its nonzero absolute deviations from that.

    NaNs are ignored. A column without such deviations gets 1.
    """
    medians = _compute_row_medians(np.array(X.T, order="C"))
    deviations = np.abs(X.T - medians[:, None], order="C")
    deviations[deviations == 0] = np.nan
    return medians, np.nan_to_num(_compute_row_medians(deviations), nan=1)


def _compute_row_medians(rows: Array) -> Array:
    """Sort `rows` in place, and return their medians. `np.nanmedian` is slow on many rows."""
    rows.sort(axis=1)  # NaNs come last
    counts, indices = np.count_nonzero(~np.isnan(rows), axis=1), np.arange(len(rows))
    return rows[indices, (counts - 1) // 2] / 2 + rows[indices, counts // 2] / 2


def compress_tails(X: Array, centers: Array, spreads: Array) -> Array:
    """Replace `X` by asinh((X − centers) / spreads), and return it."""
    with np.errstate(over="ignore"):
        X -= centers
        X /= spreads
    return np.arcsinh(X.clip(-1e300, 1e300, out=X), out=X)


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
