"""MAC's steps against independent solvers, and the properties of a complete fit."""

import copy
import pickle
from itertools import islice, pairwise

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import LinearConstraint, check_grad, minimize
from scipy.spatial.distance import pdist
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from reproduce.reducers.mac.estimator import MAC
from reproduce.reducers.mac.initialization import compute_energy, initialize_state
from reproduce.reducers.mac.steps import Hyperplanes, Problem, State
from reproduce.reducers.mac.z_step import solve_z_step
from reproduce.reducers.rbf.centers import choose_centers, compute_k_means_centers
from reproduce.reducers.rbf.network import BLOCK_SIZE, RidgeRegression

pytestmark = pytest.mark.filterwarnings("error")


def make_spirals(n_classes, n_samples, seed):
    rng = np.random.default_rng(seed)
    y = np.arange(n_samples) % n_classes
    radius = rng.uniform(0.2, 1, n_samples)
    angle = 2 * np.pi * (radius + y / n_classes)
    X = radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    return X + rng.normal(scale=0.01, size=X.shape), y


def make_overlapping(n_classes, n_samples=300):
    return make_classification(
        n_samples, 8, n_informative=5, n_classes=n_classes, n_clusters_per_class=1, random_state=0
    )


def make_signs(y, n_classes):
    return np.where(y[:, None] == (np.arange(n_classes) if n_classes > 2 else 1), 1.0, -1.0)


def make_problem(n_classes, weighted=False, refactorize=False):
    X, y = make_overlapping(n_classes)
    X = X.astype(np.float32)
    weights = 0.3 + y if weighted else None
    regression = RidgeRegression(
        X, X[:40], 0.05, ridge=0.1, sample_weights=weights, refactorize=refactorize
    )
    return Problem(regression, make_signs(y, n_classes), C=0.5, alpha=0.2), X, y


def solve_reference_qp(output, signs, coef, intercept, bound):
    """Solve the Z-step's primal in (z, slack) by sequential least squares."""
    n_hyperplanes, dim = coef.shape
    margins = np.hstack([signs[:, None] * coef, np.eye(n_hyperplanes)])
    return minimize(
        lambda v: np.sum((v[:dim] - output) ** 2) / 2 + bound * v[dim:].sum(),
        np.r_[output, np.full(n_hyperplanes, 20.0)],
        jac=lambda v: np.r_[v[:dim] - output, np.full(n_hyperplanes, bound)],
        bounds=[(None, None)] * dim + [(0, None)] * n_hyperplanes,
        constraints=LinearConstraint(margins, lb=1 - signs * intercept),
        method="SLSQP",
        options={"ftol": 1e-13, "maxiter": 500},
    ).x[:dim]


@pytest.mark.parametrize("bound", [0.05, 1.0, 20.0])
@pytest.mark.parametrize(("n_classes", "dim"), [(2, 1), (2, 3), (3, 1), (5, 7), (12, 2), (12, 5)])
def test_z_step_matches_a_general_qp_solver(n_classes, dim, bound):
    rng = np.random.default_rng(0)
    signs = make_signs(rng.integers(n_classes, size=20), n_classes)
    coef, intercept = rng.normal(size=(signs.shape[1], dim)), rng.normal(size=signs.shape[1])
    if n_classes == 12:
        coef[1], coef[2] = coef[0], 0
    outputs = rng.normal(size=(20, dim))
    expected = [
        solve_reference_qp(*row, coef, intercept, bound) for row in zip(outputs, signs, strict=True)
    ]
    latent, _ = solve_z_step(outputs, signs, coef, intercept, bound)
    np.testing.assert_allclose(latent, expected, atol=1e-4)


def test_ridge_step_matches_scikit_learn_at_the_factorized_ridge_and_below():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(BLOCK_SIZE + 100, 3)).astype(np.float32)
    targets, design = np.sin(X[:, :2]) + np.float64(3), rbf_kernel(X.astype(float), X[:30], 0.5)
    weights = rng.uniform(0.2, 3, len(X))
    regression = RidgeRegression(X, X[:30], 0.5, ridge=1.0, sample_weights=weights)
    network = regression.fit(targets)
    np.testing.assert_allclose(
        network.weights, Ridge(1.0).fit(design, targets, weights).coef_.T, atol=5e-4
    )
    for _ in range(40):
        network = regression.refit_network(network, targets, 0.25)
    oracle = Ridge(0.25).fit(design, targets, weights)
    np.testing.assert_allclose(network.weights, oracle.coef_.T, atol=5e-4)
    np.testing.assert_allclose(network.outputs, oracle.predict(design), atol=1e-4)


