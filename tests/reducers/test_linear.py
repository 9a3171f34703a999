"""The linear baselines against scikit-learn's."""

import numpy as np
import pytest
from scipy import linalg, sparse
from scipy.optimize import approx_fprime
from sklearn import decomposition
from sklearn.cross_decomposition import PLSRegression
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier, NeighborhoodComponentsAnalysis
from sklearn.preprocessing import scale

from reproduce.reducers.linear import LDA, NCA, PCA, PLS, compute_nca_loss


def make_data(n_samples, n_features):
    rng = np.random.default_rng(0)
    y = np.arange(n_samples) % 4
    X = rng.normal(size=(n_samples, n_features)) + rng.normal(size=(4, n_features))[y]
    return X * rng.uniform(0.5, 3, n_features) + 2, y


def assert_equal_up_to_sign(actual, expected, tolerance=1e-6):
    signs = np.sign((actual * expected).sum(axis=0))
    np.testing.assert_allclose(actual * signs, expected, atol=tolerance * abs(expected).max())


shapes = pytest.mark.parametrize("shape", [(90, 7), (30, 80)])
containers = pytest.mark.parametrize("container", [np.array, sparse.csr_matrix])


@shapes
@containers
def test_pca_matches_scikit_learn(shape, container):
    X, _ = make_data(*shape)
    expected = decomposition.PCA(3, svd_solver="full").fit_transform(X)
    assert_equal_up_to_sign(PCA(3).fit_transform(container(X)), expected)


def test_pca_is_orthonormal_beyond_the_rank():
    components = PCA(5).fit(make_data(5, 9)[0]).components_
    np.testing.assert_allclose(components @ components.T, np.eye(5), atol=1e-12)


@shapes
def test_lda_matches_scikit_learn_and_whitens_within_classes(shape):
    X, y = make_data(*shape)
    actual = LDA(3, "whitened").fit_transform(X, y)
    expected = LinearDiscriminantAnalysis().fit_transform(X, y)
    assert_equal_up_to_sign(scale(actual), scale(expected))
    residuals = actual - np.array([actual[y == k].mean(axis=0) for k in range(4)])[y]
    np.testing.assert_allclose(residuals.T @ residuals / len(y), np.eye(3), atol=1e-8)
    np.testing.assert_allclose(np.linalg.norm(LDA(3).fit(X, y).components_, axis=1), 1)


def test_lda_max_scale_matches_lapack_dggev():
    X, y = make_data(90, 7)
    means = np.array([X[y == k].mean(axis=0) for k in range(4)])[y]
    real, _, divisor, _, vectors, *_ = linalg.lapack.dggev(np.cov(means.T), np.cov((X - means).T))
    expected = vectors[:, np.argsort(-real / divisor)[:3]]
    assert_equal_up_to_sign(LDA(3, "max").fit(X, y).components_.T, expected)


@shapes
@containers
@pytest.mark.parametrize("shrinkage", [0.01, 0.5, 1])
def test_shrunk_lda_solves_the_generalized_eigenproblem(shape, container, shrinkage):
    X, y = make_data(*shape)
    means = np.array([X[y == k].mean(axis=0) for k in range(4)])[y]
    within = (X - means).T @ (X - means) / len(y)
    shrunk = (1 - shrinkage) * within + shrinkage * np.diag(within.diagonal())
    expected = linalg.eigh(np.cov(means.T), shrunk)[1][:, :-4:-1]
    lda = LDA(3, "whitened", shrinkage=shrinkage).fit(container(X), y)
    assert_equal_up_to_sign(lda.components_.T, expected, 1e-5)


@shapes
@containers
@pytest.mark.parametrize("shrinkage", [None, 0.3])
def test_lda_finds_a_feature_equal_to_the_class(shape, container, shrinkage):
    rng = np.random.default_rng(0)
    y = np.arange(2 * shape[0]) % 3
    X = rng.normal(size=(len(y), shape[1]))
    X[:, 2] = y
    if container is not np.array and shrinkage is None:
        X[:, 2] *= 100  # the ridge penalty depends on the feature scale
    lda = LDA(1, shrinkage=shrinkage).fit(container(X[::2]), y[::2])
    neighbors = KNeighborsClassifier(1).fit(lda.transform(X[::2]), y[::2])
    assert neighbors.score(lda.transform(X[1::2]), y[1::2]) == 1


