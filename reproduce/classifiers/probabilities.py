"""`predict_proba` for margin classifiers: a softmax, calibrated by cross-validation when needed."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import has_fit_parameter

from reproduce.numerics.calibration import Calibration, calibrate_classifier
from reproduce.numerics.compiled import Array

_N_FOLDS = 5
_TIE_BREAK = 1e-9  # in logits; larger than the rounding error of the softmax


@dataclass(frozen=True)
class _TrainingSet:
    X: Any
    y: Array
    weights: Array
    params: dict[str, Any]
    fit_params: dict[str, Any]


class Calibrator:
    """Holds an estimator's training set, until the first request replaces it by a calibration.

    Cross-validation fits clones on X, which must not be modified later. They get the estimator's
    current parameters, updated by `overrides`, and `fit_params`.
    """

    def __init__(
        self,
        estimator: Any,
        X: Any,
        y: Array,
        weights: Array,
        overrides: dict[str, Any],
        **fit_params: Any,
    ) -> None:
        # `get_params` would take as long as a small fit.
        params = {k: v for k, v in vars(estimator).items() if "_" not in (k[0], k[-1])}
        self.state: _TrainingSet | Calibration | None = _TrainingSet(
            X, y, weights, params | overrides, fit_params
        )


def predict_probabilities(estimator: Any, X: Any) -> Array:
    """Return calibrated probabilities, of which the predicted class has the largest.

    The estimator has `predict_with_margins`, and its `fit` sets `_calibrator`.
    """
    predicted, margins = estimator.predict_with_margins(X)
    calibrator = getattr(estimator, "_calibrator", None)
    if calibrator is None or (calibration := calibrator.state) is None:
        raise NotFittedError(
            f"This {type(estimator).__name__} is part of a run's model, and has no training data "
            "to calibrate predict_proba on. Call predict_proba on that model, or call fit."
        )
    if isinstance(calibration, _TrainingSet):
        calibration = calibrator.state = _fit_cross_validated(estimator, calibration)
    logits = calibration.slope * _to_class_columns(margins) + calibration.biases
    logits -= logits.max(axis=1, keepdims=True)
    # Where another class has the largest logit, the predicted class is raised to equal it.
    logits[np.arange(len(logits)), np.searchsorted(estimator.classes_, predicted)] = _TIE_BREAK
    return softmax(logits, axis=1)


def discard_training_set(estimator: Any) -> None:
    """Free the training set of an estimator whose `predict_proba` will not be called."""
    if calibrator := getattr(estimator, "_calibrator", None):
        calibrator.state = None  # shallow copies of the estimator share the calibrator


def _fit_cross_validated(estimator: Any, data: _TrainingSet) -> Calibration:
    codes = np.searchsorted(estimator.classes_, data.y)
    folds, n_classes = _assign_folds(codes), len(estimator.classes_)
    if not (is_tested := folds >= 0).any():
        raise ValueError("predict_proba needs a class with at least two training samples.")
    model = clone(estimator)
    model.set_params(**{name: data.params[name] for name in model.get_params(deep=False)})
    margins = np.empty((len(codes), n_classes))
    for fold in np.unique(folds[is_tested]):
        train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        fit_params = dict(data.fit_params)
        if has_fit_parameter(model, "sample_weight"):
            fit_params["sample_weight"] = data.weights[train]
        model.fit(data.X[train], data.y[train], **fit_params)
        margins[test] = _to_class_columns(model.predict_with_margins(data.X[test])[1])
    weights = data.weights[is_tested]
    return calibrate_classifier(margins[is_tested], codes[is_tested], weights / weights.mean())


def _assign_folds(codes: Array) -> Array:
    """Return stratified fold indices. A singleton class gets -1, so every fit has every class."""
    shuffled = np.random.RandomState(0).permutation(len(codes))
    folds = np.empty(len(codes), int)
    folds[shuffled[np.argsort(codes[shuffled], kind="stable")]] = np.arange(len(codes)) % _N_FOLDS
    return np.where(np.bincount(codes)[codes] > 1, folds, -1)


def _to_class_columns(margins: Array) -> Array:
    margins = margins.astype(np.float64, copy=False)
    return np.column_stack([-margins, margins]) / 2 if margins.ndim == 1 else margins
