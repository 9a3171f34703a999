"""The Gaussian kernel exp(-gamma |a - b|²), to float32 precision or, if `exact`, float64.

The precision holds at any offset of the samples: the arithmetic is float32 only for centers within
a few kernel widths of their mean.
"""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from reproduce.numerics.compiled import Array, compile_with_numba, compute_exp
from reproduce.numerics.validation import sum_duplicates

BLOCK_ENTRIES = 2**20
_BLAS_FEATURES = (
    24  # with fewer features, summing squared differences is faster than a matrix product
)
_TILE = 1024  # the number of centers that an inner loop processes at a time
# The largest gamma |x - origin|² at which the kernel stays accurate. The rounding error of a
# difference grows with that norm, and that of an inner product with its square.
_SINGLE_DIFFERENCES, _SINGLE_PRODUCTS, _DOUBLE_PRODUCTS, _EXACT_PRODUCTS = 1e3, 32, 1e8, 1e2
_MAX_FAR_FRACTION = 1 / 32  # with fewer far centers, correcting those is faster than float64
_NEGLIGIBLE = 40  # an exponent above which the kernel is zero in float64


def has_few_features(X: Any) -> bool:
    """Return whether distances in `X` are faster to sum directly than by a matrix product."""
    return bool(X.shape[1] < _BLAS_FEATURES)


def to_dense(X: Any) -> Array:
    return X.toarray() if sparse.issparse(X) else X