def test_lda_finds_a_difference_equal_to_the_class():
    X, y = make_data(90, 7)
    X[:, 0] = X[:, 1] + y
    assert abs(np.corrcoef(LDA(1).fit_transform(X, y)[:, 0], y)[0, 1]) > 0.9999


def test_lda_on_three_samples():
    latent = LDA(1).fit_transform([[0], [1], [1]], [0, 1, 1])
    np.testing.assert_allclose(latent[:, 0], [-2 / 3, 1 / 3, 1 / 3])


def test_lda_components_beyond_the_rank_are_zero():
    lengths = np.linalg.norm(LDA(4).fit(*make_data(90, 7)).components_, axis=1)
    assert lengths == pytest.approx([1, 1, 1, 0])
    assert not LDA(1).fit(np.ones((6, 2)), [0, 1] * 3).components_.any()


@shapes
@containers
def test_pls_matches_scikit_learn(shape, container):
    X, y = make_data(*shape)
    oracle = PLSRegression(5, scale=False, tol=1e-20, max_iter=5000).fit(X, np.eye(4)[y])
    assert_equal_up_to_sign(PLS(5).fit_transform(container(X), y), oracle.transform(X))


def test_nca_subsamples_to_max_rows_and_sets_row_cap():
    X, y = load_wine(return_X_y=True)
    X = scale(X)
    nca = NCA(2, max_rows=60, random_state=0).fit(X, y)
    assert nca.row_cap_ == 60
    capped = nca.transform(X)
    nca.set_params(max_rows=len(X)).fit(X, y)
    assert not hasattr(nca, "row_cap_")
    assert not np.allclose(capped, nca.transform(X))
    expected = NeighborhoodComponentsAnalysis(2, random_state=0).fit_transform(X, y)
    assert_equal_up_to_sign(nca.transform(X), expected, 1e-2)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("X", "y"), [([[0], [1], [1]], [0, 1, 1]), ([[0, 1], [1, 3]], [0, 1])])
def test_nca_separates_classes_with_zero_variance(X, y):
    latent = NCA(1).fit_transform(X, y)
    assert abs(latent[0] - latent[1]) > 1


def test_nca_components_have_comparable_scale_with_a_separating_feature():
    X, y = make_data(200, 7)
    stds = NCA(3).fit_transform(np.column_stack([X, y == 0]), y).std(axis=0)
    assert stds.max() < 100 * stds.min()


def test_nca_gradient_equals_finite_differences():
    X, y = np.random.RandomState(0).normal(size=(40, 3)), np.arange(40) % 3
    point = np.random.RandomState(1).normal(size=6)
    numeric = approx_fprime(point, lambda flat: compute_nca_loss(flat, X, y)[0])
    np.testing.assert_allclose(compute_nca_loss(point, X, y)[1], numeric, atol=1e-5)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_lda_with_ridge_zero_is_unregularized(container):
    X, y = make_data(100, 8)
    X *= np.geomspace(0.02, 0.2, 8)  # in small units, a penalty of 1 has a large effect
    expected = LinearDiscriminantAnalysis().fit(X, y).scalings_[:, :2]
    unregularized, regularized = (
        linalg.subspace_angles(LDA(ridge=ridge).fit(container(X), y).components_.T, expected).max()
        for ridge in (0, 1)
    )
    assert unregularized < 0.01 < 0.1 < regularized


def test_lda_with_ridge_zero_accepts_collinear_features():
    X, y = make_data(100, 8)
    redundant = np.column_stack([X, X[:, 0] - X[:, 1], np.ones(100)])
    actual = LDA(scale="whitened", ridge=0).fit_transform(redundant, y)
    np.testing.assert_allclose(abs(actual), abs(LDA(scale="whitened").fit_transform(X, y)), 1e-5)
