"""IST on wide data, and with feature selection."""

import numpy as np
import pytest

from reproduce import IST
from reproduce.reducers.ist import selection


def make_data(n_samples, n_features, n_informative, shift, seed=0):
    y = np.arange(n_samples) % 2
    X = np.random.RandomState(seed).normal(size=(n_samples, n_features))
    informative = np.arange(n_informative) * (n_features // n_informative)
    X[:, informative] += shift * y[:, None]
    return X, y, informative


def test_selects_ten_informative_features_among_5000():
    X, y, informative = make_data(100, 5000, 10, shift=1.2)
    model = IST(max_features=10, random_state=0).fit(X, y)
    assert model.get_support().sum() == 10
    assert np.isin(model.get_support(indices=True), informative).sum() >= 8


@pytest.mark.parametrize("seed", range(3))
def test_selects_features_that_matter_only_in_an_interaction(seed):
    X = np.random.RandomState(seed).normal(size=(1500, 60))
    y = X[:, 7] * X[:, 31] > 0
    model = IST(max_features=4, random_state=0).fit(X[:500], y[:500])
    assert {7, 31} <= set(model.get_support(indices=True))
    assert model.score(X[500:], y[500:]) > 0.9


def test_unselected_features_have_no_effect():
    X, y, _ = make_data(60, 300, 5, shift=2)
    model = IST(max_features=7, random_state=0).fit(X, y)
    corrupted = np.where(model.get_support(), X, 1e6)
    np.testing.assert_allclose(model.transform(corrupted), model.transform(X))
    np.testing.assert_allclose(model.predict_proba(corrupted), model.predict_proba(X))
    np.testing.assert_allclose(model.components_ @ model.components_.T, np.eye(2), atol=1e-9)


def test_a_group_of_features_counts_as_one():
    X, y, _ = make_data(80, 60, 2, shift=3)
    model = IST(max_features=2, random_state=0).fit(X, y, feature_groups=np.arange(60) // 3)
    assert model.get_support(indices=True).tolist() == [0, 1, 2, 30, 31, 32]


def test_max_features_selects_all_at_n_features_and_raises_below_n_components():
    X, y, _ = make_data(60, 6, 2, shift=2)
    full = IST(random_state=0).fit(X, y)
    assert full.get_support().all()
    np.testing.assert_array_equal(
        IST(max_features=6, random_state=0).fit(X, y).polynomial_coef_, full.polynomial_coef_
    )
    with pytest.raises(ValueError, match="max_features"):
        IST(3, max_features=2).fit(X, y)


def test_selected_features_may_all_be_duplicates():
    X, y, _ = make_data(60, 30, 1, shift=5)
    X[:, 1:5] = X[:, :1]
    assert IST(max_features=2, random_state=0).fit(X, y).score(X, y) > 0.95


@pytest.mark.parametrize(
    ("n_samples", "n_features", "degree"), [(208, 60, 1), (400, 60, 3), (100, 30, 3)]
)
def test_auto_degree_is_1_only_on_wide_data(n_samples, n_features, degree):
    X, y, _ = make_data(n_samples, n_features, 3, shift=1)
    assert IST(n_init=1, random_state=0).fit(X, y).degree_ == degree


@pytest.mark.parametrize("seed", range(5))
def test_forward_selection_equals_a_brute_force_search(seed):
    rng = np.random.RandomState(seed)
    X = rng.normal(size=(20, 5)) @ rng.normal(size=(5, 12)) + rng.normal(size=(20, 12))
    scores, noise, expected = rng.normal(size=(20, 2)), rng.uniform(1, 30, 12), []
    # The noise is a ridge penalty, which is least squares with one more row for each feature.
    design, targets = np.vstack([X, np.diag(noise**0.5)]), np.pad(scores, [(0, 12), (0, 0)])
    for _ in range(6):
        residuals = {
            j: np.linalg.lstsq(design[:, [*expected, j]], targets)[1].sum()
            for j in set(range(12)) - set(expected)
        }
        expected.append(min(residuals, key=residuals.get))
    actual = selection._select_forward(X, scores, noise, np.arange(12), 6)
    assert np.flatnonzero(actual).tolist() == sorted(expected)
