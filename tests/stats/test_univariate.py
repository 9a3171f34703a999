import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from scipy.stats.contingency import association
from sklearn.neighbors import NearestCentroid

from reproduce.stats import univariate
from reproduce.stats.design import StudyDesign

LABELS = np.arange(60) % 3


def compute_associations(X, labels, groups, categorical=()):
    return univariate.compute_associations(X, StudyDesign(labels, groups), categorical)


def compute_kruskal(values, labels):
    return stats.kruskal(*(values[labels == k] for k in np.unique(labels)), nan_policy="omit")


def test_numbers_with_ties_and_missing_values_match_scipy():
    rng = np.random.RandomState(0)
    X = (rng.normal(size=(60, 3)) + 2 * np.eye(3)[LABELS]).round()
    X[rng.rand(60, 3) < 0.2] = np.nan
    result = compute_associations(X, LABELS, None)
    statistics, p_values = np.transpose([compute_kruskal(column, LABELS) for column in X.T])
    np.testing.assert_allclose(result.p_values, p_values)
    np.testing.assert_allclose(result.effect_sizes, statistics / (np.isfinite(X).sum(axis=0) - 1))
    assert result.highest_classes.tolist() == [0, 1, 2]


def test_constant_and_empty_features_have_no_p_value():
    X = np.tile([0.1, np.nan, 0], (60, 1))
    result = compute_associations(X, LABELS, None, categorical=[2])
    np.testing.assert_equal(np.transpose(result), [[np.nan, np.nan, -1]] * 3)


def test_categories_match_the_contingency_table():
    rng = np.random.RandomState(0)
    codes = np.where(rng.rand(60) < 0.4, LABELS, rng.randint(4, size=60)).astype(float)
    codes[:6] = np.nan
    result, table = (
        compute_associations(codes[:, None], LABELS, None, [0]),
        pd.crosstab(codes, LABELS),
    )
    pearson = stats.chi2_contingency(table)
    assert result.p_values[0] == pytest.approx(stats.chi2.sf(pearson.statistic * 53 / 54, 6))
    assert result.effect_sizes[0] == pytest.approx(association(table) ** 2)


@pytest.mark.parametrize("groups", [None, np.arange(60) % 12, np.arange(60) // 6])
def test_sparse_input_matches_dense_input(groups):
    rng = np.random.RandomState(0)
    X = rng.randint(-2, 4, (60, 6)) * (rng.rand(60, 6) < 0.4) * 5.0
    dense, actual = (compute_associations(M, LABELS, groups) for M in (X, sparse.csr_matrix(X)))
    np.testing.assert_allclose(actual, dense)


def test_groups_of_one_class_are_tested_by_their_means():
    values, groups = np.random.RandomState(0).normal(size=60), np.arange(60) % 12
    expected = compute_kruskal(np.bincount(groups, values), LABELS[:12]).pvalue
    X = np.column_stack([values, values + 1e9])
    assert compute_associations(X, LABELS, groups).p_values == pytest.approx([expected] * 2)


def test_complete_blocks_with_replicates_get_friedmans_test_of_the_units_means():
    rng, groups = np.random.RandomState(0), np.arange(60) // 6
    values = rng.normal(size=60).round() + 0.5 * LABELS + 5 * rng.normal(size=10).round()[groups]
    means = pd.Series(values).groupby([groups, LABELS]).mean().unstack()
    expected = stats.friedmanchisquare(*means.to_numpy().T)
    result = compute_associations(values[:, None], LABELS, groups)
    assert result.p_values[0] == pytest.approx(expected.pvalue)
    assert result.effect_sizes[0] == pytest.approx(expected.statistic / (10 * 2))  # Kendall's W


def test_paired_categories_get_mcnemars_test():
    first, second = np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], [5, 11, 3, 6], axis=0).T
    codes, indices = np.column_stack([first, second]).reshape(-1, 1) * 1.0, np.arange(50)
    [p_value] = compute_associations(codes, indices % 2, indices // 2, [0]).p_values
    assert p_value == pytest.approx(stats.chi2.sf((11 - 3) ** 2 / (11 + 3), 1))


def test_partly_paired_design_matches_its_permutation_distribution():
    """The statistic is the squared deviation of a rank sum, over its variance under permutation."""
    rng, indices = np.random.RandomState(0), np.arange(40)
    design = StudyDesign(indices % 2, np.where(indices < 20, indices // 2, indices))
    values = rng.normal(size=40) + 1.5 * design.labels
    by_block = pd.Series(values).groupby(design.unit_blocks[design.units])
    scores = (by_block.rank() / (by_block.transform("size") + 1)).to_numpy()
    sums = [scores @ design.labels[design.permute_units(seed)] for seed in range(4000)]
    statistic = (scores @ design.labels - np.mean(sums)) ** 2 / np.var(sums)
    [p_value] = univariate.compute_associations(values[:, None], design).p_values
    assert stats.chi2.isf(p_value, 1) == pytest.approx(statistic, rel=0.1) and statistic > 2


def test_replicates_in_a_paired_design_hold_the_level():
    rng, labels, groups = np.random.RandomState(0), np.arange(240) % 2, np.arange(240) // 12
    X = rng.normal(size=(40, 1000))[2 * groups + labels] + 0.3 * rng.normal(size=(240, 1000))
    assert np.mean(compute_associations(X, labels, None).p_values < 0.05) > 0.3
    assert 0.02 < np.mean(compute_associations(X, labels, groups).p_values < 0.05) < 0.07


def test_univariate_errors_match_scikit_learn():
    values = np.random.RandomState(0).normal(size=(60, 1)) + LABELS[:, None]
    X = np.column_stack([values, (LABELS + 1) % 3])
    accuracy = NearestCentroid().fit(values, LABELS).score(values, LABELS)
    errors = univariate.compute_univariate_errors(X, LABELS, [1], "error")
    np.testing.assert_allclose(errors, [100 * (1 - accuracy), 0])


@pytest.mark.parametrize("groups", [np.arange(120) % 30, np.arange(120) // 12])
def test_categories_that_cluster_in_groups_hold_the_level(groups):
    rng, labels = np.random.RandomState(0), np.arange(120) % 2
    shared = rng.randint(3, size=(30, 1000))[groups]
    X = np.where(rng.rand(120, 1000) < 0.7, shared, rng.randint(3, size=shared.shape)).astype(float)
    p_values = compute_associations(X, labels, groups, range(1000)).p_values
    assert 0.02 < np.mean(p_values < 0.05) < 0.07
