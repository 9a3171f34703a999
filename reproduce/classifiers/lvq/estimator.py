"""Kohonen's OLVQ1 and LVQ1, as implemented in the LVQ_PAK toolkit."""

from collections.abc import Iterable, Iterator
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import check_random_state
from sklearn.utils.extmath import row_norms

from reproduce.classifiers.lvq.codebook import (
    LearningRule,
    TrainingData,
    find_nearest_in_boxes,
    order_by_box,
    train_in_boxes,
)
from reproduce.classifiers.lvq.sketch import (
    compute_sketches,
    find_nearest_by_sketch,
    train_by_sketch,
)
from reproduce.numerics.compiled import Array, compile_with_numba
from reproduce.numerics.gaussian import compute_mean_and_distances, has_few_features
from reproduce.numerics.outliers import compute_outlier_threshold
from reproduce.numerics.validation import (
    check_is_fitted,
    compute_sample_weights,
    encode_labels,
    require_integer,
    require_positive,
    validate_data,
)

OPTIMIZED_RATE = 0.3
MAX_RATE = 1.0
_MAX_BRUTE_FORCE = 1000  # samples; up to this, a matrix product is faster than building a tree
_N_NEIGHBORS = 5
_DTYPES = [np.float64, np.float32]
_SUBSAMPLE_SIZE, _PROBES = 256, 16
_MAX_FLOAT32_EXTENT = 1e4  # in distances between neighbors; float32 then keeps three digits
_MAX_VALUE = 1e15  # its square is finite in float32


class _PreparedData(NamedTuple):
    """The preprocessed training set, which all sample orderings share."""

    points: Array
    sketches: Array | None  # None if there are few features
    codes: Array
    weights: Array
    eligible: Array  # the mask of the samples at which a prototype may be initialized
    threshold: float  # the squared distance beyond which a sample is an outlier


