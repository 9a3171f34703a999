"""Comparing methods across data sets by their ranks, after Demšar (JMLR 7, 2006)."""

import math
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata, studentized_range

from reproduce.stats.estimates import SIGNIFICANCE_LEVEL

_N_PERMUTATIONS = 9999


class RankTest(NamedTuple):
    mean_ranks: np.ndarray  # Each method has one. Rank 1 is the lowest error.
    statistic: float  # This is Friedman's statistic, corrected for ties.
    p_value: float
    critical_difference: float  # Mean ranks this far apart differ by Nemenyi's test.
    min_datasets: int  # With fewer data sets, not even the most extreme ranks differ significantly.

    def find_cliques(self) -> list[list[int]]:
        """Return the maximal groups of methods that do not differ significantly, best first."""
        order, ranks = np.argsort(self.mean_ranks, kind="stable").tolist(), self.mean_ranks
        # The post-hoc test applies only if Friedman's test is significant.
        if self.p_value >= SIGNIFICANCE_LEVEL:
            return [order]
        cliques: list[list[int]] = []
        for start, first in enumerate(order):
            clique = [
                i for i in order[start:] if ranks[i] - ranks[first] < self.critical_difference
            ]
            if not cliques or clique[-1] != cliques[-1][-1]:
                cliques.append(clique)
        return cliques


def compare_ranks(errors: np.ndarray) -> RankTest:
    """Return Friedman's and Nemenyi's tests of `errors`, of shape (n_datasets, n_methods).

    The p-value comes from permuting each data set's ranks, as the usual chi-square approximation
    needs more than about ten data sets.
    """
    n_datasets, n_methods = errors.shape
    ranks = rankdata(errors.round(9), axis=1)
    centered = ranks - (n_methods + 1) / 2
    rng, sums = np.random.default_rng(0), np.zeros((_N_PERMUTATIONS, n_methods))
    for row in centered:
        sums += rng.permuted(np.tile(row, (_N_PERMUTATIONS, 1)), axis=1)
    observed = np.sum(centered.sum(axis=0) ** 2)
    p_value = (np.sum((sums**2).sum(axis=1) >= observed - 1e-9) + 1) / (_N_PERMUTATIONS + 1)
    statistic = (n_methods - 1) * observed / (np.sum(centered**2) or 1)

    quantile = studentized_range.ppf(1 - SIGNIFICANCE_LEVEL, n_methods, np.inf) / math.sqrt(2)
    scale = float(quantile) * math.sqrt(n_methods * (n_methods + 1) / 6)
    for_nemenyi = (scale / (n_methods - 1)) ** 2
    for_friedman = 1 - math.log(SIGNIFICANCE_LEVEL) / math.lgamma(n_methods + 1)
    min_datasets = math.ceil(max(for_nemenyi, for_friedman))
    return RankTest(
        ranks.mean(axis=0),
        float(statistic),
        float(p_value),
        scale / math.sqrt(n_datasets),
        min_datasets,
    )
