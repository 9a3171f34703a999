"""The Gaussian-kernel support vector classifier."""

import warnings
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.sparsefuncs import mean_variance_axis

from reproduce.classifiers.probabilities import Calibrator, predict_probabilities
from reproduce.classifiers.svm.linear import predict_labels
from reproduce.classifiers.svm.low_rank import (
    MIN_PAIR_SAMPLES,
    MIN_SAMPLES,
    fit_low_rank,
    try_low_rank,
)
from reproduce.classifiers.svm.one_vs_one import compute_votes, fit_pairs
from reproduce.classifiers.svm.one_vs_rest import fit_dual
from reproduce.classifiers.svm.problem import Problem, Solution
from reproduce.numerics.compiled import Array, compile_with_numba
from reproduce.numerics.gaussian import (
    GaussianKernel,
    evaluate_expansion,
    has_few_features,
    to_dense,
)
from reproduce.numerics.outliers import compute_outlier_threshold
from reproduce.numerics.validation import (
    check_is_fitted,
    compute_sample_weights,
    encode_labels,
    require_choice,
    require_positive,
    sum_duplicates,
    validate_data,
)

_MAX_VARIANCE_RATIO = 10  # of X.var() to the mean feature variance
_ROUNDING = 1e-14  # of a feature's mean; a feature that varies less is constant


