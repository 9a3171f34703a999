"""Per-sample losses, and the paired tests that compare two models by them."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from reproduce.stats.estimates import Z_95, compute_repeat_margin

_N_PERMUTATIONS = 10_000
_MAX_PERMUTED_GROUPS = 200  # With more groups, the t test is as accurate as permutation.


@dataclass(frozen=True)
class Losses:
    """A loss in % for each sample, whose mean is the metric. A group's samples are dependent."""

    values: np.ndarray
    groups: np.ndarray
    # The repeat index of each loss, if there are several seeds or splits.
    repeats: np.ndarray | None = None

    @classmethod
    def from_repeats(cls, parts: Iterable[Self]) -> Self:
        """Return the concatenation of `parts`, which are the losses of one repeat each."""
        values, groups = zip(*((part.values, part.groups) for part in parts), strict=True)
        repeats = np.repeat(np.arange(len(values)), list(map(len, values)))
        return cls(
            np.concatenate(values), np.concatenate(groups), repeats if len(values) > 1 else None
        )

    def __sub__(self, other: Self) -> Self:
        return type(self)(self.values - other.values, self.groups, self.repeats)

    @property
    def mean(self) -> float:
        return float(self.values.mean()) if len(self.values) else 0.0

    @cached_property
    def n_groups(self) -> int:
        return len(np.unique(self.groups))

    @cached_property
    def standard_error(self) -> float:
        """The cluster-robust standard error of the mean: a group counts as one observation."""
        if (n_groups := self.n_groups) < 2:
            return np.inf
        sums = np.bincount(self.groups, self.values - self.mean)
        return float(np.sqrt(sums @ sums * n_groups / (n_groups - 1))) / len(self.values)

    @cached_property
    def repeat_means(self) -> list[float]:
        if self.repeats is None:
            return [self.mean]
        return (np.bincount(self.repeats, self.values) / np.bincount(self.repeats)).tolist()

    def compute_margin(self, tail: float) -> float:
        """Return the margin that the mean's error exceeds, on one side, with probability `tail`.

        It adds, in quadrature, the t margins for the sampling of groups and of repeats. Unlike
        Welch's degrees of freedom, that holds its level with as few as two repeats.
        """
        from scipy.special import stdtrit  # 0.2 s of start-up

        sampling = stdtrit(max(self.n_groups - 1, 1), tail) * self.standard_error
        return math.hypot(sampling, compute_repeat_margin(self.repeat_means, tail))

    def compute_p_lower(self, other: Self) -> float:
        """Return the one-sided p-value of a paired t test that these losses are below `other`."""
        from scipy.special import stdtr

        difference = self - other
        if np.ptp(difference.repeat_means) > 1e-9:
            p = _solve_tail(difference.compute_margin, abs(difference.mean))
            return p if difference.mean < 0 else 1 - p
        if (standard_error := difference.standard_error) < 1e-9:
            return 0.0 if difference.mean < -1e-9 else 1.0
        return float(stdtr(max(self.n_groups - 1, 1), difference.mean / standard_error))

    def compute_p_two_sided(self, other: Self) -> float:
        """Return the two-sided p-value of a paired t test against `other`."""
        return min(1.0, 2 * min(self.compute_p_lower(other), other.compute_p_lower(self)))

    def compute_p_different(self, other: Self) -> float:
        """Return the two-sided p-value of a paired test against `other`.

        The test allows for the variation between samples and between repeats.
        """
        p = self.compute_p_sign_flip(other)
        return p if self.repeats is None else max(p, self.compute_p_two_sided(other))

    def compute_p_sign_flip(self, other: Self) -> float:
        """Return the two-sided p-value of a sign-flip test of the groups' differences to `other`.

        Unlike the t test, it holds its level when few groups differ. It is McNemar's exact test if
        all differences have one size. Otherwise it draws random signs or, for many groups, is the
        t test. It takes the repeats as fixed.
        """
        from scipy.special import bdtr

        sums = np.bincount(self.groups, self.values - other.values)
        sums = sums[np.abs(sums) > 1e-9]
        if not len(sums) or np.allclose(np.abs(sums), abs(sums[0])):
            n_minority = min(np.sum(sums > 0), np.sum(sums < 0))
            return min(1.0, 2 * float(bdtr(n_minority, len(sums), 0.5))) if len(sums) else 1.0
        if len(sums) > _MAX_PERMUTED_GROUPS:
            return self.compute_p_two_sided(other)
        signs = np.random.RandomState(0).choice([-1.0, 1.0], (_N_PERMUTATIONS, len(sums)))
        n_extreme = np.sum(np.abs(signs @ sums) >= abs(sums.sum()) - 1e-9)
        return float((n_extreme + 1) / (_N_PERMUTATIONS + 1))

    def compute_relative_gain(self, baseline: Self) -> tuple[float, float]:
        """Return the error reduction from `baseline` in %, and its delta-method 95% margin."""
        if not baseline.mean:
            return 0.0, 0.0
        ratio = self.mean / baseline.mean
        residuals = Losses(self.values - baseline.values * ratio, self.groups, self.repeats)
        margin = math.hypot(
            Z_95 * residuals.standard_error, compute_repeat_margin(residuals.repeat_means)
        )
        return 100 * (1 - ratio), 100 * margin / baseline.mean


def _solve_tail(compute_margin: Callable[[float], float], distance: float) -> float:
    """Return the tail probability at which `compute_margin` equals `distance`, by bisection."""
    low, high = 1e-12, 0.5
    for _ in range(30):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if compute_margin(middle) > distance else (low, middle)
    return high
