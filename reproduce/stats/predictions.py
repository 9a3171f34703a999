"""Out-of-sample predictions, and the metrics that follow from them."""

from collections.abc import Iterable
from typing import Self

import numpy as np
from msgspec import Struct, field
from msgspec.structs import asdict, replace

from reproduce.stats.estimates import BALANCED, METRIC_TITLES, Score
from reproduce.stats.losses import Losses

_PRIOR_WEIGHT = 3  # of the worst-case design effect, as a number of groups
# Each fold's test samples train the other folds' models. That correlates the folds' errors, and at
# chance level nearly doubles the variance of their mean. `benchmarks/coverage.py` checks the value.
_CV_VARIANCE_FACTOR = 1.5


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
        """Keep the predictions of the ordering whose model is stored."""
        return replace(self, predicted=self.predicted[:1])

    def compute_losses(self, metric: str, brier_scores: np.ndarray | None = None) -> Losses:
        """Return each sample's weight times its Brier score or, without those, its error in %."""
        has_scores = brier_scores is not None and brier_scores.size
        values = brier_scores if has_scores else 100 * self._error_rates
        return Losses(values * compute_weights(self.labels, metric), self.groups)

    def compute_scores(self, training_labels: np.ndarray) -> dict[str, Score]:
        """Score the predictions and the majority-class baseline, by every metric."""
        majority_class = np.bincount(training_labels).argmax()
        baseline = replace(self, predicted=np.full((1, len(self.labels)), majority_class))
        return {
            metric: Score(
                value=self.compute_losses(metric).mean,
                effective_sample_size=self.compute_effective_sample_size(metric)
                / self.variance_factor,
                baseline=baseline.compute_losses(metric).mean,
            )
            for metric in METRIC_TITLES
        }

    def compute_confusion_matrix(self, n_classes: int) -> np.ndarray:
        """Count the samples by true class (rows) and predicted class (columns)."""
        counts = np.zeros((n_classes, n_classes), int)
        np.add.at(counts, (self.labels, self.predicted[0]), 1)
        return counts

    def compute_effective_sample_size(self, metric: str) -> float:
        """Count the independent, equally weighted samples that would be as precise as these."""
        return max(1.0, self._compute_weighted_size(metric) / self._compute_design_effect(metric))

    @property
    def variance_factor(self) -> float:
        """The variance of a metric over these folds, relative to that over one test set."""
        return _CV_VARIANCE_FACTOR if np.ptp(self.outer_folds) else 1.0

    @property
    def _error_rates(self) -> np.ndarray:
        return (self.predicted != self.labels).mean(axis=0)

    def _compute_weighted_size(self, metric: str) -> float:
        """Return Kish's effective sample size, lowered further by errors in a rare class."""
        weights = compute_weights(self.labels, metric)
        size = float(weights.sum() ** 2 / (weights @ weights))
        if metric != BALANCED:
            return size
        counts, errors = np.bincount(self.labels), np.bincount(self.labels, self._error_rates)
        rates, counts = errors[counts > 0] / counts[counts > 0], counts[counts > 0]
        variance = np.sum(rates * (1 - rates) / counts) / len(counts) ** 2
        return min(size, float(rates.mean() * (1 - rates.mean()) / variance)) if variance else size

    def _compute_design_effect(self, metric: str) -> float:
        """Return the factor by which the groups raise the metric's variance.

        Only groups with errors show the correlation within groups. The fewer they are, the more
        the estimate shrinks to the worst case, in which a group is all right or all wrong.
        """
        weights, losses = compute_weights(self.labels, metric), self.compute_losses(metric)
        group_weights = np.bincount(self.groups, weights)
        worst_case = float(group_weights @ group_weights / (weights @ weights))
        iid_error = Losses(losses.values, np.arange(len(weights))).standard_error
        if losses.n_groups == len(weights) or not 1e-9 < iid_error < np.inf:
            return worst_case
        observed = float(np.clip((losses.standard_error / iid_error) ** 2, 1, worst_case))
        evidence = len(np.unique(self.groups[losses.values > 0])) - 1
        return (evidence * observed + _PRIOR_WEIGHT * worst_case) / (evidence + _PRIOR_WEIGHT)


def compute_weights(labels: np.ndarray, metric: str) -> np.ndarray:
    """Return each sample's weight in the metric. The mean weight is 1."""
    if metric != BALANCED or not len(labels):
        return np.ones(len(labels))
    weights = 1 / np.bincount(labels)[labels]
    return weights / weights.mean()


def pool_losses(repeats: Iterable[Predictions], metric: str) -> Losses:
    return Losses.from_repeats(repeat.compute_losses(metric) for repeat in repeats)


def compute_auc(is_positive: np.ndarray, scores: np.ndarray) -> float:
    """Return the area under the ROC curve, without the second that scikit-learn takes to load."""
    negatives, positives = np.sort(scores[~is_positive]), scores[is_positive]
    below, not_above = (np.searchsorted(negatives, positives, side) for side in ("left", "right"))
    return float((below + not_above).mean() / 2 / len(negatives))
