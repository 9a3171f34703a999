"""Preprocessing a feature matrix for distance-based methods, fitted on training data only."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import MaxAbsScaler
from sklearn.utils import Tags

from reproduce.io.dataset import Matrix, select_frequent_categories
from reproduce.numerics.compositions import normalize_samples
from reproduce.numerics.outliers import find_varying_features
from reproduce.numerics.validation import check_is_fitted, require_choice, validate_data
from reproduce.preprocessing.isolated_values import find_isolated_values
from reproduce.preprocessing.outputs import MISSING_INDICATOR, NUMBER, VALUE_INDICATOR
from reproduce.preprocessing.statistics import (
    compress_tails,
    compute_medians_and_deviations,
    compute_moments,
    impute_and_scale,
)

# With this floor on the variance, a feature's typical deviation from its median is scaled to at
# most √2, which is the typical distance between two standardised values.
_MIN_VARIANCE = np.arcsinh(0.5) ** 2 / 2


class Preprocessor(TransformerMixin, BaseEstimator):
    """One-hot encode, impute, compress tails and standardise.

    A numeric value x becomes asinh((x − median) / 2d), where d is the median of the nonzero
    absolute deviations from the median. That is nearly linear for typical values, logarithmic for
    outliers, and strictly increasing. Missing values are then imputed with the mean, and the
    feature is standardised. A nearly constant feature, such as the count of a rare species, gets
    less than unit variance, or its few other values would dominate every distance. A feature that
    is constant up to rounding becomes zeros.

    A categorical feature is one-hot encoded, except for its very rare categories. Its outputs
    share one scale, so that their total variance equals that of one numeric feature. A feature
    with missing values also gets a missing indicator.

    A value that recurs far from the other values of a continuous feature, as 0 does among log
    intensities, gets an indicator of its own, and is imputed in the feature's numeric output.
    No information is lost, whether the value is a measurement or a code for a missing value.

    Sparse input stays sparse: each feature is only divided by its maximum absolute value.

    Parameters
    ----------
    categorical : sequence of int, default=()
        The indices of the features that hold ordinal category codes.
    standardise : bool, default=True
        If False, numeric features keep their values, and indicators are 0 or 1.
    normalize : {"total", "clr"} or None, default=None
        First divide each sample's measurements by their sum, or take their centred log-ratios, as
        `normalize_samples` does. The measurements must not be negative.
    covariates : sequence of int, default=()
        The indices of the numeric features that are not measurements, which are not normalized.

    Attributes
    ----------
    sources_ : ndarray of shape (n_outputs,)
        The index of the input feature that each output derives from.
    category_codes_ : ndarray of shape (n_outputs,)
        The category that each output encodes, or NUMBER, MISSING_INDICATOR or VALUE_INDICATOR.
    isolated_values_ : ndarray of shape (n_value_indicators,)
        The value that each value indicator marks.
    median_, spread_ : ndarray of shape (n_numeric,)
        The median and 2d of each numeric feature.
    fill_, mean_, scale_, varies_ : ndarray of shape (n_outputs,)
        The imputed value, the offset, the divisor, and whether the output is not constant.
    sparse_ : bool
        Whether the training data was sparse.

    Examples
    --------
    >>> X = [[1.0, 0], [3.0, 1], [float("nan"), 1]]
    >>> Preprocessor(categorical=[1], standardise=False).fit_transform(X).tolist()
    [[1.0, 0.0, 1.0, 0.0], [3.0, 0.0, 0.0, 1.0], [2.0, 1.0, 0.0, 1.0]]
    """

    isolated_values_ = np.empty(0)  # for the models that were stored before revision 4

    def __init__(
        self,
        categorical: Sequence[int] = (),
        standardise: bool = True,
        normalize: str | None = None,
        covariates: Sequence[int] = (),
    ) -> None:
        self.categorical = categorical
        self.standardise = standardise
        self.normalize = normalize
        self.covariates = covariates

    def fit(self, X: Any, y: Any = None) -> Self:
        X = self._validate_input(X, reset=True)
        self.sparse_ = sparse.issparse(X)
        self.sources_, self.category_codes_ = self._plan_outputs(X)
        self.scale_ = np.ones(len(self.sources_))
        if not self.sparse_:
            self._fit_dense(self._encode_columns(X))
        elif self.standardise:  # centring would densify X, and rare features have tiny variance
            self.scale_ = MaxAbsScaler().fit(X).scale_
        return self

    def transform(self, X: Any) -> Matrix:
        check_is_fitted(self)
        X = self._validate_input(X, reset=False)
        if self.sparse_:
            X = sparse.csr_matrix(X, copy=True)
            X.data = np.nan_to_num(X.data) / self.scale_[X.indices]
            return X
        X = self._encode_columns(X.toarray() if sparse.issparse(X) else X)
        self._compress_tails(X)
        return impute_and_scale(X, self.fill_, self.mean_, self.scale_, self.varies_)

    def _validate_input(self, X: Any, *, reset: bool) -> Matrix:
        X = validate_data(
            self,
            X,
            reset=reset,
            accept_sparse="csr",
            dtype=np.float64,
            ensure_all_finite="allow-nan",
        )
        if self.normalize is None:
            return X
        if sparse.issparse(X) and not (reset or self.sparse_):
            X = X.toarray()
        methods = ("total",) if sparse.issparse(X) else ("total", "clr")
        require_choice("normalize", self.normalize, methods)
        is_measurement = ~np.isin(np.arange(X.shape[1]), [*self.categorical, *self.covariates])
        # A model that was stored before revision 4 has a fitted replacement for zeros.
        if reset:
            self.__dict__.pop("pseudocount_", None)
        if pseudocount := getattr(self, "pseudocount_", None):
            X = np.where(is_measurement & (X == 0), pseudocount, X)
        return normalize_samples(X, np.flatnonzero(is_measurement).tolist(), self.normalize)

    def _plan_outputs(self, X: Matrix) -> tuple[np.ndarray, np.ndarray]:
        if len(self.categorical) and self.sparse_:
            raise ValueError("sparse input cannot have categorical features.")
        codes, self.isolated_values_ = [[NUMBER]] * X.shape[1], np.empty(0)
        for column in self.categorical:
            if not 0 <= column < X.shape[1]:
                raise ValueError(f"categorical names column {column}, but X has {X.shape[1]}.")
            if (X[:, column] < 0).any() or (X[:, column] % 1 > 0).any():
                raise ValueError(f"categorical column {column} must hold indices from 0, or NaN.")
            codes[column] = select_frequent_categories(X[:, column]) or [0]
        if self.standardise and not self.sparse_:
            columns, values = find_isolated_values(X)
            is_number = ~np.isin(columns, self.categorical)
            self.isolated_values_ = values[is_number]
            for column in columns[is_number].tolist():
                codes[column] = [*codes[column], VALUE_INDICATOR]
        for column in [] if self.sparse_ else np.flatnonzero(np.isnan(X).any(axis=0)).tolist():
            codes[column] = [*codes[column], MISSING_INDICATOR]
        sources = np.repeat(np.arange(X.shape[1]), list(map(len, codes)))
        return sources, np.array([code for block in codes for code in block])

    def _encode_columns(self, X: np.ndarray) -> np.ndarray:
        """Return a copy of `X` with one-hot columns, missing indicators and value indicators."""
        X = X.copy() if len(self.sources_) == X.shape[1] else X.take(self.sources_, axis=1)
        is_one_hot = self.category_codes_ >= 0
        is_indicator = self.category_codes_ == MISSING_INDICATOR
        X[:, is_one_hot] = X[:, is_one_hot] == self.category_codes_[is_one_hot]
        X[:, is_indicator] = np.isnan(X[:, is_indicator])
        indicators = np.flatnonzero(self.category_codes_ == VALUE_INDICATOR)
        X[:, indicators] = is_isolated = X[:, indicators] == self.isolated_values_
        rows, positions = np.nonzero(is_isolated)
        # A feature's numeric output is the first of its outputs.
        X[rows, np.searchsorted(self.sources_, self.sources_[indicators])[positions]] = np.nan
        return X

    def _get_numeric_columns(self) -> slice | np.ndarray:
        """Return an indexer of the numeric outputs. If all are numeric, a slice avoids a copy."""
        is_number = self.category_codes_ == NUMBER
        return slice(None) if is_number.all() else is_number

    def _compress_tails(self, X: np.ndarray) -> None:
        if self.standardise:
            numbers = self._get_numeric_columns()
            X[:, numbers] = compress_tails(X[:, numbers], self.median_, self.spread_)

    def _fit_dense(self, X: np.ndarray) -> None:
        self.varies_ = find_varying_features(X)
        X[:, ~self.varies_] = 0
        if self.standardise:
            numbers = X[:, self._get_numeric_columns()]
            self.median_, deviations = compute_medians_and_deviations(numbers)
            self.spread_ = 2 * deviations
            self._compress_tails(X)
        self.fill_, variances = compute_moments(X)
        self.mean_ = self.fill_ if self.standardise else np.zeros_like(self.fill_)
        if self.standardise:
            is_categorical = np.isin(self.sources_, self.categorical)
            variances[is_categorical] = np.bincount(self.sources_, variances)[
                self.sources_[is_categorical]
            ]
            is_number = self.category_codes_ == NUMBER
            # At unit variance, a rare indicator would turn its samples into outliers.
            variances[~is_number & ~is_categorical] = 0.25
            variances[is_number] = np.maximum(variances[is_number], _MIN_VARIANCE)
            self.scale_ = np.sqrt(np.where(variances > 0, variances, 1))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
