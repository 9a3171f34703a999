import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize
from sklearn.base import clone
from sklearn.datasets import load_digits, load_iris, make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

from reproduce import GaussianSVM
from reproduce.classifiers.svm import binary
from reproduce.classifiers.svm.active_set import run_newton_steps
from reproduce.classifiers.svm.linear import solve_linear_svm
from reproduce.classifiers.svm.low_rank import factorize_kernel
from reproduce.classifiers.svm.problem import COEFFICIENT, initialize_state


def make_split(seed, n_features=2, n_samples=600, cluster_std=2.5):
    X, y = make_blobs(
        2 * n_samples, n_features, centers=4, cluster_std=cluster_std, random_state=seed
    )
    return X[:n_samples], y[:n_samples], X[n_samples:]


def compute_primal(centers, weights, bias, X, signs, C, gamma):
    outputs = rbf_kernel(X, centers, gamma=gamma) @ weights + bias
    norm = weights @ rbf_kernel(centers, gamma=gamma) @ weights
    return norm / 2 + C * np.maximum(0, 1 - signs * outputs).sum()


@pytest.mark.parametrize("solver", ["dual", "low-rank"])
@pytest.mark.parametrize("seed", range(3))
def test_one_vs_rest_matches_libsvm_objective_and_predictions(solver, seed):
    X, y, X_test = make_split(seed)
    model = GaussianSVM(10, 0.05, "ovr", solver).fit(X, y)
    oracle = OneVsRestClassifier(SVC(C=10, gamma=0.05, tol=1e-6)).fit(X, y)
    centers, weights = model.centers_, model.coefficients_
    assert model.solver_ == solver
    for k, svc in enumerate(oracle.estimators_):
        problem = X, np.where(y == k, 1, -1), 10, 0.05
        expected = compute_primal(
            svc.support_vectors_, svc.dual_coef_[0], svc.intercept_[0], *problem
        )
        actual = compute_primal(centers, weights[:, k], model.intercept_[k], *problem)
        assert actual == pytest.approx(expected, rel=1e-3)
    assert (model.predict(X_test) == oracle.predict(X_test)).mean() >= 0.995


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_one_vs_one_matches_svc_decision_values(container):
    X, y = load_digits(return_X_y=True)
    model, oracle = (
        estimator_class(C=3).fit(container(X[:600]), y[:600])
        for estimator_class in (GaussianSVM, SVC)
    )
    X_test = container(X[600:900])
    differences = abs(model.decision_function(X_test) - oracle.decision_function(X_test))
    assert np.quantile(differences, 0.99) < 1e-2
    assert (model.predict(X_test) == oracle.predict(X_test)).mean() >= 0.99


def test_binary_decision_values_match_svc_under_cache_eviction(monkeypatch):
    monkeypatch.setattr(binary, "_CACHE_ENTRIES", 1)
    rng = np.random.RandomState(0)
    X, y = rng.normal(size=(3000, 30)), rng.randint(2, size=3000)
    model, oracle = GaussianSVM().fit(X, y), SVC().fit(X, y)
    assert model.n_basis_ > binary.MAX_WORKING
    np.testing.assert_allclose(model.decision_function(X), oracle.decision_function(X), atol=5e-3)


@pytest.mark.parametrize("seed", range(5))
def test_active_set_closes_the_duality_gap_from_zero_on_duplicate_samples(seed):
    X, y, _ = make_split(seed, cluster_std=6, n_samples=400)
    X, signs = X.round(), np.where(y == 0, 1.0, -1.0)
    state, kernel = initialize_state(100 * signs), rbf_kernel(X, gamma=0.02)
    run_newton_steps(state, np.empty_like(kernel), X, 0.02, 1e-7)
    coefficients = state[COEFFICIENT]
    free = (coefficients != 0) & (abs(coefficients) < 100)
    bias = (signs - kernel @ coefficients)[free].mean()
    dual = signs @ coefficients - coefficients @ kernel @ coefficients / 2
    assert abs(coefficients.sum()) < 1e-6
    assert ((signs * coefficients >= 0) & (signs * coefficients <= 100)).all()
    assert compute_primal(X, coefficients, bias, X, signs, 100, 0.02) == pytest.approx(
        dual, rel=1e-7
    )


@pytest.mark.parametrize("seed", range(3))
def test_linear_svm_equals_a_general_solver(seed):
    X, y, _ = make_split(seed, n_samples=30, cluster_std=5)
    signs = np.where(y < 2, 1.0, -1.0)
    margins = {"type": "ineq", "fun": lambda v: signs * (X @ v[:2] + v[2]) + v[3:] - 1}
    bounds = [(None, None)] * 3 + [(0, None)] * 30
    expected = minimize(
        lambda v: v[:2] @ v[:2] / 2 + v[3:].sum(), np.ones(33), bounds=bounds, constraints=margins
    )
    np.testing.assert_allclose(solve_linear_svm(X, signs, 1.0).weights, expected.x[:2], atol=1e-3)


