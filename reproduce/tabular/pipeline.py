"""The pipeline of `reproduce.load`, whose stored steps take data frames and return labels."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import column_or_1d

from reproduce.errors import ReproduceError, ReproduceWarning
from reproduce.io.dataset import N_FOLDS, Matrix, make_feature_names
from reproduce.io.schema import Schema
from reproduce.model_selection.fitting import calibrate_scores, predict_with_scores
from reproduce.model_selection.method import Estimator
from reproduce.numerics.calibration import Calibration
from reproduce.options import is_frame
from reproduce.preprocessing.encoder import ColumnEncoder
from reproduce.preprocessing.outputs import format_output_names
from reproduce.stats.estimates import BALANCED, ERROR
from reproduce.stats.outliers import OutlierModel
from reproduce.storage.arrays import get_fitted_state
from reproduce.tabular.new_samples import describe_outliers


class CalibratedPipeline(Pipeline):
    """A Pipeline whose `fit` also calibrates its classifier, on cross-validated scores."""

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Fit every step, and return self. The samples are assumed to be independent.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        """
        super().fit(X, y, **params)
        if isinstance(self[-1], StoredClassifier):
            self[-1].calibration = self._fit_calibration(X, column_or_1d(y))
        return self

    def _fit_calibration(self, X: Any, y: np.ndarray) -> Calibration | None:
        """Return a calibration for X and y, or None if a class has only one sample.

        The reducer is refitted in each fold too, because the scores would otherwise be
        overconfident.
        """
        _, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
        if counts.min() < 2:
            return None
        folds = StratifiedKFold(min(N_FOLDS, counts.min()), shuffle=True, random_state=0)
        with warnings.catch_warnings(action="ignore"):  # the first fit has reported them
            # Encode the columns once, because a paired model needs all of a subject's samples.
            n_encoders = int(isinstance(self[0], ColumnEncoder))
            X = self[0].transform(X) if n_encoders else X
            scores = cross_val_predict(
                Pipeline(self.steps[n_encoders:]), X, codes, cv=folds, method="decision_function"
            )
        scores = np.column_stack([-scores, scores]) / 2 if scores.ndim == 1 else scores
        is_balanced = getattr(self[-1].estimator, "class_weight", None) == "balanced"
        return calibrate_scores(scores, codes, BALANCED if is_balanced else ERROR)


class _StoredStep(BaseEstimator):
    """Holds an estimator that was fitted on arrays, and exposes its fitted attributes."""

    estimator: Estimator

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __getattr__(self, name: str) -> Any:
        if name == "get_support" or (name.endswith("_") and not name.startswith("_")):
            return getattr(self.estimator, name)
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}.")

    def _call_estimator(self, method: str, X: Any, *arguments: Any) -> Any:
        """Return the estimator's `method` applied to X as an array, and to `arguments`.

        Under `set_output`, X is a data frame.
        """
        with config_context(transform_output="default"):
            return getattr(self.estimator, method)(X.to_numpy() if is_frame(X) else X, *arguments)


class StoredTransformer(TransformerMixin, _StoredStep):
    """A stored preprocessor or reducer.

    Parameters
    ----------
    estimator : fitted transformer
    schema : Schema, default=None
        The input columns of a preprocessor, from which its one-hot features are named.
    outlier_model : OutlierModel, default=None
        If given, `transform` warns of the outliers in its output. `fit` discards this model.
    """

    def __init__(
        self,
        estimator: Estimator,
        schema: Schema | None = None,
        outlier_model: OutlierModel | None = None,
    ) -> None:
        self.estimator = estimator
        self.schema = schema
        self.outlier_model = outlier_model

    def fit(self, X: Any, y: Any = None) -> Self:
        self._call_estimator("fit", X, y)
        self.outlier_model = None
        return self

    def transform(self, X: Any) -> Matrix:
        self._names_in = list(X.columns) if is_frame(X) else make_feature_names(X.shape[1])
        X = self._call_estimator("transform", X)
        if self.outlier_model:
            indices = np.flatnonzero(self.outlier_model.compute_distances(X).is_outlier)
            if len(indices):
                message = f"{describe_outliers(indices)} Rows are counted from 0."
                warnings.warn(message, ReproduceWarning, stacklevel=2)
        return X

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        if self.schema is not None:
            names = format_output_names(self.schema.features, get_fitted_state(self.estimator))
            return np.array(names, dtype=object)
        if hasattr(self.estimator, "get_feature_names_out"):
            return self.estimator.get_feature_names_out()
        if input_features is None:  # as when `set_output` asks a step that selects features
            input_features = self._names_in
        return np.asarray(input_features, dtype=object)[
            getattr(self.estimator, "columns_", slice(None))
        ]


class StoredClassifier(ClassifierMixin, _StoredStep):
    """A stored classifier that was fitted on class codes, and predicts the classes themselves.

    Parameters
    ----------
    estimator : fitted classifier
    classes : ndarray of shape (n_classes,)
        The class labels, in the order of their codes.
    calibration : Calibration, default=None
        Turns scores into probabilities. `fit` discards it, and CalibratedPipeline fits another.
    """

    def __init__(
        self, estimator: Estimator, classes: np.ndarray, calibration: Calibration | None = None
    ) -> None:
        self.estimator = estimator
        self.classes = classes
        self.calibration = calibration

    @property
    def classes_(self) -> np.ndarray:
        return np.sort(self.classes)

    def fit(self, X: Any, y: np.ndarray) -> Self:
        self.classes, codes = np.unique(column_or_1d(y), return_inverse=True)
        self.calibration = None
        self._call_estimator("fit", X, codes)
        return self

    def predict(self, X: Any) -> np.ndarray:
        if self.calibration is None or self.calibration.decision_weights is None:
            return self.classes[self._call_estimator("predict", X)]
        return self.classes[self.calibration.predict(self._compute_scores(X))]

    def decision_function(self, X: Any) -> np.ndarray:
        """Return a score for each of `classes_`, or for two classes the second's score."""
        scores = self._compute_scores(X)[:, np.argsort(self.classes)]
        return scores[:, 1] - scores[:, 0] if len(self.classes) == 2 else scores

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each of `classes_`, calibrated on the run's inner splits."""
        if self.calibration is None:
            raise ReproduceError(
                "this model is not calibrated. Run it again on your table, or call `fit` on the "
                "complete pipeline with at least two samples of each class."
            )
        return self.calibration.predict_proba(self._compute_scores(X))[:, np.argsort(self.classes)]

    def _compute_scores(self, X: Any) -> np.ndarray:
        X = X.to_numpy() if is_frame(X) else X
        return predict_with_scores(self.estimator, X, len(self.classes))[1]
