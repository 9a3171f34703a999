"""The assignment of samples to folds, and the outer and inner splits that the folds make."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from reproduce.io.dataset import N_FOLDS, Dataset
from reproduce.model_selection.protocol import Protocol
from reproduce.model_selection.task import FoldAssignment, derive_seed
from reproduce.numerics.sampling import draw_stratified_subsample
from reproduce.stats.design import StudyDesign
from reproduce.stats.estimates import BALANCED

ALWAYS_TRAIN, UNUSED = -1, -2  # These mark the samples that are in no fold.
MAX_VALIDATION_SIZE = 10_000
_SMALL_SAMPLE_SIZE = 250  # below this effective size, validation losses are mostly noise


class Split(NamedTuple):
    """The samples to fit on, and those to predict."""

    excluded_folds: tuple[int, ...]  # from training
    test_fold: int | None = None  # None: the data's own test set
    is_inner: bool = False  # An inner split predicts only a subsample of a large fold.
    max_samples: int | None = None  # to train on


def assign_folds(dataset: Dataset, assignment: FoldAssignment) -> np.ndarray:
    """Return each training sample's fold. Groups are assigned class by class, the largest first.

    A group that holds all of a class always trains. scikit-learn's stratified splitters would
    reject such a class or omit it, and StratifiedGroupKFold is slow on many groups.
    """
    labels = dataset.y_train
    if assignment.first:
        folds = np.full(len(labels), UNUSED)
        folds[-MAX_VALIDATION_SIZE:], folds[: assignment.first] = 0, ALWAYS_TRAIN
        return folds
    design = StudyDesign(labels, dataset.groups)
    groups, unit_groups, unit_labels = design.groups, design.unit_groups, design.unit_labels
    # A group's class is that of its largest unit, which is written last. In a tie, the rarer
    # class wins.
    ascending = np.lexsort((-np.bincount(labels)[unit_labels], design.unit_sizes))
    majority_labels = np.empty(groups.max() + 1, int)
    majority_labels[unit_groups[ascending]] = unit_labels[ascending]
    if dataset.has_contiguous_groups:  # they are numbered in order, so a fold holds one period
        order = np.arange(len(majority_labels))
    else:
        rng = np.random.RandomState(derive_seed(assignment.seed, assignment.repeat))
        tie_breakers = rng.random_sample(len(majority_labels))
        order = np.lexsort((tie_breakers, -np.bincount(groups), majority_labels))
    order = order[~np.isin(order, unit_groups[~design.is_testable[unit_labels]])]
    folds = np.full(len(majority_labels), ALWAYS_TRAIN)
    folds[order] = np.arange(len(order)) % N_FOLDS
    return folds[groups]


def drop_untestable_classes(dataset: Dataset) -> Dataset:
    """Return the data without the classes that have one unit, as no fold can test those."""
    keep = StudyDesign(dataset.y_train, dataset.groups).is_testable[dataset.y_train]
    if keep.all() or not keep.any():
        return dataset
    X, labels, groups = dataset.X_train[keep], dataset.y_train[keep], dataset.groups
    return replace(
        dataset, X_train=X, y_train=labels, groups=groups if groups is None else groups[keep]
    )


def find_training_indices(folds: np.ndarray, excluded_folds: Sequence[int]) -> np.ndarray:
    return np.flatnonzero(~np.isin(folds, [*excluded_folds, UNUSED]))


def find_samples(
    dataset: Dataset, folds: np.ndarray, seed: int, split: Split, *, is_test: bool
) -> np.ndarray:
    """Return the indices of the test samples or the training samples of `split`.

    Above the split's limit, they are a stratified subsample that is drawn with `seed`.
    """
    if not is_test:
        indices, limit = find_training_indices(folds, split.excluded_folds), split.max_samples
    elif split.test_fold is None:
        return np.arange(len(dataset.y_test))
    else:
        indices = np.flatnonzero(folds == split.test_fold)
        limit = MAX_VALIDATION_SIZE if split.is_inner else None
    return indices[draw_stratified_subsample(dataset.y_train[indices], limit or len(indices), seed)]


def split_outer(protocol: Protocol, folds: np.ndarray) -> list[Split]:
    """Return the splits whose test samples score a task, given each sample's fold."""
    if protocol.has_test_set:
        return [Split(protocol.final_excluded_folds)]
    n_splits = None if protocol.tests_every_fold else 1
    return [Split((fold,), fold) for fold in _list_folds(folds)[:n_splits]]


def split_inner(
    protocol: Protocol, outer: Split, labels: np.ndarray, folds: np.ndarray
) -> list[Split]:
    """Return the splits that select hyperparameters. They exclude the test fold of `outer`."""
    validation_folds, max_samples = _list_folds(folds), protocol.cv.tuning_rows
    n_splits = math.ceil(protocol.cv.validation_rows * N_FOLDS / len(labels))
    if protocol.tests_every_fold:
        is_small = len(labels) <= protocol.max_fully_nested
        n_splits = N_FOLDS if is_small or is_small_sample(labels, protocol.metric) else 2
    if (test_fold := outer.test_fold) is None:
        validation_folds = list(outer.excluded_folds) or validation_folds
    else:  # Adjacent folds come first, so that two outer splits share the fit that excludes both.
        n = len(validation_folds)
        validation_folds.remove(test_fold)
        validation_folds.sort(key=lambda fold: min((fold - test_fold) % n, (test_fold - fold) % n))
    splits = []
    for fold in validation_folds[:n_splits]:
        excluded = tuple(sorted({fold, *outer.excluded_folds}))
        training_labels = labels[find_training_indices(folds, excluded)]
        is_capped = len(training_labels) > max_samples and excluded != protocol.final_excluded_folds
        if len(np.unique(training_labels)) > 1:
            splits.append(Split(excluded, fold, True, max_samples if is_capped else None))
    return splits


def _list_folds(folds: np.ndarray) -> list[int]:
    return np.unique(folds[folds >= 0]).tolist()


def is_small_sample(labels: np.ndarray, metric: str) -> bool:
    """Return whether `labels` has so few samples that a loss by `metric` is mostly noise.

    For the balanced error, each class counts as the harmonic mean of the class sizes.
    """
    counts = np.bincount(labels)
    counts = counts[counts > 1]
    size = len(counts) ** 2 / np.sum(1 / counts) if metric == BALANCED else len(labels)
    return bool(size < _SMALL_SAMPLE_SIZE)
