"""Nested cross-validation of one task.

In each outer split, the inner splits select hyperparameters from the grid. The pipeline is then
fitted with them on the outer training samples, and predicts the outer test samples.
"""

import time
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from statistics import median_low
from typing import NamedTuple

import numpy as np
from msgspec import structs

from reproduce.model_selection.fit_cache import FitCache
from reproduce.model_selection.fitting import (
    FittedStep,
    calibrate_scores,
    compute_brier_scores,
    predict_with_scores,
)
from reproduce.model_selection.rotation import rotate_spec
from reproduce.model_selection.search import search_coordinates, search_grid
from reproduce.model_selection.splitters import Split, is_small_sample, split_inner, split_outer
from reproduce.model_selection.task import Params, PipelineSpec, Step, Task, get_param_grid
from reproduce.numerics.calibration import Calibration
from reproduce.numerics.compiled import Array
from reproduce.stats.estimates import BALANCED
from reproduce.stats.losses import Losses
from reproduce.stats.predictions import Predictions


class Validation(NamedTuple):
    """What a pipeline with fixed hyperparameters predicts in some inner splits."""

    predictions: Predictions
    losses: Losses  # which the search minimizes
    brier_scores: Array  # empty without a calibration
    calibration: Calibration | None


class OuterFold(NamedTuple):
    """An outer split's fitted pipeline, and its predictions for that split's test samples."""

    split: Split
    best_params: Params
    spec: PipelineSpec
    last_step: FittedStep
    predictions: Predictions
    probabilities: Array | None  # if the protocol calibrates
    validation: Validation | None  # if the protocol calibrates
    predict_seconds: float


class CrossValidation(NamedTuple):
    """The outer folds of a task, and its final model."""

    outer_folds: list[OuterFold]
    spec: PipelineSpec  # of the final model, whose transformers are in the cache
    last_step: FittedStep  # of the final model
    calibration: Calibration | None  # of the final model
    is_subsampled: bool  # whether an inner split trained on a subsample


def cross_validate(task: Task, cache: FitCache) -> CrossValidation:
    """Return the nested cross-validation of `task`, on the data and the folds of `cache`."""
    protocol, labels, folds = task.protocol, cache.dataset.y_train, cache.folds
    splits = {
        outer: split_inner(protocol, outer, labels, folds) for outer in split_outer(protocol, folds)
    }
    all_inner = [split for inner in splits.values() for split in inner]
    evaluator = _Evaluator(task, cache, all_inner)

    outer_folds = [
        evaluator.test_params(outer, inner, evaluator.search_params(outer, inner))
        for outer, inner in splits.items()
    ]

    # With a test set, the tested model is the final one. Otherwise all inner splits together select
    # the hyperparameters, and the model is refitted on all samples if there is anything to store.
    first = outer_folds[0]
    params, spec, last_step = first.best_params, first.spec, first.last_step
    if not protocol.has_test_set and (task.dim or task.is_storable):
        params = evaluator.search_params(Split(()), all_inner)
        spec = evaluator.make_outer_spec(Split(()), all_inner, params)
        last_step = evaluator.fit_last_step(spec)

    calibration = None
    if protocol.calibrates and task.is_storable and all(splits.values()):
        calibration = evaluator.validate_params(all_inner, task.classifier, params).calibration
    is_subsampled = any(split.max_samples for split in all_inner)
    return CrossValidation(outer_folds, spec, last_step, calibration, is_subsampled)


def join_outer_folds(folds: Iterable[Predictions]) -> Predictions:
    """Return the predictions of all `folds` in one, each marked with the index of its fold."""
    return Predictions.from_parts(
        structs.replace(fold, outer_folds=np.full_like(fold.labels, index))
        for index, fold in enumerate(folds)
    )