class LVQ1(ClassifierMixin, BaseEstimator):
    """A nearest-prototype classifier, trained by learning vector quantization: by default OLVQ1.

    Each training sample attracts its nearest prototype if their classes agree, and else repels it.
    The default is Kohonen's optimized-learning-rate LVQ1 (OLVQ1). A numeric `learning_rate` gives
    plain LVQ1.

    Parameters
    ----------
    n_prototypes : int or "auto", default="auto"
        Allocated to the classes by weighted size: at least one per class, at most one per sample.
        "auto" is n_samples / 4, up to 4,000. With `class_weight` it is smaller, so that each
        prototype of a rare, upweighted class still averages several samples.
    learning_rate : "optimised" or float, default="optimised"
        "optimised" gives each prototype its own rate (OLVQ1). A number, such as 0.03, is the
        initial value of a single rate that decays linearly to zero.
    steps_per_prototype : int, default=40
        The number of training steps, of one sample each, per prototype.
    random_state : int, RandomState or None, default=None
        Seeds the order of the samples.
    class_weight : dict, "balanced" or None, default=None
        Multiplies a class's size in the allocation of prototypes, in the neighbor vote that
        initializes them, and in its sampling frequency in training. "balanced" weights all classes
        equally. A class whose weighted size is under half a sample gets no prototype.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels with a positive weight.
    prototypes_ : ndarray of shape (n_prototypes, n_features)
    prototype_labels_ : ndarray of shape (n_prototypes,)
    origin_ : ndarray of shape (n_features,)
    unit_ : float
    exact_ : bool
        Distances are computed on `(X - origin_) / unit_`, in float64 if `exact_` and else float32.

    References
    ----------
    Kohonen, Kangas, Laaksonen and Torkkola, "LVQ_PAK", IJCNN 1992.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> LVQ1(random_state=0).fit(X, y).score(X, y) > 0.9
    True
    """

    def __init__(
        self,
        n_prototypes: int | str = "auto",
        learning_rate: float | str = "optimised",
        steps_per_prototype: int = 40,
        random_state: Any = None,
        *,
        class_weight: dict[Any, float] | str | None = None,
    ) -> None:
        self.n_prototypes = n_prototypes
        self.learning_rate = learning_rate
        self.steps_per_prototype = steps_per_prototype
        self.random_state = random_state
        self.class_weight = class_weight

    def fit(self, X: Any, y: Any) -> Self:
        """Initialize and train the prototypes, and return self.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        """
        return self._train_prototypes(self._prepare_data(X, y))

    def fit_orderings(self, X: Any, y: Any, seeds: Iterable[int]) -> Iterator[Self]:
        """Yield a fitted copy for each seed. The neighbor vote is computed only once.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        seeds : iterable of int
            The `random_state` of each copy.
        """
        template = clone(self)
        prepared = template._prepare_data(X, y)
        for seed in seeds:
            model = copy(template)
            model.random_state = seed
            yield model._train_prototypes(prepared)

    def check_parameters(self) -> None:
        """Raise ValueError if a hyperparameter is invalid, as `fit` would."""
        if self.learning_rate != "optimised":
            require_positive("learning_rate", self.learning_rate)
            if float(self.learning_rate) > MAX_RATE:
                raise ValueError(
                    f"learning_rate must be at most {MAX_RATE}, not {self.learning_rate!r}."
                )
        if self.n_prototypes != "auto":
            require_integer("n_prototypes", self.n_prototypes)
        require_integer("steps_per_prototype", self.steps_per_prototype, 0)

    def _to_points(self, X: Array) -> Array:
        """Return `X` in the coordinates and the precision in which distances are computed."""
        points = np.empty(X.shape, np.float64 if self.exact_ else np.float32)
        _rescale_points(X, self.origin_, self.unit_, points)
        return points

    def _prepare_data(self, X: Any, y: Any) -> _PreparedData:
        """Validate `X` and `y`, fit the coordinates, and return what all orderings share."""
        self.check_parameters()
        X, y = validate_data(self, X, y, dtype=_DTYPES, order="C")
        self.classes_, codes = encode_labels(y)
        weights = compute_sample_weights(y, None, self.class_weight)
        if not weights.all():
            kept = np.flatnonzero(weights)
            X, weights, (self.classes_, codes) = X[kept], weights[kept], encode_labels(y[kept])
        self.origin_, self.unit_, self.exact_ = _choose_coordinates(X)
        points = self._to_points(X)
        sketched = None if has_few_features(X) else compute_sketches(points, compress=True)
        eligible = matches_neighbor_vote(_find_neighbors(points, sketched), codes, weights)
        threshold = compute_outlier_threshold(row_norms(points, squared=True))
        return _PreparedData(points, sketched, codes, weights, eligible, threshold)

    def _train_prototypes(self, prepared: _PreparedData) -> Self:
        points, sketched, codes, weights, eligible, threshold = prepared
        order = check_random_state(self.random_state).permutation(len(codes))
        totals = np.bincount(codes, weights)
        size = (
            choose_prototype_count(codes, totals)
            if self.n_prototypes == "auto"
            else int(self.n_prototypes)
        )
        chosen = order[select_prototypes(codes[order], eligible[order], totals, size)]
        if sketched is None:
            chosen = chosen[order_by_box(points[chosen])]
        optimized = self.learning_rate == "optimised"
        rate = OPTIMIZED_RATE if optimized else float(self.learning_rate)
        rule = LearningRule(int(self.steps_per_prototype) * len(chosen), rate, optimized, threshold)
        if np.ptp(weights):
            order = schedule_samples(order, codes, totals, rule.n_steps)
        data = TrainingData(points, codes, order, codes[chosen], rule)
        if sketched is None:
            prototypes = train_in_boxes(points[chosen], data)
        else:
            prototypes = train_by_sketch(points[chosen], sketched[chosen], sketched, data)
        self.prototypes_ = prototypes.astype(np.float64) * self.unit_ + self.origin_
        self.prototype_labels_ = self.classes_[data.labels]
        return self

    def _prepare_prediction(self, X: Any) -> tuple[Array, Array]:
        """Validate `X`, and return it and the prototypes in the coordinates of `_to_points`."""
        check_is_fitted(self)
        X = validate_data(self, X, dtype=_DTYPES, order="C", reset=False)
        return self._to_points(X), self._to_points(self.prototypes_)

    def predict(self, X: Any) -> Array:
        """Return the label of each sample's nearest prototype.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        """
        points, prototypes = self._prepare_prediction(X)
        if has_few_features(points):
            return self.prototype_labels_[find_nearest_in_boxes(points, prototypes)]
        sketches, prototype_sketches = compute_sketches(points), compute_sketches(prototypes)
        nearest = find_nearest_by_sketch(points, sketches, prototypes, prototype_sketches, 1)
        return self.prototype_labels_[nearest[:, 0]]

    def decision_function(self, X: Any) -> Array:
        """Return scores of shape (n_samples, n_classes), or the second's scores for two classes.

        A class's score is the relative distance difference (b - a) / (b + a), from -1 to 1. Here a
        is the squared distance to its nearest prototype, and b that to the nearest prototype of
        any other class. Only the nearest class has a positive score.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        """
        points, prototypes = self._prepare_prediction(X)
        distances = np.full((len(points), len(self.classes_)), np.inf)
        for code in np.flatnonzero(np.isin(self.classes_, self.prototype_labels_)):
            in_class = prototypes[self.prototype_labels_ == self.classes_[code]]
            distances[:, code] = pairwise_distances_argmin_min(points, in_class)[1]
        # As a tanh of logarithms, the ratio is also defined for a class without a prototype.
        logs = np.log(distances + np.finfo(float).tiny)
        nearest, second = np.hsplit(np.sort(logs)[:, :2], 2)
        scores = np.tanh(np.where(logs == nearest, second, nearest) - logs)
        return scores[:, 1] if len(self.classes_) == 2 else scores

    def predict_with_margins(self, X: Any) -> tuple[Array, Array]:
        """Return the predicted classes, and their one-hot encoding as the margins to calibrate.

        Stored runs are calibrated on this encoding, which is also faster than `decision_function`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        """
        predicted = self.predict(X)
        return predicted, 1.0 * (predicted[:, None] == self.classes_)