def test_svm_step_matches_libsvm_from_a_poor_warm_start():
    problem, X, y = make_problem(3, weighted=True)
    latent = X[:, :2] + 3 * np.eye(3)[y, :2]
    hyperplanes = problem.solve_svm_step(latent, Hyperplanes(np.full((3, 2), 30.0), np.zeros(3)))
    for k in range(3):
        oracle = SVC(kernel="linear", C=problem.C, tol=1e-6).fit(
            latent, y == k, problem.sample_weights
        )
        np.testing.assert_allclose(hyperplanes.coef[k], oracle.coef_[0], atol=0.02)


@pytest.mark.parametrize("init", ["auto", "classes", "pca", "random"])
@pytest.mark.parametrize(("n_classes", "dim"), [(2, 1), (2, 3), (6, 1), (6, 2), (4, 6)])
def test_objective_is_nonincreasing_at_fixed_mu(n_classes, dim, init):
    problem, X, y = make_problem(n_classes, weighted=init == "random")
    state = initialize_state(problem, X, y, dim, init, np.random.RandomState(0))
    for mu in (2.0, 20.0):
        values = [problem.compute_objective(state, mu)]
        iterates = list(islice(problem.iter_states(state, mu), 12))
        values += [value for _, value in iterates]
        assert np.diff(values).max() <= 1e-6 * values[0]
        assert values[-1] < 0.99 * values[0]
        state = iterates[-1][0]

    (weights, offset, _), (coef, intercept), Z = state
    outputs = problem.regression.design @ weights + offset
    counts = problem.sample_weights[:, None]
    hinge = np.sum(counts * np.maximum(0, 1 - problem.signs * (Z @ coef.T + intercept)))
    squares = 0.2 * np.sum(weights**2) + np.sum(coef**2) + 20 * np.sum(counts * (Z - outputs) ** 2)
    assert values[-1] == pytest.approx(squares / 2 + 0.5 * hinge, rel=1e-4)


@pytest.mark.parametrize(("n_classes", "dim"), [(2, 1), (4, 3)])
def test_each_alternating_step_lowers_the_objective(n_classes, dim):
    problem, X, y = make_problem(n_classes, weighted=True, refactorize=True)
    state = initialize_state(problem, X, y, dim, "random", np.random.RandomState(0))
    for mu in (2.0, 20.0):
        for new, value in islice(problem.iter_alternating_states(state, mu), 4):
            after_z = State(state.network, state.hyperplanes, new.latent)
            after_ridge = State(new.network, state.hyperplanes, new.latent)
            values = [problem.compute_objective(s, mu) for s in (state, after_z, after_ridge)]
            assert values[0] > values[1] > values[2] >= value
            state = new


def test_alternating_fit_matches_three_independent_solvers_in_each_stage():
    X, y = make_overlapping(3, 60)
    models, signs = [], make_signs(y, 3)
    # With tol=1, a stage has one iteration.
    params = {"C": 0.5, "alpha": 0.2, "mu": 1.0, "mu_factor": 4.0, "tol": 1, "n_centers": 15}
    mac = MAC(2, solver="alternating", init="pca", random_state=0, **params)
    mac.fit(X, y, monitor=lambda _, model: models.append(copy.copy(model)))
    assert list(mac.mu_curve_) == [1, 4, 16]
    design = rbf_kernel((X - mac.mean_) / mac.scale_, mac.centers_, mac.gamma_)
    for old, new in pairwise(models):
        latent = [
            solve_reference_qp(*row, old.svm_coef_, old.intercept_, mac.C / new.mu_)
            for row in zip(old.transform(X), signs, strict=True)
        ]
        ridge = Ridge(mac.alpha / new.mu_).fit(design, latent)
        np.testing.assert_allclose(new.weights_, ridge.coef_.T, atol=1e-3)
        np.testing.assert_allclose(new.offset_, ridge.intercept_, atol=1e-3)
        for k in range(3):
            svm = SVC(kernel="linear", C=mac.C, tol=1e-6).fit(latent, y == k)
            np.testing.assert_allclose(new.svm_coef_[k], svm.coef_[0], atol=0.02)


