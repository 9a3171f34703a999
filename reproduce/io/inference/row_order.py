"""Inferring whether adjacent rows are dependent. `--group` and `--folds` override the result.

Samples of one subject, study or period are nearly always adjacent in a file, and random folds would
test each on its near duplicates. Either of two criteria, both evaluated within each class, makes
the folds contiguous blocks instead:

- For most rows, the nearest neighbour is close by in the file.
- Most continuous features are autocorrelated at lag 1. This also detects a few large groups, whose
  rows are further apart.

Sorting independent rows by a feature also makes adjacent rows similar. So in a sorted table, a
criterion must also hold for what that feature does not explain.
"""

from typing import TypeAlias

import numpy as np

from reproduce.io.dataset import N_FOLDS, Matrix

# The indices, within one class, of the query rows and of each query's nearest neighbours.
NeighborGraph: TypeAlias = tuple[np.ndarray, np.ndarray]

# A row's window extends over this fraction of its class on either side. By chance, it would
# contain the nearest neighbour of a tenth of the rows.
_WINDOW_FRACTION = 0.05
# The rows are dependent if the window contains the nearest neighbour for this fraction of them.
# Five tables with groups or time order had 0.78 or more, and twenty others had 0.51 at most.
_MIN_LOCAL_FRACTION = 0.65
_MIN_AUTOCORRELATION = 0.3
_MAX_DISCRETE_VALUES = 12  # a continuous feature has more distinct values than this
_N_NEIGHBORS = 3
_MAX_QUERIES, _MAX_DISTANCES = 3000, 20_000_000


