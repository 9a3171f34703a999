"""The statistic of the permutation test: a balanced error, under true or permuted labels.

This is Ojala and Garriga's (2010) first test. As in scikit-learn's `permutation_test_score`, both
sides of the test go through one function. The error is balanced whatever the run's metric, since
with unequal classes a weak signal may not lower the plain error at all.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from reproduce.io.dataset import Dataset
from reproduce.model_selection.fit_cache import FitCache
from reproduce.model_selection.rotation import rotate_spec, rotate_training_samples
from reproduce.model_selection.splitters import drop_untestable_classes, split_outer
from reproduce.model_selection.task import Task
from reproduce.numerics.compiled import Array
from reproduce.stats.design import StudyDesign
from reproduce.stats.estimates import BALANCED
from reproduce.stats.predictions import Predictions, compute_weights


def score_permutations(
    task: Task, predictions: Predictions, seeds: Sequence[int | None], dataset: Dataset
) -> list[float]:
    """Return the balanced error in % under each seed's permutation. None means the true labels.

    `task` is the selected configuration, without a grid. Its `predictions` for a single test set
    serve every permutation, as no model was fitted on those labels. Otherwise the task is
    cross-validated again. Its preprocessing uses no label, so that is fitted once, on all samples.
    """
    if not task.protocol.tests_every_fold:
        permuted = map(predictions.design.permute_labels, seeds)
        return [_compute_balanced_error(labels, predictions.predicted[0]) for labels in permuted]
    dataset = drop_untestable_classes(dataset)
    cache, spec = FitCache(dataset, task.assignment), task.make_spec({}, task.classifier)
    X = cache.transform(spec[:1])
    X = rotate_training_samples(X) if rotate_spec(spec, dataset.X_train).is_rotated else X
    # Contiguous blocks are numbered by their true class, so the folds must not follow that order.
    dataset = replace(dataset, X_train=X, has_contiguous_groups=False)
    protocol = replace(task.protocol, metric=BALANCED)
    task = replace(task, transformers=task.transformers[1:], protocol=protocol)
    permuted = map(StudyDesign(dataset.y_train, dataset.groups).permute_labels, seeds)
    return [_cross_validate(replace(dataset, y_train=labels), task) for labels in permuted]


def _cross_validate(dataset: Dataset, task: Task) -> float:
    """Return the balanced error in %, in folds that are stratified by the data set's labels."""
    cache, labels, predicted = FitCache(dataset, task.assignment), [], []
    for split in split_outer(task.protocol, cache.folds):
        spec = task.make_spec({}, task.classifier, excluded_folds=split.excluded_folds)
        classifier = cache.fit_classifier(spec).estimator
        labels.append(cache.get_labels(spec, split))
        predicted.append(classifier.predict(cache.get_inputs(spec, split)))
    return _compute_balanced_error(np.concatenate(labels), np.concatenate(predicted))


def _compute_balanced_error(labels: Array, predicted: Array) -> float:
    """Round the error, so that equal errors compare as equal in the p-value."""
    return round(100 * float(np.mean(compute_weights(labels, BALANCED) * (labels != predicted))), 9)
