"""Friedman's and Nemenyi's tests, against SciPy, enumeration and Demšar's published values."""

from itertools import permutations, product

import numpy as np
import pytest
from scipy.stats import friedmanchisquare

from reproduce.stats.ranks import compare_ranks


@pytest.mark.parametrize("seed", range(3))
def test_statistic_equals_scipy_with_ties(seed):
    errors = np.random.default_rng(seed).integers(5, size=(30, 4)) + np.array([0, 0, 0, 1.0])
    test, expected = compare_ranks(errors), friedmanchisquare(*errors.T)
    assert test.statistic == pytest.approx(expected.statistic)
    assert test.p_value == pytest.approx(expected.pvalue, abs=0.03)


def test_p_value_equals_enumeration_for_few_datasets():
    errors = np.array([[1, 2, 3], [1, 3, 2], [1, 2, 3], [2, 1, 3.0]])
    spreads = [np.var(np.sum(rows, axis=0)) for rows in product(permutations([1, 2, 3]), repeat=4)]
    expected = np.mean(np.array(spreads) >= np.var(errors.sum(axis=0)) - 1e-9)
    assert compare_ranks(errors).p_value == pytest.approx(expected, abs=0.01)


def test_critical_difference_equals_published_example():
    errors = np.random.default_rng(0).random((14, 4))
    assert compare_ranks(errors).critical_difference == pytest.approx(1.25, abs=0.005)


@pytest.mark.parametrize("n_methods", [2, 3, 6])
def test_min_datasets_is_the_fewest_that_can_separate_methods(n_methods):
    row = np.arange(n_methods, dtype=float)
    n_datasets = compare_ranks(np.tile(row, (2, 1))).min_datasets
    assert len(compare_ranks(np.tile(row, (n_datasets, 1))).find_cliques()) > 1
    assert len(compare_ranks(np.tile(row, (n_datasets - 1, 1))).find_cliques()) == 1


def test_cliques_join_only_methods_within_the_critical_difference():
    assert compare_ranks(np.tile([3.0, 1, 2], (5, 1))).find_cliques() == [[1, 2], [2, 0]]
