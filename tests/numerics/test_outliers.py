import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_digits, load_iris
from sklearn.preprocessing import StandardScaler

from reproduce.numerics.outliers import clip_features, compute_clip_bounds, find_varying_features


def iter_clean_data():
    rng = np.random.default_rng(0)
    yield load_digits().data
    yield load_breast_cancer().data
    yield rng.random((500, 20)) < 0.004
    yield rng.integers(256, size=(500, 300)) * (rng.random((500, 300)) < 0.01)
    yield rng.lognormal(size=(500, 50))
    yield rng.normal(size=(500, 5)) + 1e4 * (np.arange(500) < 6)[:, None]


@pytest.mark.parametrize("X", list(iter_clean_data()))
def test_features_without_outliers_have_infinite_bounds(X):
    assert np.isinf(compute_clip_bounds(X)).all()


@pytest.mark.parametrize("outliers", [[-9999], [999] * 15, [-9999, 9999], [1e4, 1e9, 1e30, -1e6]])
def test_only_outliers_are_clipped(outliers):
    clean = np.column_stack([load_iris().data, np.arange(150) % 2])
    X = np.vstack([clean, np.outer(outliers, np.ones(5)), np.full(5, np.nan)])
    clipped = clip_features(X, *compute_clip_bounds(X))[:-1]
    np.testing.assert_array_equal(clipped[:150], clean)
    assert (np.ptp(clipped, axis=0) <= 3.001 * np.ptp(clean, axis=0)).all()


@pytest.mark.parametrize(("count", "has_bounds"), [(0, False), (3, True), (100, False)])
def test_integer_weights_equal_duplicates(count, has_bounds):
    X = np.vstack([load_iris().data, np.full(4, -9999)])
    counts = np.r_[np.ones(150, int), count]
    np.testing.assert_array_equal(
        compute_clip_bounds(X, counts), compute_clip_bounds(X.repeat(counts, axis=0))
    )
    assert np.isfinite(compute_clip_bounds(X, counts)[0]).all() == has_bounds


@pytest.mark.parametrize("n_samples", [12, 26, 60])
def test_bounds_of_wide_data_equal_per_feature_bounds(n_samples):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_samples, 400))
    X *= np.where(rng.random(X.shape) < 0.04, rng.choice([30, 300, np.nan], X.shape), 1)
    X[:, ::5] = X[:, ::5].round()
    weights = rng.integers(n_samples, size=n_samples)
    per_feature = np.hstack([compute_clip_bounds(column[:, None], weights) for column in X.T])
    assert 0 < np.isfinite(per_feature).mean() < 0.5
    np.testing.assert_array_equal(compute_clip_bounds(X, weights), per_feature)


def test_varying_mask_excludes_rounding_noise_but_not_small_scales():
    a = np.random.default_rng(0).random(200)
    X = np.column_stack([a, a * 1e-18, 1e9 + a, a > 0.99, (a + 0.7) - a, (a + 100) - a, 0 * a])
    expected = [True] * 4 + [False] * 3
    assert find_varying_features(X).tolist() == expected
    assert find_varying_features(StandardScaler().fit_transform(X)).tolist() == expected


def test_sparse_and_dense_clipping_agree():
    X = load_digits().data
    X[5, 20], X[9, 30] = 1e6, -9999
    X_sparse, expected = sparse.csr_array(X), clip_features(X, *compute_clip_bounds(X))
    assert np.sum(expected != X) == 2
    np.testing.assert_array_equal(
        clip_features(X_sparse, *compute_clip_bounds(X_sparse)).toarray(), expected
    )
    np.testing.assert_array_equal(X_sparse.toarray(), X)
