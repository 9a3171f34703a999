"""The verdict on one comparison, from a test or from a confidence interval.

Evidence that is not significant in either direction is inconclusive. A change of seed or machine
then rarely turns a verdict into its opposite, as it would if there were only two verdicts.
"""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from reproduce.stats.estimates import SIGNIFICANCE_LEVEL, compute_repeat_margin

HOLDS, FAILS, INCONCLUSIVE = "holds", "fails", "inconclusive"


class Comparison(NamedTuple):
    """One comparison that a claim requires, with a description that has its numbers."""

    verdict: str
    text: str
    # Whether it holds for the published errors, or None if the check does not compare those.
    holds_in_paper: bool | None = None


class Interval(NamedTuple):
    """An estimate and the margin of its 95% confidence interval."""

    value: float
    margin: float

    @classmethod
    def from_repeats(cls, values: Sequence[float]) -> "Interval":
        """Return the t interval of the mean of `values`. A single value has no margin."""
        return cls(fmean(values), compute_repeat_margin(values))

    def assess_range(self, minimum: float = -math.inf, maximum: float = math.inf) -> str:
        """Return the verdict on the claim that the true value is from `minimum` to `maximum`."""
        low, high = self.value - self.margin, self.value + self.margin
        if minimum <= low and high <= maximum:
            return HOLDS
        return INCONCLUSIVE if minimum <= high and low <= maximum else FAILS

    def __format__(self, spec: str) -> str:
        return f"{self.value:{spec}}" + f" ± {self.margin:{spec}}" * bool(self.margin)


def assess_p_value(p: float) -> str:
    """Return the verdict of a one-sided test. If `p` is near 1, the opposite is significant."""
    if p < SIGNIFICANCE_LEVEL:
        return HOLDS
    return FAILS if p > 1 - SIGNIFICANCE_LEVEL else INCONCLUSIVE


def assess_condition(is_met: bool) -> str:
    return HOLDS if is_met else FAILS


def combine_verdicts(*verdicts: str) -> str:
    """Return the verdict on the claim that all of `verdicts` hold."""
    return min(verdicts, key=[FAILS, INCONCLUSIVE, HOLDS].index)


def assess_sign_test(n_met: int, n_comparisons: int) -> str:
    """Return the verdict on the claim that most comparisons are met, given `n_met` of them."""
    if compute_sign_test(n_met, n_comparisons) < SIGNIFICANCE_LEVEL:
        return HOLDS
    p_opposite = compute_sign_test(n_comparisons - n_met, n_comparisons)
    return FAILS if p_opposite < SIGNIFICANCE_LEVEL else INCONCLUSIVE


def compute_sign_test(n_successes: int, n_trials: int) -> float:
    """Return the probability that a fair coin gives at least `n_successes` in `n_trials`."""
    from scipy.special import bdtrc  # This import takes 0.2 s.

    return float(bdtrc(n_successes - 1, n_trials, 0.5))
