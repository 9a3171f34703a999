"""Applying a stored model to encoded samples, and scoring it on those that have a label."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from reproduce.errors import UsageError
from reproduce.formatting import format_rows
from reproduce.io.dataset import Matrix
from reproduce.model_selection.fitting import predict_with_scores
from reproduce.results.loading import CVResult
from reproduce.results.models import get_calibration, load_pipeline, transform_features
from reproduce.stats.estimates import Estimate, estimate_error
from reproduce.stats.metrics import Metrics, compute_metrics
from reproduce.stats.outliers import Distances, OutlierModel
from reproduce.stats.predictions import Predictions
from reproduce.tabular.analysis.results import Analysis, find_analysis_record
from reproduce.tabular.exports import Columns, make_probability_columns, make_rerun_error
from reproduce.tabular.positive_class import find_positive_class
from reproduce.tabular.summary import PROBABILITY_DECIMALS


class NewPredictions(NamedTuple):
    codes: np.ndarray
    probabilities: np.ndarray | None  # if the model is calibrated


def load_outlier_model(result: CVResult) -> OutlierModel | None:
    """Return the PCA model of the run of `result`, or None if the run did not store one."""
    record = find_analysis_record(result.store, result.run.analysis_key)
    return Analysis.from_record(record).outlier_model if record else None


def compute_distances(result: CVResult, X: Matrix) -> Distances | None:
    """Return the distances of the encoded samples X from the run's PCA model, if it has one."""
    if not (model := load_outlier_model(result)):
        return None
    preprocessor = load_pipeline(result, result.repeats[0].transformer_keys[:1])
    return model.compute_distances(transform_features(preprocessor, X))


def describe_outliers(rows: Iterable[object]) -> str:
    return (
        "Outliers by their distance from a PCA model of the training samples: "
        f"{format_rows(rows)}. The model may be unreliable for them."
    )


def make_embedding_columns(result: CVResult, X: Matrix) -> Columns:
    embedding = transform_features(load_pipeline(result, result.repeats[0].transformer_keys), X)
    prefix = result.reducer.rpartition("+")[2]
    return {f"{prefix}{k + 1}": embedding[:, k].tolist() for k in range(result.dim)}


def predict_samples(result: CVResult, X: Matrix, threshold: float | None = None) -> NewPredictions:
    """Return the predictions for X by the decision rule of `result`, or by a `threshold`.

    A sample whose probability of the positive class is below `threshold` gets the class that the
    decision rule prefers among the other classes.
    """
    calibration, positive = get_calibration(result), find_positive_class(result)
    if threshold is not None and calibration is None:
        raise make_rerun_error(result.run, "probabilities")
    if threshold is not None and positive is None:
        raise UsageError(
            f"--threshold needs a positive class, and there are {result.run.n_classes} classes. "
            "Repeat the run with --positive CLASS."
        )
    pipeline = load_pipeline(result, result.repeats[0].model_keys)
    codes, scores = predict_with_scores(
        pipeline[-1], transform_features(pipeline[:-1], X), len(result.class_names)
    )
    if calibration is None:
        return NewPredictions(codes, None)
    probabilities, weights = calibration.predict_proba(scores), calibration.decision_weights
    rounded = probabilities.astype(float).round(PROBABILITY_DECIMALS)
    if threshold is not None:
        products = probabilities * (1 if weights is None else weights)
        products[:, positive] = np.where(rounded[:, positive] >= threshold, np.inf, -np.inf)
        codes = products.argmax(axis=1)
    elif weights is not None:
        codes = calibration.predict(scores)
    return NewPredictions(codes, rounded)


def make_prediction_columns(
    result: CVResult, predictions: NewPredictions, *, probabilities: bool
) -> Columns:
    classes = result.class_names
    columns: Columns = {"predicted": [classes[code] for code in predictions.codes]}
    if not probabilities:
        return columns
    if predictions.probabilities is None:
        raise make_rerun_error(result.run, "probabilities")
    return columns | make_probability_columns(classes, predictions.probabilities)


def score_predictions(
    result: CVResult, predictions: NewPredictions, labels: np.ndarray, groups: np.ndarray
) -> tuple[Estimate, Metrics]:
    """Return the error of `predictions` by the metric of `result`, and each class's metrics.

    A sample whose code in `labels` is negative is not scored. `groups` define the experimental
    units.
    """
    is_scored, (codes, probabilities) = labels >= 0, predictions
    scored = Predictions(
        predicted=codes[None, is_scored],
        labels=labels[is_scored],
        groups=groups[is_scored],
        outer_folds=np.zeros(is_scored.sum(), int),
    )
    estimate = estimate_error([scored.compute_scores(scored.labels)[result.run.metric]])
    probabilities = None if probabilities is None else probabilities[is_scored]
    return estimate, compute_metrics(scored, probabilities, len(result.class_names))