def test_both_solvers_approach_the_same_objective_and_ours_sooner():
    X, y = make_overlapping(2, 60)  # each sample is a center, so the problems are equal
    params = {"C": 0.05, "alpha": 0.2, "mu": 0.1, "n_stages": 1, "tol": 1e-7, "max_iter": 5000}
    accelerated, alternating = (
        MAC(1, solver=solver, init="pca", random_state=0, **params).fit(X, y).objective_curve_
        for solver in ("accelerated", "alternating")
    )
    # The plain SVM step stalls on the points that the Z-step leaves on the margins.
    assert accelerated[-1] < alternating[-1] < 1.02 * accelerated[-1]
    assert alternating[0] > 1.1 * alternating[-1]
    assert accelerated[5] < alternating[5]


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_k_means_centers_are_a_fixed_point_of_scikit_learns(container):
    X = make_overlapping(3)[0].astype(np.float32)
    centers = compute_k_means_centers(container(X), 10, np.random.RandomState(0))
    centers = sparse.csr_array(centers).toarray()
    np.testing.assert_allclose(centers, KMeans(10, init=centers).fit(X).cluster_centers_, atol=1e-4)


def test_alternating_solver_initializes_the_map_without_labels():
    X, y = make_overlapping(3)
    mac = MAC(n_centers=20, solver="alternating", max_iter=0, random_state=0)
    np.testing.assert_array_equal(mac.fit_transform(X, y), mac.fit_transform(X, np.sort(y)))


def test_layout_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    confusion = rng.uniform(size=(6, 6))
    confusion += confusion.T
    error = check_grad(
        lambda points: compute_energy(points, confusion, 0.1)[0],
        lambda points: compute_energy(points, confusion, 0.1)[1],
        rng.normal(size=18),
    )
    assert error < 1e-5


def test_initialization_makes_confusable_classes_neighbors():
    pairs = np.repeat(10 * np.eye(4), 2, axis=0)
    X, y = make_blobs(800, centers=pairs, random_state=0)
    X[:, 0] += y % 2
    mac = MAC(2, n_centers=40, max_iter=0, random_state=0).fit(X, y)
    ranks = np.arctan2(*mac.svm_coef_.T).argsort().argsort()
    assert set((ranks[::2] - ranks[1::2]) % 8) <= {1, 7}


def test_centers_concentrate_at_the_class_boundary():
    X = np.random.default_rng(0).uniform(-1, 1, (2000, 2)).astype(np.float32)
    centers = choose_centers(X, (X[:, 0] > 0) * 1, 100, 2.0, 0.01, np.random.RandomState(0))
    assert centers.shape == (100, 2)
    assert np.mean(np.abs(centers[:, 0]) < 0.2) > 0.5


@pytest.mark.parametrize("init", ["pca", "random"])
def test_held_out_samples_collapse_onto_a_simplex_from_unsupervised_init(init):
    X, y = make_spirals(3, 600, seed=0)
    X_test, y_test = make_spirals(3, 300, seed=1)
    history = []

    def record_iteration(iteration, mac):
        latent = mac.transform(X_test)
        centroids = np.array([latent[y_test == k].mean(axis=0) for k in range(3)])
        scatter = np.var(latent - centroids[y_test], axis=0).sum() / centroids.var(axis=0).sum()
        history.append((iteration, scatter, mac.score(X_test, y_test), pdist(centroids)))

    mac = MAC(2, n_centers=150, gamma_factor=10, init=init, random_state=0).fit(
        X, y, record_iteration
    )
    iterations, scatter, accuracy, edges = zip(*history, strict=True)
    assert iterations == tuple(range(mac.n_iter_ + 1))
    assert scatter[0] > 5 and scatter[-1] < 0.2
    assert accuracy[0] < 0.6 and accuracy[-1] > 0.98
    assert edges[-1].max() / edges[-1].min() < 1.25


def test_iterations_improve_on_the_default_init_with_few_centers():
    X, y = make_spirals(5, 1500, seed=0)
    scores = [
        MAC(4, n_centers=25, gamma_factor=4, alpha=1e-3, max_iter=max_iter, random_state=0)
        .fit(X, y)
        .score(*make_spirals(5, 1000, seed=1))
        for max_iter in (0, 100)
    ]
    assert 1 - scores[1] < (1 - scores[0]) / 2