def test_factorization_meets_tol_and_returns_none_above_max_rank():
    X, _, _ = make_split(0)
    features, _ = factorize_kernel(X, 0.05, 1e-7, 300)
    assert abs(features @ features.T - rbf_kernel(X, gamma=0.05)).max() <= 1e-7
    assert factorize_kernel(X, 0.05, 1e-7, features.shape[1] - 1) is None


def test_tied_svms_predict_the_densest_class_at_any_tolerance():
    rng = np.random.RandomState(0)
    y = np.arange(2400) % 12
    X = rng.normal(y / 8, 1)[:, None]
    grid = np.linspace(-0.3, 1.7, 200)[:, None]
    fits = [GaussianSVM(100, 0.1, "ovr", tol=tol).fit(X, y) for tol in (1e-3, 1e-5)]
    densest = (rbf_kernel(grid, X, gamma=0.1) @ np.eye(12)[y]).argmax(axis=1)
    assert fits[0].solver_ == "low-rank"
    assert (fits[0].predict(grid) == fits[1].predict(grid)).mean() > 0.98
    assert (fits[0].predict(grid) == densest).mean() > 0.9


def test_reaching_max_iterations_warns(monkeypatch):
    monkeypatch.setattr(binary, "MAX_ITERATIONS", 1)
    with pytest.warns(ConvergenceWarning):
        GaussianSVM().fit(*make_split(0, n_samples=1400)[:2])


@pytest.mark.parametrize("multiclass", ["ovo", "ovr"])
@pytest.mark.parametrize("gamma", [0.5, "scale"])
@pytest.mark.parametrize("index", [0, 50, 149])
def test_accuracy_is_robust_to_one_outlier(index, gamma, multiclass):
    X, y = load_iris(return_X_y=True)
    svc = SVC(gamma=gamma)
    clean = (svc if multiclass == "ovo" else OneVsRestClassifier(svc)).fit(X, y).score(X, y)
    X[index] = 999_999_999
    assert GaussianSVM(gamma=gamma, multiclass=multiclass).fit(X, y).score(X, y) >= clean - 0.021


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("defect", ["outlier", "offset feature"])
def test_gamma_scale_is_robust_to_outliers_and_offsets(container, defect):
    X, y = load_digits(return_X_y=True)
    X, y = X[:200], y[:200]
    X[(0, ...) if defect == "outlier" else (..., 20)] += 1e7
    assert GaussianSVM().fit(container(X), y).score(container(X), y) > 0.97


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_gamma_scale_matches_svc(container):
    X, y = load_digits(return_X_y=True)
    X, y = X[:100], y[:100]
    assert GaussianSVM().fit(container(X), y).gamma_ == pytest.approx(1 / (64 * X.var()))
    extended = container(np.c_[X, np.full(100, 30.1)])
    assert GaussianSVM().fit(extended, y).gamma_ == pytest.approx(1 / (64 * X.var()))


@pytest.mark.parametrize("multiclass", ["ovo", "ovr"])
@pytest.mark.parametrize("n_copies", [1, 8])
def test_tiny_gamma_gives_the_linear_svm(multiclass, n_copies):
    X, y = load_iris(return_X_y=True)
    X, linear = np.tile(X, n_copies), SVC(kernel="linear", C=2 * 1e7 * 1e-9, break_ties=True)
    expected = (linear if multiclass == "ovo" else OneVsRestClassifier(linear)).fit(X, y).predict(X)
    assert (GaussianSVM(1e7, 1e-9, multiclass).fit(X, y).predict(X) == expected).mean() > 0.98


@pytest.mark.parametrize("multiclass", ["ovo", "ovr"])
def test_tiny_gamma_preserves_predictions_at_small_c(multiclass):
    X, y = load_iris(return_X_y=True)
    expected = GaussianSVM(gamma=1e-4).fit(X, y).predict(X)
    assert (expected == y).mean() > 0.85
    assert (GaussianSVM(1, 1e-11, multiclass).fit(X, y).predict(X) == expected).mean() > 0.95


@pytest.mark.parametrize("n_features", [4, 40])
def test_duplicate_sparse_entries_are_summed(n_features):
    X, y, _ = make_split(0, n_features, n_samples=80)
    canonical = sparse.csr_matrix(X)
    duplicated = sparse.csr_matrix(
        (canonical.data.repeat(2) / 2, canonical.indices.repeat(2), 2 * canonical.indptr)
    )
    expected = GaussianSVM().fit(X, y).decision_function(X)
    decisions = GaussianSVM().fit(duplicated, y).decision_function(duplicated)
    np.testing.assert_allclose(decisions, expected, atol=1e-2)
    assert len(duplicated.data) == 2 * X.size