def find_contiguous_blocks(X: Matrix, y: np.ndarray, *, force: bool = False) -> np.ndarray | None:
    """Return each row's block, numbered class by class, or None if the rows are independent."""
    raw, X = X, _standardize_and_clip(X)
    query_fraction = min(_MAX_QUERIES, _MAX_DISTANCES // np.bincount(y).max()) / len(y)
    class_rows = [np.flatnonzero(y == code) for code in np.unique(y)]
    graphs = [_find_neighbors(X[rows], query_fraction) for rows in class_rows]
    if not (force or _are_dependent(X, class_rows, graphs)):
        return None
    if not force and (key := _find_sort_key(raw, class_rows)) is not None:
        residuals = _standardize_and_clip(_compute_residuals(X, key, class_rows))
        residual_graphs = [_find_neighbors(residuals[rows], query_fraction) for rows in class_rows]
        if not _are_dependent(residuals, class_rows, residual_graphs):
            return None
    blocks, offset = np.empty(len(y), int), 0
    for rows, graph in zip(class_rows, graphs, strict=True):
        boundaries = _find_boundaries(len(rows), graph)
        blocks[rows] = offset + np.searchsorted(boundaries, np.arange(len(rows)), side="right")
        offset += len(boundaries) + 1
    return blocks


def _are_dependent(X: Matrix, class_rows: list[np.ndarray], graphs: list[NeighborGraph]) -> bool:
    return _are_neighbors_local(class_rows, graphs) or _is_autocorrelated(X, class_rows)


def _find_sort_key(X: Matrix, class_rows: list[np.ndarray]) -> int | None:
    """Return a continuous feature that sorts every class, unless it is a time index."""
    if not isinstance(X, np.ndarray):
        return None
    has_rise, has_fall = np.zeros((2, X.shape[1]), bool)
    for rows in class_rows:
        steps = np.diff(X[rows], axis=0)
        has_rise |= (steps > 0).any(axis=0)
        has_fall |= (steps < 0).any(axis=0)
    for index in np.flatnonzero(has_rise != has_fall).tolist():
        steps = np.diff(np.unique(X[~np.isnan(X[:, index]), index]))
        # A time index has even steps. So do rounded measurements, but their values repeat.
        is_clock = len(steps) + 1 == len(X) and np.isclose(steps, np.median(steps)).mean() > 0.9
        if len(steps) >= _MAX_DISCRETE_VALUES and not is_clock:
            return index
    return None


def _compute_residuals(X: np.ndarray, index: int, class_rows: list[np.ndarray]) -> np.ndarray:
    """Return the other features' residuals from a polynomial in this one, within each class."""
    residuals = np.delete(X, index, axis=1).astype(np.float64)
    for rows in class_rows:
        basis = np.vander(X[rows, index].astype(np.float64), 1 + min(3, len(rows) // 4))
        residuals[rows] -= basis @ np.linalg.lstsq(basis, residuals[rows])[0]
    return residuals


def _are_neighbors_local(class_rows: list[np.ndarray], graphs: list[NeighborGraph]) -> bool:
    """Return whether most nearest neighbours are in their query's window, far beyond chance."""
    local_count, query_count, expected = 0, 0, 0.0
    for rows, (queries, neighbors) in zip(class_rows, graphs, strict=True):
        window = max(1, int(_WINDOW_FRACTION * len(rows)))
        local_count += int(np.sum(np.abs(neighbors[:, 0] - queries) <= window))
        query_count += len(queries)
        expected += min(1, 2 * window / max(1, len(rows) - 1)) * len(queries)
    return local_count >= max(_MIN_LOCAL_FRACTION * query_count, expected + 3 * expected**0.5, 1)


def _is_autocorrelated(X: Matrix, class_rows: list[np.ndarray]) -> bool:
    """Return whether over half of the continuous features are autocorrelated at lag 1."""
    if not isinstance(X, np.ndarray):
        return False
    lagged, squares = np.zeros((2, X.shape[1]))
    for rows in class_rows:
        residuals = X[rows] - X[rows].mean(axis=0)
        # Sorting by one feature gives its correlates a linear trend, which is not dependence.
        trend = np.linspace(-1, 1, len(rows), dtype=residuals.dtype)
        residuals -= np.outer(trend, trend @ residuals / (trend @ trend))
        lagged += np.einsum("ij,ij->j", residuals[1:], residuals[:-1])
        squares += np.einsum("ij,ij->j", residuals, residuals)
    sample = np.sort(X[:: len(X) // 1000 + 1], axis=0)
    is_continuous = np.count_nonzero(np.diff(sample, axis=0), axis=0) >= _MAX_DISCRETE_VALUES
    threshold = max(_MIN_AUTOCORRELATION, 3 / len(X) ** 0.5)
    count = np.sum((lagged > threshold * squares)[is_continuous])
    return bool(count > max(1, is_continuous.sum() / 2))


def _standardize_and_clip(X: Matrix) -> Matrix:
    """Scale dense features so that no single value dominates a distance."""
    if not isinstance(X, np.ndarray):
        return X
    is_missing = np.isnan(X)
    counts = np.maximum(len(X) - np.count_nonzero(is_missing, axis=0), 1)
    X = X - np.sum(X, axis=0, where=~is_missing) / counts
    X[is_missing] = 0
    scale = np.abs(X).sum(axis=0) / counts
    X /= np.where(scale > 0, scale, 1)
    X = X.astype(np.float32)
    return np.clip(X, -5, 5, out=X)


def _find_neighbors(X: Matrix, query_fraction: float) -> NeighborGraph:
    """Find the nearest neighbours of evenly spaced query rows among the rows of one class."""
    size = X.shape[0]
    if size <= _N_NEIGHBORS:
        return np.empty(0, int), np.empty((0, _N_NEIGHBORS), int)
    query_count = max(1, min(size, round(query_fraction * size)))
    queries = np.unique(np.linspace(0, size - 1, query_count).astype(int))
    order = np.random.RandomState(0).permutation(size)  # breaks ties regardless of row order
    queried, X = -2 * X[queries], X[order]
    if isinstance(X, np.ndarray):
        distances, squares = queried @ X.T, np.einsum("ij,ij->i", X, X)
    else:
        distances, squares = (queried @ X.T).toarray(), X.multiply(X).sum(axis=1).A1
    distances += squares
    nearest = [np.argsort(order)[queries]]  # each query itself
    for _ in range(_N_NEIGHBORS):
        distances[np.arange(len(queries)), nearest[-1]] = np.inf
        nearest.append(distances.argmin(axis=1))
    return queries, order[np.column_stack(nearest[1:])]


def _find_boundaries(size: int, graph: NeighborGraph) -> list[int]:
    """Return the start indices of near-equal blocks that cut few edges of the neighbour graph."""
    queries, neighbors = graph
    endpoints = np.minimum(neighbors, queries[:, None]), np.maximum(neighbors, queries[:, None])
    starts, ends = (np.bincount(rows.ravel() + 1, minlength=size + 1) for rows in endpoints)
    cut_sizes = np.cumsum(starts - ends)[:size]
    fractions, boundaries = np.arange(size) / size, set()
    expected_sizes = fractions * (1 - fractions) * size * 2 * _N_NEIGHBORS + 1
    for fold in range(1, N_FOLDS):
        offsets = np.abs(fractions * N_FOLDS - fold)  # in folds
        costs = np.where(offsets <= 0.5 + 1e-9, cut_sizes / expected_sizes + offsets / 10, np.inf)
        if np.isfinite(costs.min()):
            boundaries.add(int(costs.argmin()))
    return sorted(boundaries - {0})