def test_transform_is_the_documented_formula():
    X, y = make_overlapping(3)
    mac = MAC(5, n_centers=30, random_state=0).fit(X, y)
    design = rbf_kernel((X - mac.mean_) / mac.scale_, mac.centers_, mac.gamma_)
    latent = design @ mac.weights_ + mac.offset_
    np.testing.assert_allclose(mac.transform(X), latent, atol=1e-4)
    np.testing.assert_allclose(
        mac.decision_function(X), latent @ mac.svm_coef_.T + mac.intercept_, atol=1e-3
    )
    assert latent.shape == (300, 5)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(mac)).predict(X), mac.predict(X))


def test_threads_do_not_change_the_result():
    X, y = make_overlapping(4, 2 * BLOCK_SIZE + 50)
    one, two = (MAC(n_centers=30, n_jobs=n, random_state=0).fit(X, y) for n in (1, 2))
    np.testing.assert_array_equal(one.weights_, two.weights_)
    np.testing.assert_array_equal(one.svm_coef_, two.svm_coef_)


def test_fit_is_invariant_to_feature_scale_and_offset():
    X, y = make_overlapping(3)
    rescaled = (X + 1e6) * 10.0 ** np.arange(-12, 12, 3)
    expected, actual = (
        MAC(random_state=0).fit(data, y).decision_function(data) for data in (X, rescaled)
    )
    np.testing.assert_allclose(expected, actual, atol=0.02)


@pytest.mark.parametrize("n_features", [8, 40])
def test_sparse_fit_keeps_sparse_centers_and_agrees_with_dense(n_features):
    X, y = make_classification(200, n_features, random_state=0)
    X[np.abs(X) < 0.8] = 0
    X_sparse = sparse.csr_array(X)
    from_dense, from_sparse = (
        MAC(n_centers=40, standardize=False, random_state=0).fit(data, y) for data in (X, X_sparse)
    )
    assert sparse.issparse(from_sparse.centers_) and not from_sparse.mean_.any()
    np.testing.assert_allclose(from_sparse.transform(X), from_sparse.transform(X_sparse), atol=1e-3)
    np.testing.assert_allclose(from_dense.transform(X_sparse), from_dense.transform(X), atol=1e-3)
    assert np.mean(from_dense.predict(X) == from_sparse.predict(X_sparse)) > 0.97


@pytest.mark.parametrize("init", ["auto", "classes", "pca", "random"])
@pytest.mark.parametrize("case", ["collinear", "wide", "singleton", "duplicates", "one feature"])
def test_fits_degenerate_data(case, init):
    X, y = make_blobs(60, centers=[[0, 0], [8, 3], [16, -6]], random_state=0)
    X, y = {
        "collinear": (np.column_stack([X, 2 * X, np.full(60, 0.1)]), y),
        "wide": (X @ np.random.default_rng(0).normal(size=(2, 200)), y),
        "singleton": (np.vstack([X, [0, 30]]), np.r_[y, 3]),
        "duplicates": (np.eye(3)[y], y),
        "one feature": (X[:, :1], y),
    }[case]
    names = np.array(["a", "NA", "01", "d"])[y]
    assert MAC(3, n_centers=20, init=init, random_state=0).fit(X, names).score(X, names) > 0.95


@pytest.mark.parametrize("init", ["auto", "classes", "pca", "random"])
def test_constant_features_predict_the_majority_class(init):
    X, y = np.ones((30, 2)), np.repeat([0, 1, 2], [5, 20, 5])
    assert set(MAC(init=init, random_state=0).fit(X, y).predict(X)) == {1}


def test_penalty_follows_its_schedule_and_reaching_max_iter_warns():
    X, y = make_overlapping(3)
    mac = MAC(mu=1.0, mu_factor=3.0, n_stages=3, random_state=0).fit(X, y)
    assert list(np.unique(mac.mu_curve_)) == [1, 3, 9]
    assert len(mac.objective_curve_) == mac.n_iter_
    mac.set_params(max_iter=mac.n_iter_).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        assert mac.set_params(max_iter=2).fit(X, y).n_iter_ == 2
    assert mac.set_params(max_iter=0).fit(X, y).n_iter_ == 0


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_components", 0),
        ("gamma", "auto"),
        ("gamma", -1.0),
        ("alpha", 0),
        ("C", np.nan),
        ("mu_factor", 0.5),
        ("init", "lda"),
        ("solver", "newton"),
    ],
)
def test_invalid_hyperparameter_is_named_in_the_error(name, value):
    with pytest.raises(ValueError, match=name):
        MAC(**{name: value}).fit(*make_overlapping(2))


