"""A supervised embedding that positions each sample by its posterior class probabilities."""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_random_state

from reproduce.numerics.calibration import fit_calibration
from reproduce.numerics.compiled import Array, compute_exp
from reproduce.numerics.gaussian import GaussianKernel, evaluate_expansion
from reproduce.numerics.sampling import make_stratified_order
from reproduce.numerics.validation import require_integer
from reproduce.reducers.class_points import compute_class_points, embed_samples
from reproduce.reducers.rbf.base import RBFReducer
from reproduce.reducers.rbf.leave_one_out import fit_kernel_ridge, make_leave_one_out_scorer

_GAMMA_FACTORS = 2.5 ** np.arange(-5, 6)
_RIDGES = 10 ** np.arange(-4, 2.1, 0.5)
_COMPRESSION = 2.0  # the factor inside asinh, per standard deviation of a typical feature


class PosteriorMap(RBFReducer):
    """Assign each class a point, and embed each sample near the points of its probable classes.

    The probabilities come from Gaussian kernel ridge regression, whose gamma and ridge penalty are
    tuned by leave-one-out log loss. The embedding shows class confusion, not the geometry of X.

    Parameters
    ----------
    n_components : int, default=2
        The embedding dimension. K classes span at most K - 1, and further components are 0.
    n_centers : int, default=2500
        The number of basis functions, on random samples. Memory is quadratic in it, and time cubic.
    max_rows : int, default=20000
        Fit the regression on a random subsample of at most this size.
    search_rows : int, default=600
        The size of the subsample that tunes gamma and the ridge penalty. Time is cubic in it.
    standardize : bool, default=True
        Divide each feature by its standard deviation or, if sparse, by its largest magnitude.
    class_weight : dict, "balanced" or None, default=None
        Multiplies each class's odds. "balanced" gives a uniform prior.
    random_state : int, RandomState or None, default=None
        Seeds the subsamples and the layout of the classes.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
        The leave-one-out embedding of the training samples, distributed as that of new samples.
        Plot this: `transform` overstates the class separation of the training samples.
    class_points_ : ndarray of shape (n_classes, n_components)
        A sample is nearest to the point of its predicted class.
    classes_ : ndarray of shape (n_classes,)
    low_, high_, mean_, scale_ : ndarray of shape (n_features,)
        Inputs are clipped and rescaled with these, as in `MAC`.
    compression_ : float
        Unless it is 0, inputs then become `asinh(compression_ x)`, which compresses heavy tails.
    centers_ : ndarray or sparse matrix of shape (at most n_centers, n_features)
    gamma_, ridge_ : float
    weights_ : ndarray of shape (at most n_centers, n_classes)
    offset_ : ndarray of shape (n_classes,)
        The probabilities are `softmax(exp(-gamma_ |x - centers_|²) @ weights_ + offset_)`.
    row_cap_ : int
        `max_rows`, present only if n_samples exceeded it.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> PosteriorMap(random_state=0).fit(X, y).embedding_.shape
    (150, 2)
    """

    _exact_kernel = True  # a small ridge gives large weights, which would magnify rounding

    def __init__(
        self,
        n_components: int = 2,
        *,
        n_centers: int = 2500,
        max_rows: int = 20_000,
        search_rows: int = 600,
        standardize: bool = True,
        class_weight: dict[Any, float] | str | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_centers = n_centers
        self.max_rows = max_rows
        self.search_rows = search_rows
        self.standardize = standardize
        self.class_weight = class_weight
        self.random_state = random_state

    def check_parameters(self) -> None:
        """Raise ValueError if a hyperparameter is invalid, as `fit` would."""
        require_integer("n_components", self.n_components)
        require_integer("n_centers", self.n_centers)
        require_integer("max_rows", self.max_rows, 2)
        require_integer("search_rows", self.search_rows, 2)

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the regression, its calibration and the class layout, and return self.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        """
        self.check_parameters()
        self.compression_ = 0.0
        X, labels, variance = self._prepare_fit(X, y)
        class_weights = self._compute_class_weights(labels)
        one_hot = labels[:, None] == np.arange(len(self.classes_))
        rng = check_random_state(self.random_state)
        train, held_out = np.split(make_stratified_order(labels, rng), [self.max_rows])

        subsample = train[: self.search_rows]
        compression = _COMPRESSION * (X.shape[1] / variance) ** 0.5
        self.compression_, self.gamma_, self.ridge_ = _tune_hyperparameters(
            X[subsample], one_hot[subsample], compression
        )
        X, scores = _compress_tails(X, self.compression_), np.empty(one_hot.shape)
        self.centers_, weights, scores[train] = fit_kernel_ridge(
            X[train], one_hot[train], self.n_centers, self.gamma_, self.ridge_
        )
        self.__dict__.pop("row_cap_", None)
        if len(held_out):
            self.row_cap_ = self.max_rows
            scores[held_out] = evaluate_expansion(
                X[held_out], self.centers_, self.gamma_, weights, exact=True
            )

        calibration = fit_calibration(scores[train], one_hot[train])
        self.weights_ = calibration.slope * weights
        self.offset_ = calibration.biases + np.log(class_weights + 1e-300)
        probabilities = softmax(calibration.slope * scores + self.offset_, axis=1)
        confusion = one_hot.T @ probabilities / one_hot.sum(axis=0)[:, None]
        self.class_points_ = compute_class_points(confusion, self.n_components, rng)
        self.embedding_ = embed_samples(probabilities, self.class_points_)
        return self

    def transform(self, X: Any) -> Array:
        """Return the embedding, of shape (n_samples, n_components), in X's precision.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        """
        logits, dtype = self._compute_outputs(X)
        return embed_samples(softmax(logits, axis=1), self.class_points_).astype(dtype, copy=False)

    def predict_proba(self, X: Any) -> Array:
        """Return the class probabilities, of shape (n_samples, n_classes).

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        """
        return softmax(self._compute_outputs(X)[0], axis=1)

    def predict(self, X: Any) -> Array:
        """Return the most probable class of each sample.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        """
        labels = self.predict_proba(X).argmax(axis=1)
        return self.classes_[labels]

    def _rescale_input(self, X: Any) -> Any:
        return _compress_tails(super()._rescale_input(X), self.compression_)

    @property
    def _n_features_out(self) -> int:
        return self.class_points_.shape[1]


def _compress_tails(X: Any, compression: float) -> Any:
    if not compression:
        return X
    return (X * compression).arcsinh() if sparse.issparse(X) else np.arcsinh(X * compression)


def _tune_hyperparameters(X: Any, one_hot: Array, compression: float) -> tuple[float, float, float]:
    """Return the compression, gamma and ridge penalty with the lowest leave-one-out log loss.

    The loss is that of predicting `one_hot` from `X`. The compression is either 0 or `compression`.
    """
    candidates = []
    gamma_index, ridge_index = len(_GAMMA_FACTORS) // 2, len(_RIDGES) // 2

    @lru_cache(1)
    def compute_exponents(strength: float) -> tuple[Array, float]:
        """Return the log kernel at compression `strength` and gamma 1/variance, and variance."""
        compressed, factor = _compress_tails(X, strength), _GAMMA_FACTORS[0]
        variance = StandardScaler(with_mean=False).fit(compressed).var_.sum() or 1
        widest = GaussianKernel(compressed, factor / variance, exact=True)(compressed)
        return np.log(widest) / factor, variance

    def score_candidate(strength: float, factor: float) -> float:
        nonlocal ridge_index
        exponents, variance = compute_exponents(strength)
        gamma = float(factor / variance)
        loo_scores = make_leave_one_out_scorer(compute_exp(factor * exponents), one_hot)
        ridge_index, loss = _search_grid(
            lambda ridge: fit_calibration(loo_scores(ridge), one_hot).loss, _RIDGES, ridge_index
        )
        candidates.append((loss, (strength, gamma, float(_RIDGES[ridge_index]))))
        return loss

    for strength in 0.0, compression:
        gamma_index, _ = _search_grid(
            partial(score_candidate, strength), _GAMMA_FACTORS, gamma_index
        )
    return min(candidates)[1]


def _search_grid(loss: Callable[[float], float], grid: Array, index: int) -> tuple[int, float]:
    """Return the index in `grid` and the value of a local minimum of `loss`, from `index`."""
    loss = cache(loss)
    for step in 1, -1:
        while 0 <= index + step < len(grid) and loss(grid[index]) > loss(grid[index + step]):
            index += step
    return index, loss(grid[index])