def split_into_blocks(n_samples: int, n_centers: int) -> list[slice]:
    """Return slices of `n_samples` whose kernel against `n_centers` centers fits the CPU cache."""
    return split_range(n_samples, max(256, BLOCK_ENTRIES // max(n_centers, 1)))


def split_range(length: int, step: int) -> list[slice]:
    """Return consecutive slices of at most `step` indices that cover `range(length)`.

    scikit-learn's `gen_batches` does the same, but its validation outlasts a small prediction.
    """
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


@compile_with_numba
def shift_and_scale(X: Array, origin: Array, scale: float, out: Array) -> Array:
    """Write `(X - origin) * scale` to `out`, and return `out`.

    In float32, the values are clipped so that their squares are finite.
    """
    limit = 1e15 if out.itemsize == 4 else np.inf
    for i in range(X.shape[0]):
        for j in range(X.shape[1]):
            out[i, j] = min(max((X[i, j] - origin[j]) * scale, -limit), limit)
    return out


@compile_with_numba
def compute_mean_and_distances(X: Array) -> tuple[Array, Array]:
    """Return the mean of `X`, and each sample's squared distance from that mean."""
    mean, squares = np.zeros(X.shape[1]), np.empty(len(X))
    for i in range(X.shape[0]):
        for j in range(X.shape[1]):
            mean[j] += X[i, j]
    mean /= len(X)
    for i in range(X.shape[0]):
        square = 0.0
        for j in range(X.shape[1]):
            square += (X[i, j] - mean[j]) ** 2
        squares[i] = square
    return mean, squares


@compile_with_numba
def _fill_squared_distances(x: Array, centers_t: Array, start: int, out: Array) -> None:
    """Fill `out` with the squared distances from `x` to the columns of `centers_t` from `start`."""
    out[:] = 0
    for j in range(0, len(x) - 1, 2):
        a, b, first, second = x[j], x[j + 1], centers_t[j, start:], centers_t[j + 1, start:]
        for k in range(len(out)):
            out[k] += (first[k] - a) * (first[k] - a) + (second[k] - b) * (second[k] - b)
    if len(x) % 2:
        a, first = x[-1], centers_t[-1, start:]
        for k in range(len(out)):
            out[k] += (first[k] - a) * (first[k] - a)


@compile_with_numba
def fill_direct_kernel(X: Array, centers_t: Array, gamma: float, out: Array) -> None:
    """Fill `out` with the kernel of `gamma` between `X` and the transposed centers `centers_t`.

    The arithmetic has the precision of `centers_t`.
    """
    distances, rate = np.empty(_TILE, centers_t.dtype), centers_t.dtype.type(-gamma)
    for i in range(len(X)):
        for start in range(0, centers_t.shape[1], _TILE):
            tile = out[i, start : start + _TILE]
            _fill_squared_distances(X[i], centers_t, start, distances[: len(tile)])
            for k in range(len(tile)):
                tile[k] = compute_exp(rate * distances[k])


@compile_with_numba
def _sum_direct_kernel(X: Array, weights: Array, centers_t: Array, gamma: float) -> Array:
    distances, rate = np.empty(_TILE, centers_t.dtype), centers_t.dtype.type(-gamma)
    total = np.zeros(centers_t.shape[1])
    for start in range(0, len(total), _TILE):
        tile = total[start : start + _TILE]
        for i in range(len(X)):
            _fill_squared_distances(X[i], centers_t, start, distances[: len(tile)])
            weight = weights[i]
            for k in range(len(tile)):
                tile[k] += weight * compute_exp(rate * distances[k])
    return total


@compile_with_numba
def _convert_to_distances(products: Array, row_squares: Array, column_squares: Array) -> None:
    """Turn inner `products` into squared distances in place, given both sides' squared norms."""
    for i in range(products.shape[0]):
        row, square = products[i], row_squares[i]
        for j in range(len(row)):
            row[j] = square + column_squares[j] - row[j] - row[j]


@compile_with_numba
def _fill_exponentials(distances: Array, gamma: float, out: Array) -> None:
    rate, zero = distances.dtype.type(-gamma), out.dtype.type(0)
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = compute_exp(min(out.dtype.type(rate * distances[i, j]), zero))


class GaussianKernel:
    """The kernel between dense or sparse samples and fixed `centers`.

    `error` is the typical rounding error of an entry.
    """

    def __init__(self, centers: Any, gamma: float, exact: bool = False) -> None:
        self.direct, self.exact = has_few_features(centers), exact
        self.centers = to_dense(centers) if self.direct else sum_duplicates(centers)
        self.dtype = np.float64 if exact else np.float32
        # The arithmetic is on (samples - origin) * scale, whose kernel has the gamma `rate`.
        self.work_dtype: type = np.float64
        self.scale, self.rate = 1.0, float(gamma)
        self.error = 2e-16 if exact else 3e-8
        if not sparse.issparse(self.centers):
            self.origin, squares = compute_mean_and_distances(self.centers)
            extent = gamma * float(squares.max(initial=0))
            limit = _SINGLE_DIFFERENCES if self.direct else _SINGLE_PRODUCTS
            max_far_count = 0 if self.direct else _MAX_FAR_FRACTION * len(squares)
            if not exact and (extent <= limit or np.sum(squares > limit / gamma) <= max_far_count):
                self.work_dtype, self.scale, self.rate = np.float32, gamma**0.5, 1.0
                self.error *= max(1, min(extent, limit) ** (0.5 if self.direct else 1) / 4)
            elif self.direct:
                self.origin[:] = 0
            elif extent > _EXACT_PRODUCTS:  # an outlier may have shifted the mean
                self.origin = np.median(self.centers[:: len(self.centers) // 32 + 1], axis=0)
        points = self._prepare_points(self.centers)
        if self.direct:
            self.centers_t = np.ascontiguousarray(points.T)
        else:
            self.squares = row_norms(points, squared=True)
            self.centers_t = points.T.tocsr() if sparse.issparse(points) else points.T
            self.far_centers = self._find_far_points(self.squares)

    def _find_far_points(self, squares: Array) -> Array:
        """Return the indices of the squared norms in `squares` that make inner products inexact."""
        double = _EXACT_PRODUCTS if self.exact else _DOUBLE_PRODUCTS
        limit = _SINGLE_PRODUCTS if self.work_dtype is np.float32 else double
        return np.flatnonzero(squares > limit / self.rate)

    def _prepare_points(self, X: Any) -> Any:
        if sparse.issparse(self.centers):
            return X.astype(np.float64, copy=False)
        out = np.empty(X.shape, self.work_dtype)
        return shift_and_scale(to_dense(X), self.origin, self.scale, out)

    def __call__(self, X: Any, out: Array | None = None) -> Array:
        """Return the kernel of `X`, of shape (n_samples, n_centers), in `out` if it is given."""
        n_samples, n_centers = X.shape[0], self.centers.shape[0]
        kernel = np.empty((n_samples, n_centers), self.dtype) if out is None else out
        if self.direct:
            fill_direct_kernel(self._prepare_points(X), self.centers_t, self.rate, kernel)
        else:
            for block in split_into_blocks(n_samples, n_centers):
                distances = self._compute_distances(sum_duplicates(X[block]))
                _fill_exponentials(distances, self.rate, kernel[block])
        return kernel

    def compute_weighted_sum(self, X: Any, weights: Array) -> Array:
        """Return `weights @ self(X)`, without storing the kernel matrix."""
        if self.direct:
            return _sum_direct_kernel(self._prepare_points(X), weights, self.centers_t, self.rate)
        total = np.zeros(self.centers.shape[0])
        for block in split_into_blocks(len(weights), len(total)):
            total += weights[block] @ self(X[block])
        return total

    @np.errstate(over="ignore", invalid="ignore")
    def _compute_distances(self, X: Any) -> Array:
        points = self._prepare_points(X)
        squares = row_norms(points, squared=True)
        distances = np.ascontiguousarray(safe_sparse_dot(points, self.centers_t, dense_output=True))
        _convert_to_distances(distances, squares, self.squares)
        if len(self.far_centers):
            self._correct_far_pairs(X, squares, distances)
        return distances

    def _correct_far_pairs(self, X: Any, squares: Array, distances: Array) -> None:
        """Recompute the short `distances` between points that are far from the origin.

        Inner products lose such distances to cancellation. `squares` holds the squared norms of
        `X`.
        """
        far_samples = self._find_far_points(squares)
        rounding = 5000 * np.finfo(self.work_dtype).eps * squares[far_samples, None]
        cutoff = _NEGLIGIBLE / self.rate + rounding
        negligible = distances[np.ix_(far_samples, self.far_centers)] > cutoff
        samples, centers = np.nonzero(~negligible)
        if not len(samples):
            return
        X = sparse.csr_array(X) if sparse.issparse(self.centers) else to_dense(X)
        batch_size = max(256, BLOCK_ENTRIES * X.shape[0] // max(X.size, 1))
        for pairs in split_range(len(samples), batch_size):
            i, j = far_samples[samples[pairs]], self.far_centers[centers[pairs]]
            differences = X[i].astype(np.float64) - self.centers[j]
            distances[i, j] = self.scale**2 * row_norms(differences, squared=True)


def evaluate_expansion(
    X: Any, centers: Any, gamma: float, weights: Array, exact: bool = False
) -> Array:
    """Return `kernel(X, centers) @ weights`, computed in blocks of samples.

    The kernel has the parameter `gamma`, and is computed in float64 if `exact`.
    """
    kernel = GaussianKernel(centers, gamma, exact)
    blocks = split_into_blocks(X.shape[0], centers.shape[0])
    return np.concatenate([kernel(X[block]) @ weights for block in blocks])