@pytest.mark.parametrize("standardize", [False, True])
def test_sparse_features_with_large_offset_fit_as_well_as_dense(standardize):
    X, y = make_classification(400, 30, n_informative=8, random_state=0)
    X[:, :20] += 1e4
    X[:, 20:] *= abs(X[:, 20:]) > 1
    from_dense, from_sparse = (
        MAC(n_centers=100, standardize=standardize, random_state=0)
        .fit(container(X[:300]), y[:300])
        .score(container(X[300:]), y[300:])
        for container in (np.array, sparse.csr_array)
    )
    assert from_sparse > from_dense - 0.03 > 0.7


@pytest.mark.parametrize("init", ["pca", "random"])
def test_unsupervised_inits_fit_every_component(init):
    X, y = make_overlapping(2)
    latents = []
    mac = MAC(5, n_centers=40, init=init, random_state=0)
    mac.fit(X, y, monitor=lambda _, model: latents.append(model.transform(X)))
    assert np.linalg.matrix_rank(latents[0], tol=0.01) == 5
    assert (abs(latents[-1] - latents[0]).max(axis=0) > 0.01).all()
    one_dimensional = MAC(1, n_centers=40, init=init, random_state=0).fit(X, y)
    assert abs(one_dimensional.decision_function(X) - mac.decision_function(X)).max() > 1e-3


@pytest.mark.parametrize("class_weight", [None, {0: 5}])
def test_early_stopping_keeps_the_iterate_of_lowest_validation_error(class_weight):
    X, y = make_overlapping(3, 600)
    X_val, y_val, scores = X[300:], y[300:], []
    mac = MAC(init="random", n_stages=50, patience=2, class_weight=class_weight, random_state=0)
    mac.fit(
        X[:300],
        y[:300],
        monitor=lambda _, model: scores.append(model.decision_function(X_val)),
        X_val=X_val,
        y_val=y_val,
    )
    weights = np.where(y_val == 0, 5 if class_weight else 1, 1)
    errors = [np.average(s.argmax(axis=1) != y_val, weights=weights) for s in scores]
    np.testing.assert_allclose(mac.validation_curve_, errors)
    assert 0 < mac.n_iter_ == np.argmin(errors) < len(mac.mu_curve_)
    np.testing.assert_array_equal(mac.decision_function(X_val), scores[mac.n_iter_])
    assert mac.mu_ == mac.mu_curve_[mac.n_iter_ - 1]
    assert mac.mu_curve_[-1] == pytest.approx(mac.mu_ * 1.5**2)


def test_initialization_is_kept_if_no_iteration_improves_on_it():
    X, y = make_blobs(200, centers=20 * np.eye(3), random_state=0)
    mac = MAC(n_stages=50, random_state=0).fit(X[:100], y[:100], X_val=X[100:], y_val=y[100:])
    assert (mac.n_iter_, mac.mu_, len(set(mac.mu_curve_))) == (0, 2, 3)
    initial = MAC(max_iter=0, random_state=0).fit(X[:100], y[:100])
    np.testing.assert_array_equal(mac.weights_, initial.weights_)


def test_early_stopping_completes_min_stages():
    X, y = make_blobs(200, centers=20 * np.eye(3), random_state=0)
    mac = MAC(n_stages=50, min_stages=1, random_state=0)
    mac.fit(X[:100], y[:100], X_val=X[100:], y_val=y[100:])
    one_stage = MAC(n_stages=1, random_state=0).fit(X[:100], y[:100])
    assert mac.n_iter_ == one_stage.n_iter_ > 0
    np.testing.assert_array_equal(mac.weights_, one_stage.weights_)


def test_init_classes_gives_full_rank_output():
    X, y = make_overlapping(3)
    latent = MAC(4, init="classes", random_state=0).fit_transform(X, y)
    assert np.linalg.matrix_rank(latent - latent.mean(axis=0)) == 4


def test_invalid_validation_set_raises():
    X, y = make_overlapping(2)
    for message, arguments in {
        "both X_val and y_val": {"X_val": X},
        "expecting 8 features": {"X_val": X[:, :3], "y_val": y},
        "none of the classes": {"X_val": X, "y_val": y + 2},
    }.items():
        with pytest.raises(ValueError, match=message):
            MAC().fit(X, y, **arguments)
