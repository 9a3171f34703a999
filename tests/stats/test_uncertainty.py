"""The effective sample size of grouped samples, and the paired sign-flip test."""

import numpy as np
import pytest
from scipy.stats import binomtest, permutation_test

from reproduce.stats.estimates import ERROR, compute_wilson_interval
from reproduce.stats.losses import Losses
from reproduce.stats.predictions import Predictions


def make_predictions(is_misclassified, groups):
    zeros = np.zeros(len(is_misclassified), int)
    return Predictions(
        predicted=np.array([is_misclassified], int), labels=zeros, groups=groups, outer_folds=zeros
    )


def test_effective_sample_size_reflects_groups_despite_a_single_error():
    indices = np.arange(120)
    grouped = make_predictions(indices == 0, groups=indices // 20)
    _, high = compute_wilson_interval(100 / 120, grouped.compute_effective_sample_size(ERROR))
    assert high > 25
    independent = make_predictions(indices == 0, groups=indices)
    assert independent.compute_effective_sample_size(ERROR) == pytest.approx(120)


def test_sign_flip_p_value_equals_binomial_test_for_independent_samples():
    indices = np.arange(100)
    lower, higher = Losses(100.0 * (indices < 5), indices), Losses(100.0 * (indices < 10), indices)
    assert lower.compute_p_sign_flip(higher) == pytest.approx(binomtest(0, 5).pvalue)


def test_sign_flip_p_value_matches_exact_permutation_test_over_groups():
    values = np.random.RandomState(0).normal(0.6, 1, (10, 3))
    expected = permutation_test([values.sum(axis=1)], np.sum, permutation_type="samples").pvalue
    groups = np.arange(30) // 3
    p_value = Losses(values.ravel(), groups).compute_p_sign_flip(Losses(np.zeros(30), groups))
    assert p_value == pytest.approx(expected, abs=0.01)
