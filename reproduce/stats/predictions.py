"""Out-of-sample predictions, and the metrics that follow from them."""

from collections.abc import Iterable
from typing import Self

import numpy as np
from msgspec import Struct, field
from msgspec.structs import asdict, replace

from reproduce.stats.design import StudyDesign
from reproduce.stats.estimates import BALANCED, METRIC_TITLES, Score
from reproduce.stats.losses import Losses


class Predictions(Struct, frozen=True, kw_only=True):
    """Predicted and true class codes. LVQ predicts once for each ordering of its training data."""

    predicted: np.ndarray = field(name="predictions")  # (n_orderings, n_samples)
    labels: np.ndarray
    groups: np.ndarray = field(name="units")  # each sample's group, or its own index
    outer_folds: np.ndarray = field(name="rounds")

    @classmethod
    def from_parts(cls, parts: Iterable[Self]) -> Self:
        arrays = list(map(asdict, parts))
        return cls(**{k: np.concatenate([part[k] for part in arrays], axis=-1) for k in arrays[0]})

    def select_outer_fold(self, index: int) -> Self:
        return type(self)(**{k: v[..., self.outer_folds == index] for k, v in asdict(self).items()})

    def select_first_ordering(self) -> Self:
        """Return the predictions of the first ordering, whose model is the stored one."""
        return replace(self, predicted=self.predicted[:1])

    def compute_losses(self, metric: str, brier_scores: np.ndarray | None = None) -> Losses:
        """Return each sample's loss, weighted for `metric`.

        The loss is its value in `brier_scores` or, if there are none, its error in %.
        """
        has_scores = brier_scores is not None and brier_scores.size
        values = brier_scores if has_scores else 100 * (self.predicted != self.labels).mean(axis=0)
        return Losses(values * compute_weights(self.labels, metric), self.groups)

    def compute_scores(self, training_labels: np.ndarray) -> dict[str, Score]:
        """Return a Score for each metric. The baseline is the majority of `training_labels`."""
        majority_class = np.bincount(training_labels).argmax()
        baseline = replace(self, predicted=np.full((1, len(self.labels)), majority_class))
        return {
            metric: Score(
                value=self.compute_losses(metric).mean,
                effective_sample_size=self.compute_effective_sample_size(metric),
                baseline=baseline.compute_losses(metric).mean,
            )
            for metric in METRIC_TITLES
        }

    def compute_confusion_matrix(self, n_classes: int) -> np.ndarray:
        """Return the counts of samples by true class (rows) and predicted class (columns)."""
        counts = np.zeros((n_classes, n_classes), int)
        np.add.at(counts, (self.labels, self.predicted[0]), 1)
        return counts

    def compute_effective_sample_size(self, metric: str) -> float:
        """Return the size of an independent test set on which `metric` would be as precise.

        The metric is a weighted mean of the classes' error rates. Kish's size follows from those
        weights and each class's experimental units. Korn and Graubard's (1998) follows from the
        estimated variance, and is smaller if the errors are concentrated in a rare class. The
        smaller size is divided by `variance_factor`.
        """
        design, weights = self.design, compute_weights(self.labels, metric)
        masks = [self.labels == code for code in np.unique(self.labels)]
        fractions = np.array([weights[mask].sum() / len(weights) for mask in masks])
        rates = np.array([(self.predicted[:, mask] != self.labels[mask]).mean() for mask in masks])
        terms = fractions**2 / list(map(design.count_effective_units, masks))
        size, error = 1 / terms.sum(), fractions @ rates
        if variance := terms @ (rates * (1 - rates)):
            size = min(size, error * (1 - error) / variance)
        return round(float(size) / self.variance_factor, 9)

    @property
    def design(self) -> StudyDesign:
        return StudyDesign(self.labels, self.groups)

    @property
    def variance_factor(self) -> float:
        """The variance of a metric over these folds, relative to that over one test set.

        Each fold's test samples train the other folds' models, which correlates the folds' errors.
        This is Nadeau and Bengio's (2003) correction for k folds: 1 + k · n_test / n_train.
        """
        n_folds = len(np.unique(self.outer_folds))
        return 1 + n_folds / (n_folds - 1) if n_folds > 1 else 1.0


def compute_weights(labels: np.ndarray, metric: str) -> np.ndarray:
    """Return the weight in `metric` of each sample of `labels`. The mean weight is 1."""
    if metric != BALANCED or not len(labels):
        return np.ones(len(labels))
    weights = 1 / np.bincount(labels)[labels]
    return weights / weights.mean()


def pool_losses(repeats: Iterable[Predictions], metric: str) -> Losses:
    """Return the losses by `metric` of the predictions of all `repeats`."""
    return Losses.from_repeats(repeat.compute_losses(metric) for repeat in repeats)
