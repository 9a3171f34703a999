"""Nested cross-validation of one task.

In each outer split, the inner splits select hyperparameters from the grid. The pipeline is then
fitted with them on the outer training samples, and predicts the outer test samples.
"""

import time
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, partial
from statistics import median_low
from typing import NamedTuple

import numpy as np
from msgspec import structs
from sklearn.pipeline import Pipeline

from reproduce.model_selection.fit_cache import FitCache
from reproduce.model_selection.fitting import (
    calibrate_scores,
    compute_brier_scores,
    predict_with_scores,
)
from reproduce.model_selection.method import Estimator
from reproduce.model_selection.search import search_coordinates, search_grid
from reproduce.model_selection.splitters import Split, is_small_sample, split_inner, split_outer
from reproduce.model_selection.task import Params, PipelineSpec, Step, Task, get_param_grid
from reproduce.numerics.calibration import Calibration
from reproduce.numerics.compiled import Array
from reproduce.stats.estimates import BALANCED
from reproduce.stats.losses import Losses
from reproduce.stats.predictions import Predictions


class OuterFold(NamedTuple):
    """An outer split's fitted pipeline, and its predictions for that split's test samples."""

    split: Split
    best_params: Params
    spec: PipelineSpec
    classifier: Estimator
    predictions: Predictions
    probabilities: Array | None  # if the task is calibrated
    predict_seconds: float


class Validation(NamedTuple):
    """What some hyperparameters predict in some inner splits."""

    predictions: Predictions
    losses: Losses  # which the search minimizes
    brier_scores: Array  # empty without a calibration
    calibration: Calibration | None


