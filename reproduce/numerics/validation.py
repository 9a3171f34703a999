"""Validation of the estimators' hyperparameters, inputs, labels and weights."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array, validation
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from reproduce.numerics.compiled import Array


def validate_data(
    estimator: Any, X: Any, y: Any = "no_validation", *, reset: bool = True, **checks: Any
) -> Any:
    """Return the validated `X`, or `X` and `y`, as scikit-learn's `validate_data` does.

    That function takes longer than a fit on a small table, and a run makes thousands of such fits.
    So it gets `estimator`, `reset` and `checks` only if the input is not already a finite float64
    array of the right shape.
    """
    has_y = not (isinstance(y, str) and y == "no_validation")
    if not (
        type(X) is np.ndarray
        and X.dtype == np.float64
        and X.ndim == 2
        and len(X) > 1
        and X.size
        and X.flags.c_contiguous
        and not hasattr(estimator, "feature_names_in_")
        and (reset or getattr(estimator, "n_features_in_", None) == X.shape[1])
        and (not has_y or (type(y) is np.ndarray and y.dtype == int and y.shape == (len(X),)))
        and np.isfinite(X).all()
    ):
        return validation.validate_data(estimator, X, y, reset=reset, **checks)
    estimator.n_features_in_ = X.shape[1]
    return (X, np.ascontiguousarray(y)) if has_y else X


def check_is_fitted(estimator: Any, attribute: str | None = None) -> None:
    """Raise NotFittedError unless `estimator` is fitted, and has `attribute` if one is given.

    scikit-learn's slower `check_is_fitted` is called only if the attribute is absent.
    """
    if (attribute or "n_features_in_") not in vars(estimator):
        validation.check_is_fitted(estimator, attribute)


def encode_labels(y: Array) -> tuple[Array, Array]:
    """Return the sorted classes of `y`, and each sample's index into them."""
    if y.dtype.kind not in "iubU":
        check_classification_targets(y)
    classes, codes = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise ValueError("y has only one class; at least two are needed.")
    return classes, codes


def compute_sample_weights(y: Array, sample_weight: Any, class_weight: Any) -> Array:
    """Return each sample's `sample_weight` times its class's weight, as a new float64 array.

    `class_weight` is None, a dict from labels to weights, or "balanced", which gives every class
    the same total and keeps the sum. Weights may be zero, but not all of them.
    """
    weights = np.ones(len(y))
    if isinstance(sample_weight, Real):
        weights *= float(sample_weight)
    elif sample_weight is not None:
        weights = check_array(
            sample_weight, ensure_2d=False, dtype=np.float64, copy=True, input_name="sample_weight"
        )
    if weights.shape != (len(y),):
        raise ValueError(f"sample_weight must have shape {(len(y),)}, not {weights.shape}.")
    _require_weights("sample_weight", weights)
    if class_weight is None:
        return weights
    classes, codes = np.unique(y, return_inverse=True)
    if isinstance(class_weight, dict):
        weights *= compute_class_weight(class_weight, classes=classes, y=y)[codes]
    elif isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(codes, weights)
        weights *= totals[totals > 0].mean() / np.where(totals > 0, totals, 1)[codes]
    else:
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, not {class_weight!r}.")
    _require_weights("class_weight", weights)
    return weights


def _require_weights(name: str, weights: Array) -> None:
    if not (np.isfinite(weights).all() and weights.min() >= 0):
        raise ValueError(f"{name} must be finite and not negative.")
    if not weights.any():
        raise ValueError(f"{name} must give at least one sample a weight above zero.")


def sum_duplicates(X: Any) -> Any:
    """Return sparse `X` as CSR with duplicate entries summed, or dense `X` as it is.

    The input is never modified.
    """
    if not sparse.issparse(X):
        return X
    X = X.tocsr()
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def require_positive(name: str, value: Any, *, zero: bool = False) -> None:
    """Raise ValueError for the parameter `name` unless `value` is finite and positive.

    With `zero`, a value of 0 is accepted too.
    """
    if not isinstance(value, Real) or not (0 < float(value) < np.inf or (zero and value == 0)):
        raise ValueError(f"{name} must be a number {'>=' if zero else '>'} 0, not {value!r}.")


def require_integer(name: str, value: Any, minimum: int = 1) -> None:
    """Raise ValueError for the parameter `name` unless `value` is an integer >= `minimum`."""
    if not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer >= {minimum}, not {value!r}.")


def require_choice(name: str, value: Any, choices: Collection[str]) -> None:
    """Raise ValueError for the parameter `name` unless `value` is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def compute_weighted_targets(
    targets: Array, classes: Array, sample_weight: Any, class_weight: Any
) -> Array:
    """Return the one-hot or soft `targets`, multiplied by `sample_weight` and `class_weight`.

    `classes` labels the columns of `targets`. The weights keep the scale of counts, because the
    reducers' penalties are relative to a loss that is summed over the samples.
    """
    weights = _normalize_weights(compute_sample_weights(targets, sample_weight, None))
    weighted_targets = targets * weights[:, None]
    if class_weight is not None:
        totals = weighted_targets.sum(axis=0)
        class_totals = compute_sample_weights(classes, totals, class_weight)
        scale = max(totals.sum() / class_totals.sum(), 1)
        weighted_targets *= class_totals / np.where(totals > 0, totals, 1) * scale
    return weighted_targets


def _normalize_weights(weights: Array) -> Array:
    """Return `weights`, rescaled to a mean of 1 if their mean is lower.

    Such weights are fractions, and not counts of samples.
    """
    if weights[weights > 0].mean() >= 1:
        return weights
    weights = weights / weights.max()  # equal weights become exactly 1
    return weights / weights[weights > 0].mean()
