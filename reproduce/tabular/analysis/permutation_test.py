"""The statistic of the permutation test: a balanced error, under true or permuted labels.

This is Ojala and Garriga's (2010) first test. As in scikit-learn's `permutation_test_score`, both
sides of the test go through one function. The error is balanced whatever the run's metric, since
with unequal classes a weak signal may not lower the plain error at all.

Each outer fold keeps the configuration that it selected without its test samples. The final
configuration would not do: every sample helped to select it, which favours the true labels and
doubles the rate of false positives.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from reproduce.io.dataset import Dataset
from reproduce.model_selection.fit_cache import FitCache
from reproduce.model_selection.rotation import rotate_spec
from reproduce.model_selection.splitters import Split
from reproduce.model_selection.task import Task
from reproduce.numerics.compiled import Array
from reproduce.stats.design import StudyDesign
from reproduce.stats.estimates import BALANCED
from reproduce.stats.predictions import Predictions, compute_weights


def score_permutations(
    fold_tasks: Sequence[Task],
    predictions: Predictions,
    seeds: Sequence[int | None],
    dataset: Dataset,
) -> list[float]:
    """Return the balanced error in % under each seed's permutation. None means the true labels.

    `predictions` for a single test set serve every permutation, as no model was fitted on those
    labels. Otherwise the model that each fold selected, in `fold_tasks`, is fitted again.
    """
    if not fold_tasks[0].protocol.tests_every_fold:
        permuted = (predictions.labels[i] for i in map(predictions.design.permute_units, seeds))
        return [_compute_balanced_error(labels, predictions.predicted[0]) for labels in permuted]

    # Preprocessing and rotation use no label, so they are fitted once, on all samples.
    assignment = fold_tasks[0].assignment
    cache = FitCache(dataset, assignment)
    specs = [task.make_spec({}, task.classifier) for task in fold_tasks]
    tested = np.flatnonzero(cache.folds >= 0)
    inputs = [cache.get_inputs(rotate_spec(spec, dataset.X_train)[:2])[tested] for spec in specs]
    design = StudyDesign(dataset.y_train[tested], cache.get_groups(specs[0])[tested])

    def cross_validate(seed: int | None) -> float:
        # The fold is permuted together with the label, so that the folds stay stratified.
        donors = tested[design.permute_units(seed)]
        labels, folds = dataset.y_train[donors], cache.folds[donors]
        predicted = np.empty_like(labels)
        for fold, (spec, X) in enumerate(zip(specs, inputs, strict=True)):
            permuted = replace(dataset, X_train=X, y_train=labels, groups=None)
            fits = FitCache(permuted, assignment, folds)
            spec = replace(spec, steps=spec.steps[1:], metric=BALANCED, excluded_folds=(fold,))
            X_test = fits.get_inputs(spec, Split((fold,), fold))
            predicted[folds == fold] = fits.fit_classifier(spec).estimator.predict(X_test)
        return _compute_balanced_error(labels, predicted)

    return list(map(cross_validate, seeds))


def _compute_balanced_error(labels: Array, predicted: Array) -> float:
    """Return the balanced error of `predicted` in %, rounded so that ties are exact."""
    return round(100 * float(np.mean(compute_weights(labels, BALANCED) * (labels != predicted))), 9)
