"""Error estimates and their confidence intervals, in %. This module does not import NumPy."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean, stdev
from typing import NamedTuple

from msgspec import Struct, field

ERROR, BALANCED = "error", "balanced"
METRIC_TITLES = {ERROR: "error", BALANCED: "balanced error"}
SIGNIFICANCE_LEVEL = 0.05
Z_95 = NormalDist().inv_cdf(0.975)


class Score(Struct, frozen=True, kw_only=True):
    """One metric's value on the test samples of one repeat."""

    value: float
    effective_sample_size: float = field(name="effective_rows")
    baseline: float = field(name="guessing")  # the value of always predicting the majority class


class Estimate(NamedTuple):
    """An error, its 95% confidence interval, and the majority-class baseline."""

    value: float
    low: float
    high: float
    baseline: float
    std: float | None = None  # over the repeats, if there are several

    @property
    def beats_baseline(self) -> bool:
        return self.high < self.baseline


def estimate_error(scores: Sequence[Score]) -> Estimate:
    """Return the mean of the repeats' `scores`, with its Wilson confidence interval."""
    values = [score.value for score in scores]
    value = fmean(values)
    effective_size = fmean(score.effective_sample_size for score in scores)
    baseline = fmean(score.baseline for score in scores)
    std = stdev(values) if len(values) > 1 else None
    interval = add_repeat_margin(value, compute_wilson_interval(value, effective_size), values)
    return Estimate(value, *interval, baseline, std)


def compute_repeat_margin(values: Sequence[float], tail: float = 0.025) -> float:
    """Return the t margin of the mean of the repeats' errors `values`, or 0 if all are equal.

    `tail` is the probability in one tail of the t distribution.
    """
    if len(set(values)) < 2:
        return 0.0
    from scipy.special import stdtrit  # This import takes 0.2 s.

    return float(-stdtrit(len(values) - 1, tail) * stdev(values) / len(values) ** 0.5)


def add_repeat_margin(
    error: float, interval: tuple[float, float], repeat_errors: Sequence[float]
) -> tuple[float, float]:
    """Return the 95% `interval` of `error`, widened by the variance between `repeat_errors`."""
    if not (margin := compute_repeat_margin(repeat_errors)):
        return interval
    below, above = (math.hypot(bound - error, margin) for bound in interval)
    return max(0.0, error - below), min(100.0, error + above)


def compute_wilson_interval(error: float, n_samples: float) -> tuple[float, float]:
    """Return the 95% confidence interval of `error`, in %, measured on `n_samples` samples."""
    rate, prior = min(error / 100, 1), Z_95**2 / n_samples
    center = (rate + prior / 2) / (1 + prior)
    radius = (prior * rate * (1 - rate) + prior**2 / 4) ** 0.5 / (1 + prior)
    return max(0.0, 100 * (center - radius)), min(100.0, 100 * (center + radius))
