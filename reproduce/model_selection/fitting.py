"""Fitting and applying one estimator. These functions get training samples, and no others."""

import copy
import time
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, is_regressor
from sklearn.cross_decomposition import PLSSVD
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.sparsefuncs import mean_variance_axis

from reproduce.classifiers.probabilities import discard_training_set
from reproduce.io.dataset import Matrix
from reproduce.model_selection.method import Estimator
from reproduce.model_selection.task import Step
from reproduce.numerics.calibration import Calibration, calibrate_classifier
from reproduce.numerics.compiled import Array
from reproduce.numerics.sampling import draw_stratified_subsample
from reproduce.stats.estimates import BALANCED
from reproduce.stats.predictions import compute_weights

MAX_DENSE_VALUES = 10**8


class FittedStep(NamedTuple):
    estimators: list[Estimator]  # one for each ordering of the training samples
    metrics: dict[str, object]
    # Of a traced step: the model of each iteration from 0, and the seconds since the fit began.
    iterates: Sequence[tuple[Estimator, float]] = ()

    @property
    def estimator(self) -> Estimator:
        """The first ordering's estimator, which is the one that is stored."""
        return self.estimators[0]


def fit_estimators(
    step: Step,
    X: Matrix,
    y: Array,
    seed: int,
    metric: str,
    *,
    all_orderings: bool,
    max_iter: int | None = None,
    **fit_params: Any,
) -> FittedStep:
    """Return `step` fitted on X and y with `seed`, under the step's protocol parameters.

    Under the balanced `metric`, the classes are weighted. Without `all_orderings`, only the first
    ordering is fitted. `max_iter` replaces early stopping when a step is refitted.
    """
    method, metrics, iterates = step.method, dict[str, object](), []
    protocol: dict[str, Any] = {name: step.params.get(name) for name in method.protocol_params}
    is_cut_short = step.stops_early and max_iter is not None
    params = {**step.params, "max_iter": max_iter} if is_cut_short else step.params
    class_weight = "balanced" if metric == BALANCED else None
    estimator = method.build_estimator(params, random_state=seed, class_weight=class_weight)
    X = X.copy() if method.is_custom else X  # it may write to its input, which other fits share
    start = time.perf_counter()
    if protocol.get("trace"):
        fit_params["monitor"] = lambda _, model: iterates.append(
            (copy.copy(model), time.perf_counter() - start)
        )
    if "share" in protocol:
        shuffled = np.random.RandomState(seed).permutation(len(y))
        indices = np.sort(shuffled[: round((protocol["share"] or 1) * len(y))])
        X, y = X[indices], y[indices]
    if (max_rows := protocol.get("max_rows")) and len(y) > max_rows:
        indices, metrics["classifier_rows"] = draw_stratified_subsample(y, max_rows, seed), max_rows
        X, y = X[indices], y[indices]
    if width := protocol.get("width"):
        protocol["sigma"] = width * (float(compute_variances(X).sum()) ** 0.5 or 1)
    if sigma := protocol.get("sigma"):
        estimator.gamma = sigma**-2
    with warnings.catch_warnings(record=True, action="always") as caught:
        if "orderings" in protocol:
            n_orderings = (all_orderings and protocol["orderings"]) or 1
            seeds = range(estimator.random_state, estimator.random_state + n_orderings)
            estimators = list(estimator.fit_orderings(X, y, seeds))
        else:
            estimator.fit(X, _encode_targets(estimator, y), **fit_params)
            estimators = [estimator]
            if not method.is_custom:  # the evaluator calibrates by itself
                discard_training_set(estimator)
    metrics["fit_seconds"] = time.perf_counter() - start
    for name in method.reported:
        if (value := getattr(estimators[0], f"{name}_", None)) is not None:
            metrics[name] = np.asarray(value).item()
    if not is_cut_short and any(issubclass(w.category, ConvergenceWarning) for w in caught):
        metrics["converged"] = False
    metrics |= method.derive_metrics(estimator) if method.derive_metrics else {}
    return FittedStep(estimators, metrics, iterates and iterates[: estimator.n_iter_ + 1])