def _find_neighbors(points: Array, sketched: Array | None) -> Array:
    """Return a row for each of `points`: its own index, and then its nearest neighbors' indices.

    `sketched` holds the points' sketches, or is None if they have few features.
    """
    count, indices = min(_N_NEIGHBORS, len(points)), np.arange(len(points))[:, None]
    if sketched is None and len(points) <= _MAX_BRUTE_FORCE:
        sketched = compute_sketches(points)
    if sketched is None:
        # The brute-force search uses inner products, which would lose float64's precision.
        use_tree = points.shape[1] <= 8 or points.dtype == np.float64
        algorithm = "kd_tree" if use_tree else "brute"
        search = NearestNeighbors(n_neighbors=count - 1, algorithm=algorithm)
        neighbors = search.fit(points).kneighbors(return_distance=False)
    else:
        nearest = find_nearest_by_sketch(points, sketched, points, sketched, count)
        self_last = np.argsort(nearest == indices, axis=1, kind="stable")
        neighbors = np.take_along_axis(nearest, self_last[:, :-1], axis=1)
    return np.hstack([indices, neighbors])


@compile_with_numba
def _rescale_points(X: Array, origin: Array, unit: float, out: Array) -> None:
    for i in range(X.shape[0]):
        for j in range(X.shape[1]):
            out[i, j] = min(max((X[i, j] - origin[j]) / unit, -_MAX_VALUE), _MAX_VALUE)