@pytest.mark.parametrize("n_samples", range(2, 9))
def test_one_vs_rest_fits_very_few_samples(n_samples):
    X, y = np.arange(n_samples)[:, None], np.arange(n_samples) % 3
    assert GaussianSVM(100, 2, "ovr").fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("multiclass", ["ovo", "ovr"])
def test_smo_is_reported_and_takes_no_newton_step(multiclass, monkeypatch):
    monkeypatch.delattr(binary, "run_newton_steps")
    X, y, _ = make_split(0, n_samples=1400, cluster_std=6)
    assert GaussianSVM(100, 0.02, multiclass, "smo").fit(X, y).solver_ == "smo"
    with pytest.raises(NameError):
        GaussianSVM(100, 0.02, multiclass, "dual").fit(X, y)


def test_high_rank_kernel_avoids_large_newton_steps(monkeypatch):
    """Newton steps are cubic in the number of free samples, and SMO converges quickly here."""
    sizes = []

    def record_size(state, *arguments):
        run_newton_steps(state, *arguments)
        sizes.append(np.count_nonzero(abs(state[COEFFICIENT]) % 1))

    monkeypatch.setattr(binary, "run_newton_steps", record_size)
    X, y = make_blobs(3000, 4, centers=3, cluster_std=3, random_state=0)
    model = GaussianSVM(gamma=0.15, multiclass="ovr").fit(X, y)
    assert np.count_nonzero(abs(model.coefficients_) % 1, axis=0).min() > 500
    assert max(sizes, default=0) < 400


@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 5, 2: 0.1}])
@pytest.mark.parametrize("n_samples", [200, 1500])
def test_sample_and_class_weights_match_svc(class_weight, n_samples):
    X, y, X_test = make_split(1, n_samples=n_samples)
    y, weights = np.minimum(y, 2), np.random.RandomState(0).choice([0, 0.2, 1, 9], n_samples)
    model = GaussianSVM(class_weight=class_weight).fit(X, y, weights)
    oracle = SVC(class_weight=class_weight, break_ties=True).fit(X, y, weights)
    differences = abs(model.decision_function(X_test) - oracle.decision_function(X_test))
    assert np.quantile(differences, 0.99) < 1e-2


@pytest.mark.parametrize("solver", ["dual", "low-rank"])
def test_integer_weights_equal_duplicates_in_one_vs_rest(solver):
    X, y, X_test = make_split(0, n_samples=200)
    counts, model = (
        np.random.RandomState(0).randint(4, size=200),
        GaussianSVM(3, 0.05, "ovr", solver),
    )
    expected = (
        clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts)).decision_function(X_test)
    )
    np.testing.assert_allclose(
        model.fit(X, y, counts).decision_function(X_test), expected, atol=1e-2
    )


def test_zero_weight_class_is_dropped():
    X, y = load_iris(return_X_y=True)
    assert GaussianSVM(class_weight={1: 0}).fit(X, y).classes_.tolist() == [0, 2]
    with pytest.raises(ValueError, match="only one class"):
        GaussianSVM().fit(X, y, y == 0)


def test_many_imbalanced_classes_match_svc_with_break_ties():
    sizes = [5] * 20 + [400] + [40] * 5
    X, y = make_blobs(sizes, 3, cluster_std=3, random_state=0)
    X_test = np.random.RandomState(0).uniform(-10, 10, (1000, 3))
    predicted = GaussianSVM(C=10, tol=1e-5).fit(X, y).predict(X_test)
    tie_breaking, default = (SVC(C=10, tol=1e-5, break_ties=b).fit(X, y) for b in (True, False))
    assert (predicted != tie_breaking.predict(X_test)).sum() <= 2
    assert (predicted != default.predict(X_test)).sum() > 10


@pytest.mark.parametrize("class_sizes", [(1400, 1200), (1400, 1200, 400, 30)])
def test_large_pairs_in_one_dimension_are_low_rank_and_match_libsvm(class_sizes):
    rng = np.random.RandomState(0)
    y = rng.permutation(np.repeat(np.arange(len(class_sizes)), class_sizes))
    X, weights = rng.normal(size=(len(y), 1)) + y[:, None], rng.uniform(0.5, 2, len(y))
    model = GaussianSVM(C=3, gamma=0.5).fit(X, y, weights)
    reference = SVC(C=3, gamma=0.5, tol=1e-6, break_ties=True).fit(X, y, weights)
    assert model.solver_ == "low-rank"
    assert GaussianSVM(C=3, gamma=0.5, solver="dual").fit(X, y).solver_ == "dual"
    grid = np.linspace(*np.quantile(X, [0.01, 0.99]), 41)[:, None]
    expected = reference.decision_function(grid)
    np.testing.assert_allclose(model.decision_function(grid), expected, atol=5e-3)
