"""Torkkola's transform, against the definition of its objective and data with a known answer."""

import numpy as np
import pytest
from scipy.linalg import subspace_angles
from scipy.optimize import approx_fprime
from scipy.stats import multivariate_normal
from sklearn.datasets import load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale

from reproduce import MMI
from reproduce.reducers.linear import LDA
from reproduce.reducers.mmi import estimator
from reproduce.reducers.mmi.objective import compute_mutual_information


def make_problem(n_samples=40):
    """Return oblique directions, and shuffled samples of three imbalanced classes."""
    rng = np.random.RandomState(0)
    labels = rng.choice(3, n_samples, p=[0.6, 0.3, 0.1])
    return rng.normal(size=(2, 4)), rng.normal(2 * np.eye(4)[labels]), labels


def make_stripes(n_samples=400):
    """Only feature 0 separates the classes. It has the least variance, and equal class means."""
    rng = np.random.RandomState(0)
    y = np.arange(n_samples) % 2
    X = rng.normal(size=(n_samples, 4)) * [0.1, 2, 2, 2]
    X[:, 0] += y * rng.choice([-1, 1], n_samples)
    return X, y


def test_objective_equals_the_three_information_potentials():
    (directions, X, labels), sigma = make_problem(), 0.7
    latent, n_samples = X @ np.linalg.qr(directions.T)[0], len(X)
    kernel = multivariate_normal(np.zeros(2), 2 * sigma**2)
    pairs = np.array([[kernel.pdf(a - b) for b in latent] for a in latent]) / n_samples**2
    masks = [labels == label for label in range(3)]
    v_in = sum(pairs[mask][:, mask].sum() for mask in masks)
    v_all = sum(mask.mean() ** 2 for mask in masks) * pairs.sum()
    v_between = sum(mask.mean() * pairs[mask].sum() for mask in masks)
    value = compute_mutual_information(directions, X, labels, sigma)[0]
    assert value * kernel.pdf([0, 0]) == pytest.approx(v_in + v_all - 2 * v_between, rel=1e-10)


@pytest.mark.parametrize("max_pairs", [None, 200, 1])
def test_gradient_matches_finite_differences(max_pairs):
    directions, X, labels = make_problem()

    def compute_value(flat):
        return compute_mutual_information(flat.reshape(2, 4), X, labels, 0.7, max_pairs)[0]

    gradient = compute_mutual_information(directions, X, labels, 0.7, max_pairs)[1]
    expected = approx_fprime(directions.ravel(), compute_value, 1e-7)
    assert abs(expected).max() > 1e-3
    np.testing.assert_allclose(gradient.ravel(), expected, atol=1e-7)


def test_sampled_pairs_give_an_unbiased_estimate():
    (directions, X, labels), rng = make_problem(), np.random.RandomState(1)
    orders = (rng.permutation(len(X)) for _ in range(400))
    values = [compute_mutual_information(directions, X[i], labels[i], 0.7, 400)[0] for i in orders]
    exact = compute_mutual_information(directions, X, labels, 0.7)[0]
    assert 0 < np.std(values) < 0.2 * exact
    assert np.mean(values) == pytest.approx(exact, abs=3 * np.std(values) / len(values) ** 0.5)


@pytest.mark.parametrize("max_pairs", [None, 20_000])
def test_finds_a_direction_that_lda_misses(max_pairs):
    X, y = make_stripes()
    order = np.argsort(y)  # unshuffled, the sampled pairs would all be within a class
    model = MMI(1, shrinkage=0, max_pairs=max_pairs, random_state=0).fit(X[order], y[order])
    feature = X[:, 0]
    assert abs(np.corrcoef(model.transform(X)[:, 0], feature)[0, 1]) > 0.98
    assert abs(np.corrcoef(LDA(1).fit_transform(X, y)[:, 0], feature)[0, 1]) < 0.8


def test_kernel_width_halves_down_to_width(monkeypatch):
    sigmas = []

    def record_sigma(directions, X, labels, sigma, max_pairs):
        sigmas.append(sigma)
        return compute_mutual_information(directions, X, labels, sigma, max_pairs)

    monkeypatch.setattr(estimator, "compute_mutual_information", record_sigma)
    MMI(1, width=0.2, shrinkage=0, n_stages=3, n_init=1, random_state=0).fit(*make_stripes())
    assert list(dict.fromkeys(sigmas)) == pytest.approx([0.8, 0.4, 0.2])


@pytest.mark.parametrize("shrinkage", [0, 0.5, 1])
def test_components_are_orthonormal_beyond_the_rank(shrinkage):
    _, X, labels = make_problem()
    X = np.column_stack([X[:, :2], X[:, 0] - X[:, 1], np.ones(len(X))])
    components = MMI(3, shrinkage=shrinkage, random_state=0).fit(X, labels).components_
    np.testing.assert_allclose(components @ components.T, np.eye(3), atol=1e-12)


def test_too_few_iterations_warn():
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        MMI(1, max_iter=1, n_stages=1, tol=0, random_state=0).fit(*make_stripes())


@pytest.mark.parametrize(
    "params", [{"width": 0}, {"shrinkage": 2}, {"max_pairs": 0}, {"n_stages": 0}, {"tol": -1}]
)
def test_invalid_hyperparameter_is_named(params):
    with pytest.raises(ValueError, match=f"^{next(iter(params))} must be"):
        MMI(**params).fit(*make_stripes())


def test_constant_data_raises():
    with pytest.raises(ValueError, match="constant"):
        MMI(1).fit(np.full((10, 2), 0.1), np.arange(10) % 2)


@pytest.mark.parametrize("shrinkage", [0.1, 1])
def test_subspace_is_independent_of_the_units(shrinkage):
    X, y = load_wine(return_X_y=True)
    model = MMI(shrinkage=shrinkage, random_state=0)
    raw, standardized = (scale(model.fit_transform(Z, y)) for Z in (X, scale(X)))
    assert subspace_angles(raw, standardized).max() < 0.01