class GaussianSVM(ClassifierMixin, BaseEstimator):
    """A C-SVM with the kernel `exp(-gamma |a - b|²)` that converges under heavy class overlap.

    It solves the problem of scikit-learn's `SVC`. With one-vs-one, `predict` equals that of
    `SVC(break_ties=True)`: a tied vote goes to the largest sum of decision values.

    Parameters
    ----------
    C : float, default=1.0
        The weight of the hinge loss. Larger values fit the training samples more closely.
    gamma : float or "scale", default="scale"
        1/σ². "scale" is 1 / (n_features * X.var()), as in `SVC`, but excludes outliers (over 30
        times the 90th percentile of the distances from the median) and nonzero constant features.
        If the feature means make up over 90% of the variance, it excludes them too.
    multiclass : {"ovo", "ovr"}, default="ovo"
        One-vs-one fits a binary SVM per pair of classes, and predicts by vote. One-vs-rest fits one
        per class, and predicts the largest decision value.
    solver : {"auto", "dual", "low-rank", "smo"}, default="auto"
        "auto" uses the low-rank solver if the kernel's numerical rank is at most 80: for
        one-vs-rest from 200 samples, and for one-vs-one on pairs of classes with 2,500 samples.
        "low-rank" uses it at any rank (dense X, "ovr"), unless C is too large or gamma too small
        for an accurate factorization in float64. "dual" never does.
        "smo" uses only sequential minimal optimization, as libsvm does, and no Newton steps.
    tol : float, default=1e-3
        The largest violation of the optimality conditions, as in `SVC`. It is 1,000 times tighter
        for one-vs-rest SVMs that are tied within it (with fewer than 24 features), and 10,000 times
        tighter in the low-rank solver.
    tie_margin : float, default=1e-4
        Under heavy class overlap, several one-vs-rest SVMs are constant at -1, and rounding would
        decide the prediction. With fewer than 24 features, decision values within this margin of
        the largest are tied, and the largest kernel density decides. 0 disables this.
    class_weight : dict, "balanced" or None, default=None
        Multiplies C for each class, as in `SVC`. "balanced" is inverse to the class frequencies.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels of the samples with a positive weight.
    gamma_ : float
    centers_ : ndarray or CSR matrix of shape (n_centers, n_features)
        The support vectors or, with the low-rank solver, the pivot samples.
    coefficients_ : ndarray of shape (n_centers, n_svms) or (n_centers, n_classes - 1)
        The centers' weights in each binary SVM. With one-vs-one, the centers are sorted by class,
        and each has a weight against every other class, as in the transpose of `SVC.dual_coef_`.
    n_centers_ : ndarray of shape (n_classes,)
        The number of centers of each class.
    intercept_ : ndarray of shape (n_svms,)
    n_basis_ : int
        The number of nonzero coefficients, summed over the binary SVMs.
    solver_ : {"dual", "low-rank", "smo"}
        The solver that was used. With one-vs-one, "low-rank" if any pair used it.
    exact_ : bool
        Whether decision values need the kernel in float64.
    density_rows_, density_codes_, density_weights_ : ndarray
        The terms of the kernel densities that break ties: rows of `centers_`, indices into
        `classes_`, and weights. They are empty where `tie_margin` does not apply.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> GaussianSVM(C=10).fit(X, y).score(X, y) > 0.95
    True
    """

    def __init__(
        self,
        C: float = 1.0,
        gamma: float | str = "scale",
        multiclass: str = "ovo",
        solver: str = "auto",
        tol: float = 1e-3,
        tie_margin: float = 1e-4,
        *,
        class_weight: dict[Any, float] | str | None = None,
    ) -> None:
        self.C = C
        self.gamma = gamma
        self.multiclass = multiclass
        self.solver = solver
        self.tol = tol
        self.tie_margin = tie_margin
        self.class_weight = class_weight

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the binary SVMs, and return self.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies C. As in `SVC`, gamma="scale" and class_weight="balanced" ignore it.
        """
        self.check_parameters()
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float64, order="C")
        X = to_dense(X) if has_few_features(X) else sum_duplicates(X)
        self.classes_, codes = encode_labels(y)
        self.gamma_ = compute_scale_gamma(X) if self.gamma == "scale" else float(self.gamma)
        weights = compute_sample_weights(y, sample_weight, None)
        if self.class_weight is not None:
            weights *= compute_sample_weights(y, None, self.class_weight)
        if not weights.all():
            kept = np.flatnonzero(weights)
            X, weights, (self.classes_, codes) = X[kept], weights[kept], encode_labels(y[kept])
        n_classes, costs = len(self.classes_), float(self.C) * weights
        newton, may_factorize = self.solver != "smo", self.solver == "auto"
        solution = self._solve_problem(
            Problem(X, codes, n_classes, costs, self.gamma_, float(self.tol), newton, may_factorize)
        )
        self.solver_ = "low-rank" if solution.is_low_rank else "dual" if newton else "smo"
        if not solution.converged:
            message = f"GaussianSVM did not reach tol={self.tol}. Lower C or scale the features."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        self.centers_, self.coefficients_ = X[solution.support], solution.coefficients
        self.n_centers_ = np.bincount(codes[solution.support], minlength=n_classes)
        self.intercept_, self.exact_ = solution.biases, solution.exact
        self.n_basis_ = int(np.count_nonzero(self.coefficients_))
        may_tie = self.multiclass == "ovr" and n_classes > 2 and has_few_features(X)
        densities = solution.densities if may_tie and self.tie_margin else np.empty((0, 0))
        indices, self.density_codes_ = np.nonzero(densities)
        self.density_rows_ = to_dense(self.centers_[indices])
        self.density_weights_ = densities[indices, self.density_codes_]
        overrides = {"gamma": self.gamma_, "class_weight": None}  # `weights` includes the latter
        self._calibrator = Calibrator(self, X.copy(), self.classes_[codes], weights, overrides)
        return self

    def check_parameters(self) -> None:
        """Raise ValueError if a hyperparameter is invalid, as `fit` would."""
        require_positive("C", self.C)
        require_positive("tol", self.tol)
        require_positive("tie_margin", self.tie_margin, zero=True)
        require_choice("multiclass", self.multiclass, ("ovo", "ovr"))
        require_choice("solver", self.solver, ("auto", "dual", "low-rank", "smo"))
        if self.gamma != "scale":
            require_positive("gamma", self.gamma)

    @property
    def _is_one_vs_one(self) -> bool:
        return self.multiclass == "ovo" and len(self.classes_) > 2

    def _solve_problem(self, problem: Problem) -> Solution:
        if self.solver == "low-rank":
            if self._is_one_vs_one or sparse.issparse(problem.X):
                raise ValueError("solver='low-rank' requires dense X and multiclass='ovr'.")
            return fit_low_rank(problem, len(problem.codes)) or fit_dual(problem)
        if self._is_one_vs_one:
            return fit_pairs(problem)
        min_samples = MIN_SAMPLES if self.multiclass == "ovr" else MIN_PAIR_SAMPLES
        return try_low_rank(problem, min_samples) or fit_dual(problem)

    def decision_function(self, X: Any) -> Array:
        """Return scores of shape (n_samples, n_classes), or (n_samples,) for two classes.

        As in `SVC`, one-vs-one gives the votes, plus summed decision values mapped to (-1/3, 1/3).

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        """
        return self._compute_decisions(X)[0]

    def predict_with_margins(self, X: Any) -> tuple[Array, Array]:
        """Return the predicted classes, and margins to calibrate, shaped as `decision_function`.

        With one-vs-one, a class's margin is its lowest decision value against any other class,
        which measures confidence better than the votes do.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        """
        scores, margins = self._compute_decisions(X)
        return self.classes_[predict_labels(scores.reshape(len(scores), -1))], margins

    def _compute_decisions(self, X: Any) -> tuple[Array, Array]:
        """Return the scores of `decision_function` for `X`, and the margins to calibrate."""
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float64, order="C", reset=False)
        if self._is_one_vs_one:
            kernel = GaussianKernel(self.centers_, self.gamma_, self.exact_)
            return compute_votes(X, kernel, self.n_centers_, self.coefficients_, self.intercept_)
        outputs = evaluate_expansion(X, self.centers_, self.gamma_, self.coefficients_, self.exact_)
        outputs += self.intercept_
        if len(self.density_rows_):
            self._adjust_ties(X, outputs)
        outputs = outputs[:, 0] if len(self.classes_) == 2 else outputs
        return outputs, outputs

    def _adjust_ties(self, X: Any, outputs: Array) -> None:
        """Break the ties in `outputs`, the decision values of `X`, in place.

        Tied values are raised above the sample's maximum, in the order of their classes' densities.
        """
        best = outputs.max(axis=1, keepdims=True)
        tied = outputs >= best - self.tie_margin
        indices = np.flatnonzero(tied.sum(axis=1) > 1)
        if len(indices):
            kernel = GaussianKernel(X[indices], self.gamma_, self.exact_)
            density = np.empty((len(indices), len(self.classes_)))
            for k in range(len(self.classes_)):
                in_class = self.density_codes_ == k
                density[:, k] = kernel.compute_weighted_sum(
                    self.density_rows_[in_class], self.density_weights_[in_class]
                )
            density = np.maximum(density, np.finfo(float).tiny)  # low-rank weights can be negative
            offsets = self.tie_margin * density / density.sum(axis=1, keepdims=True)
            outputs[indices] = np.where(tied[indices], best[indices] + offsets, outputs[indices])

    def predict(self, X: Any) -> Array:
        """Return the class with the largest decision value for each sample.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        """
        return self.predict_with_margins(X)[0]

    def predict_proba(self, X: Any) -> Array:
        """Return probabilities of shape (n_samples, n_classes), largest for the predicted class.

        The first call calibrates them by 5-fold cross-validation, on a copy of the training data
        that the model keeps in memory until then. Pickling calibrates them too, so that the pickle
        does not contain that copy.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        """
        return predict_probabilities(self, X)


def compute_scale_gamma(X: Any) -> float:
    """Return the value of gamma="scale", which is 1 / (n_features * X.var()).

    The variance of `X` excludes outliers, constant features and large offsets.
    """
    subsample = np.sort(to_dense(X[:: X.shape[0] // 16 + 1]), axis=0)
    median = subsample[len(subsample) // 2]
    with np.errstate(over="ignore", invalid="ignore"):
        compute_moments = _compute_sparse_moments if sparse.issparse(X) else _compute_dense_moments
        means, variances = compute_moments(X, median)
        # All-zero features count, as in SVC: they are common in images and counts.
        included = ~(variances < np.square(_ROUNDING * means))
        if not variances[included].any():
            return 1.0
        means, within = means[included], variances[included].mean()
        total = within + means.var()
        variance = total if total <= _MAX_VARIANCE_RATIO * within else within
    if not np.finfo(float).tiny < variance < np.inf:
        raise ValueError("The variance of X is outside the range of float64. Scale the features.")
    return float(1 / (len(means) * variance))


def _compute_sparse_moments(X: Any, median: Array) -> tuple[Array, Array]:
    """Return the feature means and variances of sparse `X`, without samples far from `median`."""
    terms = X.copy()
    terms.data *= X.data - 2 * median[X.indices]
    squares = np.maximum(terms @ np.ones(len(median)) + median @ median, 0)
    return mean_variance_axis(X[squares <= compute_outlier_threshold(squares)], axis=0)


def _compute_dense_moments(X: Array, median: Array) -> tuple[Array, Array]:
    """Return the feature means and variances of dense `X`, without samples far from `median`."""
    squares = _compute_squared_distances(X, median)
    inliers = np.flatnonzero(squares <= compute_outlier_threshold(squares))
    return _compute_moments(X, median, inliers)


@compile_with_numba
def _compute_squared_distances(X: Array, point: Array) -> Array:
    squares = np.zeros(len(X))
    for i in range(len(X)):
        for j in range(len(point)):
            squares[i] += (X[i, j] - point[j]) ** 2
    return squares


@compile_with_numba
def _compute_moments(X: Array, median: Array, indices: Array) -> tuple[Array, Array]:
    """Return the feature means and variances of the samples of `X` at `indices`.

    The sums are taken around `median`, which preserves their precision.
    """
    sums, squares = np.zeros(len(median)), np.zeros(len(median))
    for i in indices:
        for j in range(len(median)):
            sums[j] += X[i, j] - median[j]
            squares[j] += (X[i, j] - median[j]) ** 2
    shift = sums / len(indices)
    return median + shift, squares / len(indices) - shift * shift
