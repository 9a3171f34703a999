"""LVQ1's learning rule, and nearest-prototype search and training for few features.

Neighboring prototypes are grouped into bounding boxes. A search computes its distance to every box,
and scans only those that could contain a prototype nearer than the best so far.
"""

from typing import NamedTuple

import numpy as np

from reproduce.numerics.compiled import Array, compile_with_numba

BOX_SIZE = 64


class LearningRule(NamedTuple):
    n_steps: int
    rate: float  # the initial learning rate
    optimized: bool  # whether each prototype has its own rate (OLVQ1), or all share a decaying one
    outlier_threshold: float  # the largest squared distance at which a sample moves a prototype


class TrainingData(NamedTuple):
    X: Array
    codes: Array
    order: Array  # training cycles through these sample indices
    labels: Array  # the prototypes' encoded labels
    rule: LearningRule


@compile_with_numba
def compute_step_size(
    rule: LearningRule, step: int, rate: float, is_correct: bool, distance: float
) -> tuple[float, float]:
    """Return the nearest prototype's signed step size towards a sample, and its next rate.

    `step` is the index of the training step under `rule`, and `rate` is the prototype's current
    learning rate. `is_correct` says whether it has the sample's class, and `distance` is their
    squared distance.
    """
    if distance > rule.outlier_threshold:  # an outlier would displace a prototype in every epoch
        return 0.0, rate
    sign = 1 if is_correct else -1
    if not rule.optimized:
        rate = rule.rate * (1 - step / rule.n_steps)
    return sign * rate, min(rule.rate, rate / (1 + sign * rate))


def _pack_boxes(prototypes: Array) -> tuple[Array, Array, Array]:
    """Return the `prototypes` grouped into boxes, and the boxes' lower and upper bounds.

    The boxes have shape (n_boxes, n_features, BOX_SIZE), and the bounds (n_features, n_boxes).
    """
    n_boxes, n_features = -(-len(prototypes) // BOX_SIZE), prototypes.shape[1]
    padded = np.full((n_boxes * BOX_SIZE, n_features), np.inf, prototypes.dtype)
    padded[: len(prototypes)] = prototypes
    starts = np.arange(0, len(prototypes), BOX_SIZE)
    low, high = (f.reduceat(prototypes, starts) for f in (np.minimum, np.maximum))
    values = padded.reshape(n_boxes, BOX_SIZE, n_features).transpose(0, 2, 1)
    return values.copy(), low.T.copy(), high.T.copy()


def order_by_box(points: Array) -> Array:
    """Return a permutation of `points` in which neighbors fall into the same box.

    The points are split recursively at the median of the feature with the highest variance.
    """
    if len(points) <= BOX_SIZE:
        return np.arange(len(points))
    ranked = np.argsort(points[:, points.var(axis=0).argmax()], kind="stable")
    middle = BOX_SIZE * -(-len(points) // (2 * BOX_SIZE))
    return np.concatenate(
        [half[order_by_box(points[half])] for half in (ranked[:middle], ranked[middle:])]
    )


def find_nearest_in_boxes(X: Array, prototypes: Array) -> Array:
    """Return the index of the nearest of `prototypes` for each sample of `X`.

    The result is exact for prototypes in any order. The search is fast after `order_by_box`.
    """
    return _search_all(*_pack_boxes(prototypes), X)


def train_in_boxes(prototypes: Array, data: TrainingData) -> Array:
    """Return the prototypes after training on `data`, starting from `prototypes`."""
    values, low, high = _pack_boxes(prototypes)
    _train_prototypes(values, low, high, data)
    return values.transpose(0, 2, 1).reshape(-1, prototypes.shape[1])[: len(prototypes)]


@compile_with_numba
def find_minimum(values: Array) -> np.float32:
    """Return the minimum of the non-negative `values`, in float32.

    The floats are compared by their bit patterns, because an integer minimum vectorizes.
    """
    bits = np.int32(0x7F800000)
    for k in range(len(values)):
        bits = min(bits, np.float32(values[k]).view(np.int32))
    return np.int32(bits).view(np.float32)


@compile_with_numba
def _search_boxes(
    values: Array, low: Array, high: Array, x: Array, bounds: Array, distances: Array
) -> tuple[int, float]:
    """Return the index of the prototype nearest to `x`, and its squared distance.

    `values`, `low` and `high` come from `_pack_boxes`. `bounds` and `distances` are scratch
    buffers.
    """
    n_boxes, n_features, width = values.shape
    bounds[:] = 0
    for j in range(n_features):
        for box in range(n_boxes):
            gap = max(max(low[j, box] - x[j], x[j] - high[j, box]), np.float32(0))
            bounds[box] += gap * gap
    best, index, first, min_bound = np.float32(np.inf), 0, 0, find_minimum(bounds)
    while first < n_boxes - 1 and bounds[first] != min_bound:
        first += 1
    for visit in range(n_boxes):
        box = first if visit == 0 else 0 if visit == first else visit
        if bounds[box] >= best:
            continue
        distances[:] = 0
        for j in range(0, n_features - 1, 2):
            a, b = x[j], x[j + 1]
            for k in range(width):
                distances[k] += (values[box, j, k] - a) ** 2 + (values[box, j + 1, k] - b) ** 2
        if n_features % 2:
            a = x[n_features - 1]
            for k in range(width):
                distances[k] += (values[box, n_features - 1, k] - a) ** 2
        minimum = find_minimum(distances)
        if minimum < best:
            best, index = minimum, box * width
            while distances[index - box * width] != minimum:
                index += 1
    return index, np.float64(best)


@compile_with_numba
def _search_all(values: Array, low: Array, high: Array, X: Array) -> Array:
    bounds, distances = np.empty(len(values), np.float32), np.empty(BOX_SIZE, np.float32)
    indices = np.empty(len(X), np.int64)
    for i in range(len(X)):
        indices[i] = _search_boxes(values, low, high, X[i], bounds, distances)[0]
    return indices


@compile_with_numba
def _train_prototypes(values: Array, low: Array, high: Array, data: TrainingData) -> None:
    """Train the packed prototypes in `values` on `data`, and widen the bounds `low` and `high`."""
    X, codes, order, labels, rule = data
    rates = np.full(len(labels), rule.rate)
    bounds, distances = np.empty(len(values), np.float32), np.empty(BOX_SIZE, np.float32)
    for step in range(rule.n_steps):
        i = order[step % len(order)]
        index, distance = _search_boxes(values, low, high, X[i], bounds, distances)
        is_correct = labels[index] == codes[i]
        step_size, rates[index] = compute_step_size(rule, step, rates[index], is_correct, distance)
        box, k = index // BOX_SIZE, index % BOX_SIZE
        for j in range(X.shape[1]):
            values[box, j, k] += step_size * (X[i, j] - values[box, j, k])
            low[j, box] = min(low[j, box], values[box, j, k])
            high[j, box] = max(high[j, box], values[box, j, k])