class _Evaluator:
    """Scores hyperparameters of one task. A search revisits many, so the scores are memoized."""

    def __init__(self, task: Task, cache: FitCache, all_inner: list[Split]) -> None:
        self.task, self.protocol, self.cache, self.all_inner = task, task.protocol, cache, all_inner
        dataset = cache.dataset
        self._class_counts = np.bincount(dataset.y_train, minlength=len(dataset.classes))
        self._validations: dict[tuple[object, ...], Validation] = {}
        self._tests: dict[PipelineSpec, OuterFold] = {}

    def search_params(self, outer: Split, inner: list[Split]) -> Params:
        """Return the hyperparameters that the splits `inner` select.

        The transformers' grid is searched first, and then the classifier's. Last, the test samples
        of `outer` select the task's `chosen_on_test`, as a paper did.
        """
        task, metric, best = self.task, self.protocol.metric, Params()

        def score_inner(classifier: Step | None, params: Params) -> Losses:
            return self.validate_params(inner, classifier, params).losses

        def score_outer(params: Params) -> Losses:
            return self.test_params(outer, inner, params).predictions.compute_losses(metric)

        grid = get_param_grid(*task.steps)
        if inner and len(task.chosen_on_test) < len(grid):
            # With few samples of a rare class, the lowest balanced error is mostly noise.
            is_noisy = metric == BALANCED and is_small_sample(self.cache.dataset.y_train, metric)
            bounds = {f"{s.name}.{k}": v for s in task.steps for k, v in s.bounds.items()}
            tuning_classifier = task.tuning_classifier and task.tuning_classifier.with_params({})
            for steps, classifier in (
                (task.transformers, tuning_classifier),
                (task.steps[len(task.transformers) :], task.classifier),
            ):
                scorer = partial(score_inner, classifier)
                best = search_coordinates(
                    get_param_grid(*steps), scorer, best, bounds, one_standard_error_rule=is_noisy
                )
        return search_grid({name: grid[name] for name in task.chosen_on_test}, score_outer, best)

    def validate_params(
        self, inner: list[Split], classifier: Step | None, params: Params
    ) -> Validation:
        """Return the pooled predictions of the splits `inner`, calibrated if they have scores."""
        steps = (step.with_params(params) for step in (*self.task.transformers, classifier) if step)
        if (key := (*inner, *steps)) not in self._validations:
            specs = [self._make_inner_spec(split, params, classifier) for split in inner]
            parts, part_scores = zip(*map(self._predict_inner, specs, inner), strict=True)
            predictions, metric = Predictions.from_parts(parts), self.protocol.metric
            brier_scores, calibration = np.empty(0), None
            if part_scores[0] is not None:
                scores, labels = np.vstack(part_scores), predictions.labels
                calibration = calibrate_scores(
                    scores, labels, metric, self._class_counts, predictions.design.n_units
                )
                predicted = calibration.predict(scores)[None]
                predictions = structs.replace(predictions, predicted=predicted)
                brier_scores = compute_brier_scores(calibration, scores, labels)
            losses = predictions.compute_losses(metric, brier_scores)
            self._validations[key] = Validation(predictions, losses, brier_scores, calibration)
        return self._validations[key]

    def test_params(self, outer: Split, inner: list[Split], params: Params) -> OuterFold:
        """Return the pipeline with `params`, fitted and tested on the split `outer`.

        The splits `inner` calibrate it, and decide when a step that stops early ends.
        """
        spec = self.make_outer_spec(outer, inner, params)
        if spec not in self._tests:
            last_step = self.fit_last_step(spec, all_orderings=True)
            if self.task.transformers:  # only the last transformer and the classifier are timed
                self.cache.get_inputs(spec[: len(self.task.transformers)], outer)
            start = time.perf_counter()
            predictions, scores = self._predict_split(spec, last_step, outer)
            seconds = time.perf_counter() - start
            probabilities = validation = None
            if self.protocol.calibrates and inner:
                validation = self.validate_params(inner, self.task.classifier, params)
            if scores and validation and (calibration := validation.calibration):
                predicted = np.array(list(map(calibration.predict, scores)))
                predictions = structs.replace(predictions, predicted=predicted)
                probabilities = calibration.predict_proba(scores[0])
            self._tests[spec] = OuterFold(
                outer, params, spec, last_step, predictions, probabilities, validation, seconds
            )
        return self._tests[spec]._replace(best_params=params)

    def fit_last_step(self, spec: PipelineSpec, all_orderings: bool = False) -> FittedStep:
        """Return the step that predicts: the classifier or, without one, the last transformer."""
        if len(spec.steps) == len(self.task.transformers):
            return self.cache.fit_step(spec)
        return self.cache.fit_classifier(spec, all_orderings)

    def make_outer_spec(self, outer: Split, inner: list[Split], params: Params) -> PipelineSpec:
        """Return the pipeline to fit on the training samples of `outer`.

        A step that stops early runs for the median number of iterations of the splits `inner`.
        """
        spec = self._make_spec(outer, params, self.task.classifier)
        if not (spec.stops_early and inner):
            return spec
        if inner[0].excluded_folds == outer.excluded_folds:  # the protocol does not refit
            return self._make_inner_spec(inner[0], params, self.task.classifier)
        fits = (self.cache.fit_step(self._make_inner_spec(split, params, None)) for split in inner)
        return replace(spec, max_iter=median_low(fit.estimator.n_iter_ for fit in fits))

    def _make_inner_spec(
        self, split: Split, params: Params, classifier: Step | None
    ) -> PipelineSpec:
        spec = self._make_spec(split, params, classifier)
        return replace(spec, stopping_fold=split.test_fold) if spec.stops_early else spec

    def _make_spec(self, split: Split, params: Params, classifier: Step | None) -> PipelineSpec:
        excluded = split.excluded_folds
        spec = self.task.make_spec(
            params, classifier, excluded_folds=excluded, max_samples=split.max_samples
        )
        # The final model is stored, so it must take the original features.
        may_rotate = self.protocol.shares_fits and excluded != self.protocol.final_excluded_folds
        return rotate_spec(spec, self.cache.dataset.X_train) if may_rotate else spec

    def _predict_inner(self, spec: PipelineSpec, split: Split) -> tuple[Predictions, Array | None]:
        if (spec, split) not in self.cache.predictions:
            last_step = self.fit_last_step(spec)
            # A fit that excludes two folds serves two outer splits: each validates on the fold that
            # the other tests on. So both folds are predicted now.
            siblings = [s for s in self.all_inner if s.excluded_folds == split.excluded_folds]
            for sibling in [split] if spec.stops_early else siblings:
                predictions, scores = self._predict_split(spec, last_step, sibling)
                first_scores = scores[0].astype(np.float32) if scores else None
                self.cache.predictions[spec, sibling] = predictions, first_scores
        return self.cache.predictions[spec, split]

    def _predict_split(
        self, spec: PipelineSpec, last_step: FittedStep, split: Split
    ) -> tuple[Predictions, tuple[Array, ...]]:
        """Return the uncalibrated predictions and, if they can be calibrated, their scores."""
        X, labels = self.cache.get_inputs(spec, split), self.cache.get_labels(spec, split)
        classifiers = last_step.estimators
        if self.protocol.calibrates and spec.steps[-1].method.is_storable:
            outputs = (predict_with_scores(c, X, len(self._class_counts)) for c in classifiers)
            predicted, scores = zip(*outputs, strict=True)
        else:
            predicted, scores = tuple(np.ravel(c.predict(X)) for c in classifiers), ()
        predictions = Predictions(
            predicted=np.array(predicted),
            labels=labels,
            groups=self.cache.get_groups(spec, split),
            outer_folds=np.zeros_like(labels),
        )
        return predictions, scores