class NestedCV:
    def __init__(self, task: Task, cache: FitCache) -> None:
        self.task, self.cache = task, cache
        self.inner_splits = {
            outer: split_inner(task, outer, cache.dataset.y_train, cache.folds)
            for outer in split_outer(task, cache.folds)
        }
        self._all_inner_splits = [
            split for splits in self.inner_splits.values() for split in splits
        ]
        dataset = cache.dataset
        self._class_counts = np.bincount(dataset.y_train, minlength=len(dataset.classes))
        self._validations: dict[tuple[object, ...], Validation] = {}
        self._evaluated: dict[PipelineSpec, OuterFold] = {}
        self.outer_folds = [
            self._evaluate_outer(outer, inner, self._search_params(outer, inner))
            for outer, inner in self.inner_splits.items()
        ]

    @property
    def test_predictions(self) -> Predictions:
        return _join_outer_folds(fold.predictions for fold in self.outer_folds)

    def predict_validation(self) -> tuple[Predictions, Array] | None:
        """Return what each outer fold's best parameters predict in its inner splits.

        The array has each prediction's Brier score, and is empty if the task is not calibrated.
        """
        if not all(self.inner_splits.values()):
            return None
        results = [
            self._validate_params(inner, fold.best_params, self.task.classifier)
            for fold, inner in zip(self.outer_folds, self.inner_splits.values(), strict=True)
        ]
        predictions = _join_outer_folds(result.predictions for result in results)
        return predictions, np.concatenate([result.brier_scores for result in results])

    @cached_property
    def best_params(self) -> Params:
        """The final model's hyperparameters, which all inner splits select together."""
        return self._search_params(Split(self.task.final_excluded_folds), self._all_inner_splits)

    def refit_pipeline(self) -> tuple[PipelineSpec, Pipeline]:
        """Return the final model: fitted on all samples, unless the data has its own test set."""
        task, spec, last = self.task, self.outer_folds[0].spec, self.outer_folds[0].classifier
        if task.test_scheme != "given" and (task.dim or task.is_storable):
            spec = self._make_outer_spec(Split(()), self._all_inner_splits, self.best_params)
            [last] = self._fit_classifier(spec, all_orderings=False)
        fitted = [*(self.cache.fit_step(spec[:end]) for end in range(1, len(spec.steps))), last]
        return spec, Pipeline(list(zip((step.name for step in spec.steps), fitted, strict=True)))

    def calibrate_pipeline(self) -> Calibration | None:
        """Return what turns the final model's scores into probabilities and classes."""
        inner, classifier = self._all_inner_splits, self.task.classifier
        return self._validate_params(inner, self.best_params, classifier).calibration

    def _search_params(self, outer: Split, inner: list[Split]) -> Params:
        """Search the transformers' grid, then the classifier's, then `chosen_on_test`."""
        task, best = self.task, Params()

        def score_inner(classifier: Step | None, params: Params) -> Losses:
            return self._validate_params(inner, params, classifier).losses

        def score_outer(params: Params) -> Losses:
            return self._evaluate_outer(outer, inner, params).predictions.compute_losses(
                task.metric
            )

        grid, transformer_grid = get_param_grid(*task.steps), get_param_grid(*task.transformers)
        if inner and len(task.chosen_on_test) < len(grid):
            classifier_grid = {k: values for k, values in grid.items() if k not in transformer_grid}
            # With few samples of a rare class, the lowest balanced error is mostly noise.
            is_noisy = task.metric == BALANCED and is_small_sample(
                self.cache.dataset.y_train, BALANCED
            )
            bounds = {f"{s.name}.{k}": v for s in task.steps for k, v in s.bounds.items()}
            for subgrid, classifier in (
                (
                    transformer_grid,
                    task.tuning_classifier and task.tuning_classifier.with_params({}),
                ),
                (classifier_grid, task.classifier),
            ):
                scorer = partial(score_inner, classifier)
                best = search_coordinates(
                    subgrid, scorer, best, bounds, one_standard_error_rule=is_noisy
                )
        return search_grid({name: grid[name] for name in task.chosen_on_test}, score_outer, best)

    def _make_spec(self, split: Split, params: Params, classifier: Step | None) -> PipelineSpec:
        """Only the final model is stored, and so needs the original features."""
        task, excluded = self.task, split.excluded_folds
        spec = task.make_spec(
            params, classifier, excluded_folds=excluded, max_samples=split.max_samples
        )
        may_rotate = task.always_validates and excluded != task.final_excluded_folds
        return self.cache.rotate_spec(spec) if may_rotate else spec

    def _make_inner_spec(
        self, split: Split, params: Params, classifier: Step | None
    ) -> PipelineSpec:
        spec = self._make_spec(split, params, classifier)
        return replace(spec, stopping_fold=split.test_fold) if spec.stops_early else spec

    def _make_outer_spec(self, outer: Split, inner: list[Split], params: Params) -> PipelineSpec:
        """A step that stops early runs for the median number of iterations of the inner splits."""
        spec = self._make_spec(outer, params, self.task.classifier)
        if not (spec.stops_early and inner):
            return spec
        if inner[0].excluded_folds == outer.excluded_folds:  # there is no refit
            return self._make_inner_spec(inner[0], params, self.task.classifier)
        stopped = (
            self.cache.fit_step(self._make_inner_spec(split, params, None)) for split in inner
        )
        return replace(spec, max_iter=median_low(reducer.n_iter_ for reducer in stopped))

    def _evaluate_inner(self, spec: PipelineSpec, split: Split) -> tuple[Predictions, Array | None]:
        if (spec, split) not in self.cache.validation:
            fitted = self._fit_classifier(spec, all_orderings=False)
            # This fit may serve another outer fold too, and predictions are smaller than models.
            siblings = [
                s for s in self._all_inner_splits if s.excluded_folds == split.excluded_folds
            ]
            for sibling in [split] if spec.stops_early else siblings:
                predictions, scores = self._predict_split(spec, fitted, sibling)
                first = None if scores is None else scores[0].astype(np.float32)
                self.cache.validation[spec, sibling] = predictions, first
        return self.cache.validation[spec, split]

    def _evaluate_outer(self, outer: Split, inner: list[Split], params: Params) -> OuterFold:
        spec = self._make_outer_spec(outer, inner, params)
        if spec not in self._evaluated:
            fitted = self._fit_classifier(spec, all_orderings=True)
            if self.task.transformers:  # only the last transformer and the classifier are timed
                self.cache.get_inputs(spec[: len(self.task.transformers)], outer)
            start = time.perf_counter()
            predictions, scores = self._predict_split(spec, fitted, outer)
            seconds = time.perf_counter() - start
            probabilities = None
            if scores is not None and inner:
                calibration = self._validate_params(inner, params, self.task.classifier).calibration
                assert calibration
                predicted = np.array(list(map(calibration.predict, scores)))
                predictions = structs.replace(predictions, predicted=predicted)
                probabilities = calibration.predict_proba(scores[0])
            self._evaluated[spec] = OuterFold(
                outer, params, spec, fitted[0], predictions, probabilities, seconds
            )
        return self._evaluated[spec]._replace(best_params=params)

    def _fit_classifier(self, spec: PipelineSpec, all_orderings: bool) -> list[Estimator]:
        if len(spec.steps) == len(self.task.transformers):  # the last transformer predicts
            return [self.cache.fit_step(spec)]
        return self.cache.fit_classifier(spec, all_orderings)

    def _predict_split(
        self, spec: PipelineSpec, classifiers: list[Estimator], split: Split
    ) -> tuple[Predictions, tuple[Array, ...] | None]:
        """Return the classifiers' own predictions and, if they are to be calibrated, scores."""
        X, labels = self.cache.get_inputs(spec, split), self.cache.get_labels(spec, split)
        if self.task.always_validates and spec.steps[-1].method.is_storable:
            outputs = (predict_with_scores(c, X, len(self._class_counts)) for c in classifiers)
            predicted, scores = zip(*outputs, strict=True)
        else:
            predicted, scores = tuple(np.ravel(c.predict(X)) for c in classifiers), None
        predictions = Predictions(
            predicted=np.array(predicted),
            labels=labels,
            groups=self.cache.get_groups(spec, split),
            outer_folds=np.zeros_like(labels),
        )
        return predictions, scores

    def _validate_params(
        self, inner: list[Split], params: Params, classifier: Step | None
    ) -> Validation:
        """Pool the inner splits' predictions and, if there are scores, calibrate them."""
        steps = (step.with_params(params) for step in (*self.task.transformers, classifier) if step)
        if (key := (*inner, *steps)) not in self._validations:
            specs = [self._make_inner_spec(split, params, classifier) for split in inner]
            parts, part_scores = zip(*map(self._evaluate_inner, specs, inner), strict=True)
            predictions = Predictions.from_parts(parts)
            brier_scores, calibration = np.empty(0), None
            if part_scores[0] is not None:
                scores, labels = np.vstack(part_scores), predictions.labels
                calibration = calibrate_scores(
                    scores, labels, self.task.metric, self._class_counts, predictions.design.n_units
                )
                predictions = structs.replace(
                    predictions, predicted=calibration.predict(scores)[None]
                )
                brier_scores = compute_brier_scores(calibration, scores, labels)
            losses = predictions.compute_losses(self.task.metric, brier_scores)
            self._validations[key] = Validation(predictions, losses, brier_scores, calibration)
        return self._validations[key]


def _join_outer_folds(folds: Iterable[Predictions]) -> Predictions:
    return Predictions.from_parts(
        structs.replace(fold, outer_folds=np.full_like(fold.labels, index))
        for index, fold in enumerate(folds)
    )