def _choose_coordinates(X: Array) -> tuple[Array, float, bool]:
    """Return an origin and a unit for `X`, and whether float64 is needed to resolve neighbors."""
    subsample = X[:: len(X) // _SUBSAMPLE_SIZE + 1]
    distances = cdist(subsample[:: len(subsample) // _PROBES + 1], subsample)
    gaps = np.where(distances > 0, distances, np.inf).min(axis=1)
    spacing = float(np.sort(gaps)[(len(gaps) - 1) // 2])
    mean, squares = compute_mean_and_distances(X)
    if spacing < np.inf and squares.max() ** 0.5 > _MAX_FLOAT32_EXTENT * spacing:
        return np.median(subsample, axis=0).astype(np.float64), spacing, True
    return mean, float(np.ptp(X, axis=0).max()) or 1.0, False


def matches_neighbor_vote(neighbors: Array, codes: Array, weights: Array) -> Array:
    """Return a mask of the samples whose class wins the vote of their `neighbors`.

    `codes` and `weights` are the samples' classes and vote weights. The neighbors vote from the
    nearest to the farthest, and a tie goes to the class that reached the total first.
    """
    votes = codes[neighbors]
    agreement = np.tril(votes[:, :, None] == votes[:, None, :])
    cumulative = (agreement * weights[neighbors][:, None]).sum(2)
    return votes[np.arange(len(codes)), cumulative.argmax(axis=1)] == codes


def choose_prototype_count(codes: Array, class_totals: Array) -> int:
    """Return the default number of prototypes for the class `codes` and weights `class_totals`.

    Heavily weighted classes get one prototype per four samples, and the other classes get
    prototypes in proportion to their weight. With more, a rare class's prototypes would each fit
    one sample, and would not generalize.
    """
    # The upper quartile is used, so that one tiny class does not reduce every class's count.
    high_weight = np.sort(class_totals / np.bincount(codes))[3 * len(class_totals) // 4]
    n_samples = max(round(class_totals.sum() / high_weight), 20 * len(class_totals))
    return min(min(n_samples, len(codes)) // 4, 4000)


def select_prototypes(codes: Array, eligible: Array, class_totals: Array, size: int) -> Array:
    """Return the indices of about `size` samples at which to initialize the prototypes.

    Each class in `codes` contributes its first `eligible` samples, in proportion to its weight in
    `class_totals`. A class's unused quota goes to the other classes. A class with no eligible
    sample still gets one prototype, unless its total weight is under half the mean sample weight.
    """
    counts = np.bincount(codes)
    by_class = np.lexsort((~eligible, codes))
    rank = np.empty(len(codes))
    rank[by_class] = np.arange(len(codes)) - np.repeat(np.cumsum(counts) - counts, counts)
    # Sainte-Laguë apportionment: a class's k-th prototype ranks at (k + 1/2) / its total weight.
    priority = np.where(rank == 0, 0, (rank + 0.5) / class_totals[codes])
    present = class_totals / class_totals.sum() * len(codes) >= 0.5
    candidates = np.flatnonzero((eligible | (rank == 0)) & present[codes])
    return candidates[np.argsort(priority[candidates], kind="stable")[: max(size, present.sum())]]


def schedule_samples(order: Array, codes: Array, class_totals: Array, n_steps: int) -> Array:
    """Return the sample index for each of at least `n_steps` training steps.

    The classes in `codes` are interleaved in proportion to `class_totals`, and each class cycles
    through its samples in `order`.
    """
    n_draws = np.ceil(class_totals / class_totals.sum() * n_steps).astype(int)
    priority = [(np.arange(count) + 0.5) / class_totals[k] for k, count in enumerate(n_draws)]
    indices = [np.resize(order[codes[order] == k], count) for k, count in enumerate(n_draws)]
    return np.concatenate(indices)[np.argsort(np.concatenate(priority), kind="stable")]
