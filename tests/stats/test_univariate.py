import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from scipy.stats.contingency import association
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import NearestCentroid

from reproduce.stats.univariate import compute_associations, compute_univariate_errors

LABELS = np.arange(60) % 3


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


def test_constant_and_empty_features_have_no_effect():
    X = np.tile([0.1, np.nan, 0], (60, 1))
    result = compute_associations(X, LABELS, None, categorical=[2])
    assert np.transpose(result).tolist() == [[0, 1, -1]] * 3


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
    assert compute_associations(values[:, None], LABELS, groups).p_values[0] == pytest.approx(
        expected
    )


def test_differences_between_mixed_groups_do_not_count():
    rng, groups = np.random.RandomState(0), np.arange(80) // 20
    labels = 1 * (np.arange(80) % 20 < np.array([3, 17, 5, 15])[groups])
    X = rng.normal(size=(80, 400)) + 3 * rng.normal(size=(4, 400))[groups]
    X[:, 0] += 3 * labels
    p_values = compute_associations(X, labels, groups).p_values
    assert np.mean(compute_associations(X, labels, None).p_values < 0.05) > 0.3
    assert np.mean(p_values[1:] < 0.05) < 0.05 and p_values[0] < 1e-4


def test_univariate_errors_match_scikit_learn():
    values = np.random.RandomState(0).normal(size=(60, 1)) + LABELS[:, None]
    X, splits = np.column_stack([values, (LABELS + 1) % 3]), list(KFold(5).split(values))
    predicted = cross_val_predict(NearestCentroid(), values, LABELS, cv=splits)
    errors = compute_univariate_errors(X, LABELS, splits, [1], is_balanced=False)
    np.testing.assert_allclose(errors, [100 * np.mean(predicted != LABELS), 0])


@pytest.mark.parametrize("groups", [np.arange(120) % 30, np.arange(120) // 12])
def test_categories_that_cluster_in_groups_hold_the_level(groups):
    rng, labels = np.random.RandomState(0), np.arange(120) % 2
    shared = rng.randint(3, size=(30, 1000))[groups]
    X = np.where(rng.rand(120, 1000) < 0.7, shared, rng.randint(3, size=shared.shape)).astype(float)
    p_values = compute_associations(X, labels, groups, range(1000)).p_values
    assert 0.02 < np.mean(p_values < 0.05) < 0.07