def _encode_targets(estimator: Estimator, y: Array) -> Array:
    """Return y, one-hot encoded if `estimator` is a regressor: class codes are not quantities."""
    is_regression = isinstance(estimator, BaseEstimator) and is_regressor(estimator)
    return (
        (y[:, None] == np.unique(y)) * 1.0 if is_regression or isinstance(estimator, PLSSVD) else y
    )


def transform_training_samples(transformer: Estimator, X: Matrix) -> Matrix:
    """Return the training samples X as the next step is fitted on them.

    If `transformer` has an `embedding_`, that holds each sample's out-of-sample coordinates.
    """
    return (
        transformer.embedding_ if hasattr(transformer, "embedding_") else transformer.transform(X)
    )


def predict_with_scores(classifier: Estimator, X: Matrix, n_classes: int) -> tuple[Array, Array]:
    """Return the predicted class codes, and scores of shape (n_samples, n_classes) to calibrate."""
    if hasattr(classifier, "predict_with_margins"):
        predicted, scores = classifier.predict_with_margins(X)
    elif hasattr(classifier, "decision_function") and hasattr(classifier, "classes_"):
        predicted, scores = classifier.predict(X), classifier.decision_function(X)
    else:  # With one-hot scores, the calibrated probability is the classifier's accuracy.
        predicted = np.ravel(classifier.predict(X))
        return predicted, 1.0 * (predicted[:, None] == np.arange(n_classes))
    if scores.ndim == 1:
        scores = np.column_stack([-scores, scores]) / 2
    # A class that was absent from training gets the sample's lowest score.
    all_scores = np.repeat(scores.min(axis=1, keepdims=True), n_classes, axis=1)
    all_scores[:, classifier.classes_] = scores
    return np.ravel(predicted), all_scores


def calibrate_scores(
    scores: Array,
    labels: Array,
    metric: str,
    class_counts: Array | None = None,
    n_units: int | None = None,
) -> Calibration:
    """Return a calibration of `scores` to `labels`, whose decision rule minimizes `metric`.

    The samples are weighted as in the metric, and as the classifier's were. For the balanced
    error, the probabilities are then shifted to the frequencies of `class_counts`, and the
    decision weights undo that shift. So the predicted classes do not depend on those counts.
    `n_units` is the number of experimental units, if they are not the samples.
    """
    n_classes = scores.shape[1]
    weights = compute_weights(labels, metric)
    loss, slope, biases, _ = calibrate_classifier(scores, labels, weights, n_units)
    if metric != BALANCED:
        return Calibration(loss, slope, biases, np.ones(n_classes))
    counts = np.bincount(labels, minlength=n_classes) if class_counts is None else class_counts
    frequencies = np.maximum(counts, 1) / counts.sum()
    return Calibration(loss, slope, biases + np.log(frequencies), 1 / frequencies)


def compute_brier_scores(calibration: Calibration, scores: Array, labels: Array) -> Array:
    """Return each sample's Brier score in %, under the class prior that the decisions assume."""
    assert calibration.decision_weights is not None
    biases = calibration.biases + np.log(calibration.decision_weights)
    residuals = calibration._replace(biases=biases).predict_proba(scores)
    residuals[np.arange(len(labels)), labels] -= 1
    return 50 * np.einsum("ij,ij->i", residuals, residuals)


def densify_features(X: Matrix) -> Array:
    """Return X as a dense array. Raise ValueError if a sparse X exceeds MAX_DENSE_VALUES."""
    if not sparse.issparse(X):
        return X
    if X.shape[0] * X.shape[1] > MAX_DENSE_VALUES:
        raise ValueError(
            f"this method needs dense input, and {X.shape[0]:,} × {X.shape[1]:,} values exceed "
            f"the limit of {MAX_DENSE_VALUES:,}. Leave it out with --reducers or --classifiers."
        )
    return X.toarray()


def compute_variances(X: Matrix) -> Array:
    return mean_variance_axis(X, axis=0)[1] if sparse.issparse(X) else X.var(axis=0)
