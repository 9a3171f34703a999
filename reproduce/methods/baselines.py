"""scikit-learn's baseline classifiers, with their fitted state in arrays that can be stored."""

import warnings
from typing import Self

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import pairwise_distances_argmin
from sklearn.svm import LinearSVC

from reproduce.classifiers.svm.linear import predict_labels
from reproduce.io.dataset import Matrix
from reproduce.numerics.compiled import Array
from reproduce.numerics.validation import compute_sample_weights, encode_labels, require_positive
from reproduce.reducers.projection import compute_principal_axes


class Logistic(ClassifierMixin, BaseEstimator):
    """Logistic regression, with the objective and the solver of scikit-learn's default.

    A run fits it hundreds of times, and on a small table scikit-learn's input validation takes
    most of each fit. Wide data is fitted in the span of its samples, which gives the same model.
    """

    def __init__(self, C: float = 1, class_weight: str | None = None) -> None:
        self.C = C
        self.class_weight = class_weight

    def fit(self, X: Matrix, y: Array) -> Self:
        require_positive("C", self.C)
        self.classes_, codes = encode_labels(y)
        weights, mean, axes = compute_sample_weights(y, None, self.class_weight), 0, None
        if not sparse.issparse(X):
            mean = X.mean(axis=0)
            X = X - mean
            axes = compute_principal_axes(X, 1e-12)[1] if X.shape[1] > len(X) and X.any() else None
        coef, intercept = _minimize_log_loss(
            X if axes is None else X @ axes, codes, weights, self.C
        )
        self.coef_ = coef.T if axes is None else coef.T @ axes.T
        self.intercept_ = intercept - (self.coef_ * mean).sum(axis=1)
        return self

    def decision_function(self, X: Matrix) -> Array:
        scores = X @ self.coef_.T + self.intercept_
        return scores[:, 0] if len(self.classes_) == 2 else log_softmax(scores, axis=1)

    def predict(self, X: Matrix) -> Array:
        return self.classes_[predict_labels(X @ self.coef_.T + self.intercept_)]


def _minimize_log_loss(X: Matrix, codes: Array, weights: Array, C: float) -> tuple[Array, Array]:
    """Return the coefficients and intercepts. With two classes, only the second class has any."""
    targets = codes[:, None] == np.arange(codes.max() + 1)
    n_scores = 1 if codes.max() == 1 else targets.shape[1]
    penalty, weights = 1 / (C * weights.sum()), weights / weights.sum()

    def evaluate_loss(parameters: Array) -> tuple[float, Array]:
        parameters, scores = parameters.reshape(-1, n_scores), np.zeros(targets.shape, order="F")
        coef = parameters[:-1]
        scores[:, -n_scores:] = X @ coef + parameters[-1]
        scores -= scores.max(axis=1, keepdims=True)
        exponentials = np.exp(scores)
        totals = exponentials.sum(axis=1)
        residuals = (exponentials / totals[:, None] - targets)[:, -n_scores:] * weights[:, None]
        gradient = np.append(X.T @ residuals + penalty * coef, residuals.sum(axis=0))
        loss = weights @ (np.log(totals) - scores[np.arange(len(codes)), codes])
        return loss + penalty / 2 * np.vdot(coef, coef), gradient

    options = {"maxiter": 1000, "maxls": 50, "gtol": 1e-4, "ftol": 64 * np.finfo(float).eps}
    initial = np.zeros((X.shape[1] + 1) * n_scores)
    result = minimize(evaluate_loss, initial, method="L-BFGS-B", jac=True, options=options)
    if not np.isfinite(result.fun):
        raise ValueError("logistic regression needs finite inputs.")
    if not result.success:
        warnings.warn(f"logistic regression: {result.message}", ConvergenceWarning, stacklevel=3)
    parameters = result.x.reshape(-1, n_scores)
    return parameters[:-1], parameters[-1]


class Boosting(ClassifierMixin, BaseEstimator):
    """scikit-learn's histogram boosting, on the `max_columns` features of highest F statistic.

    It has half of the default iterations at twice the learning rate, which halves the time.
    """

    def __init__(
        self,
        max_iter: int = 50,
        learning_rate: float = 0.2,
        max_columns: int = 200,
        class_weight: str | None = None,
        random_state: int | None = None,
    ) -> None:
        self.max_iter = max_iter
        self.learning_rate = learning_rate
        self.max_columns = max_columns
        self.class_weight = class_weight
        self.random_state = random_state

    def fit(self, X: Matrix, y: Array) -> Self:
        from sklearn.ensemble import HistGradientBoostingClassifier  # This import takes 0.1 s.
        from sklearn.feature_selection import f_classif

        self._columns = np.arange(X.shape[1])
        if X.shape[1] > self.max_columns:
            statistics = np.nan_to_num(f_classif(X, y)[0])
            self._columns = np.argsort(-statistics, kind="stable")[: self.max_columns]
            self.column_cap_ = self.max_columns
        self._trees = HistGradientBoostingClassifier(
            max_iter=self.max_iter,
            learning_rate=self.learning_rate,
            min_samples_leaf=min(20, 1 + len(y) // 10),  # 20 would barely split a small table.
            l2_regularization=1,  # This bounds the value of a leaf with one rare-class sample.
            early_stopping=False,  # its validation split rejects a class of one sample
            class_weight=self.class_weight,
            random_state=self.random_state,
        ).fit(self._select_features(X), y)
        self.classes_ = self._trees.classes_
        return self

    def predict(self, X: Matrix) -> Array:
        return self._trees.predict(self._select_features(X))

    def _select_features(self, X: Matrix) -> Array:
        X = X[:, self._columns]
        return X.toarray() if sparse.issparse(X) else X


class LinearSVM(ClassifierMixin, BaseEstimator):
    """scikit-learn's LinearSVC. Dense features are centred, as liblinear penalises the bias."""

    def __init__(
        self, C: float = 1, class_weight: str | None = None, random_state: int | None = None
    ) -> None:
        self.C = C
        self.class_weight = class_weight
        self.random_state = random_state

    def fit(self, X: Matrix, y: Array) -> Self:
        mean = np.zeros(X.shape[1]) if sparse.issparse(X) else X.mean(axis=0)
        svm = LinearSVC(loss="hinge", tol=0.01, max_iter=20_000, **self.get_params())
        svm.fit(X if sparse.issparse(X) else X - mean, y)
        self.classes_, self.coef_ = svm.classes_, svm.coef_
        self.intercept_ = svm.intercept_ - svm.coef_ @ mean
        return self

    def decision_function(self, X: Matrix) -> Array:
        scores = X @ self.coef_.T + self.intercept_
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Matrix) -> Array:
        return self.classes_[predict_labels(X @ self.coef_.T + self.intercept_)]


class NearestNeighbour(ClassifierMixin, BaseEstimator):
    def fit(self, X: Matrix, y: Array) -> Self:
        self.rows_, self.labels_, self.n_basis_ = X, y, len(y)
        return self

    def predict(self, X: Matrix) -> Array:
        return self.labels_[pairwise_distances_argmin(X, self.rows_)]
