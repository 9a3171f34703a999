"""`predict_proba` for margin classifiers: a softmax that is calibrated by cross-validation.

The calibration takes five more fits, which most callers never need. So `fit` only keeps the
training data, and the calibration replaces that data when it is first used or pickled.
"""

from copy import copy
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import has_fit_parameter

from reproduce.numerics.calibration import Calibration, calibrate_classifier
from reproduce.numerics.compiled import Array

_N_FOLDS = 5
_TIE_BREAK = 1e-9  # in logits; larger than the rounding error of the softmax


class Calibrator:
    """A deferred calibration, whose pickle holds the result and never the training data.

    Cross-validation fits clones of `estimator` on `X`, `y` and the sample `weights`, which must
    not be modified later. The clones get the estimator's current parameters, updated by
    `overrides`, and their `fit` gets `fit_params`.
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
        template = copy(estimator)  # `clone` would take as long as a small fit
        vars(template).update(overrides, _calibrator=None)
        self.state: partial[Calibration | None] | Calibration | None = partial(
            _fit_cross_validated, template, X, y, weights, fit_params
        )

    def get_calibration(self) -> Calibration | None:
        """Return the calibration, which the first call computes, or None if there can be none."""
        if isinstance(self.state, partial):
            self.state = self.state()
        return self.state

    def __getstate__(self) -> dict[str, Any]:
        return {"state": self.get_calibration()}

    def __deepcopy__(self, memo: object) -> Self:
        """Return self, because the default goes through `__getstate__` and would calibrate."""
        return self


def predict_probabilities(estimator: Any, X: Any) -> Array:
    """Return the calibrated probabilities of `X`. The predicted class has the largest one.

    `estimator` must have `predict_with_margins`, and its `fit` must set `_calibrator`.
    """
    predicted, margins = estimator.predict_with_margins(X)
    if not hasattr(estimator, "_calibrator"):
        raise NotFittedError(
            f"This {type(estimator).__name__} is part of a run's model, and has no training data "
            "to calibrate predict_proba on. Call predict_proba on that model, or call fit."
        )
    if (calibration := estimator._calibrator.get_calibration()) is None:
        raise ValueError("predict_proba needs a class with at least two training samples.")
    logits = calibration.slope * _to_class_columns(margins) + calibration.biases
    logits -= logits.max(axis=1, keepdims=True)
    # Where another class has the largest logit, the predicted class is raised just above it.
    logits[np.arange(len(logits)), np.searchsorted(estimator.classes_, predicted)] = _TIE_BREAK
    return softmax(logits, axis=1)


def discard_training_set(estimator: Any) -> None:
    """Free the training data of an `estimator` whose `predict_proba` will not be called."""
    if calibrator := vars(estimator).pop("_calibrator", None):
        calibrator.state = None  # copies of the estimator share the calibrator


def _fit_cross_validated(
    template: Any, X: Any, y: Array, weights: Array, fit_params: dict[str, Any]
) -> Calibration | None:
    """Return the calibration of held-out margins, or None if every class has a single sample."""
    codes, model = np.searchsorted(template.classes_, y), clone(template)
    folds = _assign_folds(codes)
    if not (is_tested := folds >= 0).any():
        return None
    margins = np.empty((len(codes), len(template.classes_)))
    for fold in np.unique(folds[is_tested]):
        train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        if has_fit_parameter(model, "sample_weight"):
            fit_params["sample_weight"] = weights[train]
        model.fit(X[train], y[train], **fit_params)
        margins[test] = _to_class_columns(model.predict_with_margins(X[test])[1])
    weights = weights[is_tested]
    return calibrate_classifier(margins[is_tested], codes[is_tested], weights / weights.mean())


def _assign_folds(codes: Array) -> Array:
    """Return a stratified fold index for each of the class `codes`.

    The sample of a singleton class gets -1 and is never held out, so every fit has every class.
    """
    shuffled = np.random.RandomState(0).permutation(len(codes))
    folds = np.empty(len(codes), int)
    folds[shuffled[np.argsort(codes[shuffled], kind="stable")]] = np.arange(len(codes)) % _N_FOLDS
    return np.where(np.bincount(codes)[codes] > 1, folds, -1)


def _to_class_columns(margins: Array) -> Array:
    """Return `margins` in float64 with one column per class, for two classes too."""
    margins = margins.astype(np.float64, copy=False)
    return np.column_stack([-margins, margins]) / 2 if margins.ndim == 1 else margins
