import numpy as np
import pytest
from scipy import sparse
from scipy.linalg import subspace_angles
from scipy.optimize import approx_fprime
from scipy.special import rel_entr, softmax
from sklearn.datasets import load_digits, load_iris, make_classification
from sklearn.decomposition import PCA
from sklearn.ensemble import AdaBoostClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import PolynomialFeatures
from threadpoolctl import threadpool_limits

from reproduce import IST
from reproduce.reducers.ist.loss import WeightedKLLoss


def make_problem(n_features=6):
    return make_classification(500, n_features, n_informative=4, n_classes=3, random_state=0)


@pytest.mark.parametrize(
    ("dim", "degree", "n_classes"), [(1, 4, 2), (2, 3, 3), (3, 1, 4), (4, 2, 5)]
)
def test_loss_is_equation_3_and_gradient_equals_finite_differences(dim, degree, n_classes):
    rng = np.random.RandomState(dim)
    X, weights = rng.normal(size=(300, 5)), rng.uniform(0.5, 2, 300)
    targets = rng.dirichlet(np.ones(n_classes), 300)
    loss = WeightedKLLoss(X, weights[:, None] * targets, dim, degree, np.float64)
    initial = rng.normal(0, 0.2, 5 * dim + n_classes * len(loss.monomials.parent))

    def split_parameters(flat):
        return flat[: 5 * dim].reshape(dim, 5), flat[5 * dim :].reshape(n_classes, -1)

    def compute_reference_loss(flat):
        transform, coefficients = split_parameters(flat)
        logits = PolynomialFeatures(degree).fit_transform(X @ transform.T) @ coefficients.T
        return weights @ rel_entr(targets, softmax(logits, axis=1)).sum(axis=1) / weights.sum()

    value, *gradients = loss(*split_parameters(initial))
    assert value == pytest.approx(compute_reference_loss(initial))
    flat = np.concatenate([gradient.ravel() for gradient in gradients])
    np.testing.assert_allclose(flat, approx_fprime(initial, compute_reference_loss), atol=1e-5)
    single = WeightedKLLoss(X, weights[:, None] * targets, dim, degree)(*split_parameters(initial))
    np.testing.assert_allclose(single[2], gradients[1], atol=1e-5)


def test_degree_one_at_full_rank_is_logistic_regression():
    X, y = make_problem()
    ist = IST(2, 1, alpha=0, tol=1e-9, random_state=0).fit(X, y)
    expected = LogisticRegression(C=1e9, tol=1e-8).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(ist.predict_proba(X), expected, atol=5e-3)
    assert ist.loss_ == pytest.approx(log_loss(y, expected), abs=1e-5)


def test_recovers_radial_subspace_that_lda_and_pca_miss():
    rng = np.random.RandomState(0)
    X = rng.normal(size=(1000, 6)) * [1, 1, 5, 5, 5, 5]
    ist = IST(2, random_state=0).fit(X, np.hypot(X[:, 0], X[:, 1]) > 1.2)
    assert subspace_angles(ist.components_.T, np.eye(6, 2)).max() < 0.02
    np.testing.assert_allclose(ist.components_ @ ist.components_.T, np.eye(2), atol=1e-12)


def test_fit_is_invariant_to_feature_scaling():
    X, y = make_problem()
    reference = IST(2, 2, tol=1e-8, random_state=0).fit(X, y)
    rescaled = X * 10.0 ** np.array([-6, -3, 0, 2, 4, 6]) + 1e3
    scaled = IST(2, 2, tol=1e-8, random_state=0).fit(rescaled, y)
    np.testing.assert_allclose(
        scaled.predict_proba(rescaled), reference.predict_proba(X), atol=0.01
    )
    assert subspace_angles(scaled.transform(rescaled), reference.transform(X)).max() < 0.01


def test_soft_labels_equal_weighted_duplicates():
    X, _ = make_problem()
    probability = 1 / (1 + np.exp(-X[:, 0]))
    soft = IST(1, 1, alpha=0, tol=1e-6, random_state=0).fit(
        X, np.column_stack([1 - probability, probability])
    )
    duplicated = IST(1, 1, alpha=0, tol=1e-6, random_state=0).fit(
        np.vstack([X, X]), np.repeat([0, 1], 500), np.r_[1 - probability, probability]
    )
    np.testing.assert_allclose(soft.predict_proba(X)[:, 1], probability, atol=5e-3)
    np.testing.assert_allclose(soft.components_, duplicated.components_, atol=1e-6)


def test_unused_components_follow_residual_variance():
    X, y = make_problem(10)
    X = X * np.arange(1, 11)
    components = IST(4, 1, random_state=0).fit(X, y).components_
    remainder = X - X @ components[:2].T @ components[:2]
    np.testing.assert_allclose(
        abs(components[2:]), abs(PCA(2).fit(remainder).components_), atol=1e-6
    )


def test_reaching_max_iter_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        IST(max_iter=2).fit(*make_problem())


def test_too_many_coefficients_raise_with_count_and_limit():
    with pytest.raises(ValueError, match=r"needs 28,100,457 coefficients .* limit is 400,000"):
        IST(40, 6).fit(*make_problem(50))


def test_penalty_prevents_overfitting_on_noise_features():
    rng, y = np.random.RandomState(0), np.arange(1300) % 3
    X = rng.normal(size=(1300, 400)) + rng.normal(0, 0.2, (3, 400))[y]
    reference, default = (
        IST(2, 1, alpha, random_state=0).fit(X[:450], y[:450]) for alpha in (0, 3)
    )
    assert reference.score(X[450:], y[450:]) < 0.9
    assert default.score(X[450:], y[450:]) > 0.97


def test_weights_that_sum_to_one_give_the_unweighted_fit():
    X, y = load_iris(return_X_y=True)
    reference, fractions = (IST(random_state=0).fit(X, y, w) for w in (None, np.full(150, 1 / 150)))
    np.testing.assert_array_equal(fractions.predict_proba(X), reference.predict_proba(X))
    boosted = AdaBoostClassifier(IST(), n_estimators=3, random_state=0).fit(X, y)
    assert boosted.score(X, y) > 0.95


def test_integer_weights_equal_duplicates_and_class_weights_equal_sample_weights():
    X, y = make_problem()
    counts = np.random.RandomState(0).randint(4, size=len(y))
    class_weights = np.array([1, 3, 2])[y]
    for first, second in [
        (IST(random_state=0).fit(X, y, counts), (X.repeat(counts, axis=0), y.repeat(counts))),
        (IST(random_state=0, class_weight={1: 3, 2: 2}).fit(X, y), (X, y, class_weights)),
    ]:
        np.testing.assert_array_equal(
            first.polynomial_coef_, IST(random_state=0).fit(*second).polynomial_coef_
        )


def test_the_number_of_blas_threads_does_not_change_the_model():
    X, y = load_digits(return_X_y=True)
    models = []
    for n_threads in 1, 2:
        with threadpool_limits(n_threads):
            models.append(IST(n_init=1, random_state=0).fit(X, y))
    np.testing.assert_array_equal(models[0].components_, models[1].components_)


def test_probabilities_are_the_documented_formula():
    X, y = make_problem()
    ist = IST(random_state=0).fit(X, y)
    monomials = PolynomialFeatures(ist.degree_).fit_transform((X - ist.mean_) @ ist.projection_)
    np.testing.assert_allclose(
        ist.predict_proba(X), softmax(monomials @ ist.polynomial_coef_.T, axis=1)
    )


def test_sparse_input_too_large_to_densify_raises():
    with pytest.raises(ValueError, match="1,000 × 200,000 values exceed the limit"):
        IST().fit(sparse.eye(1000, 200_000, format="csr"), np.arange(1000) % 2)


@pytest.mark.parametrize("dim", [2, 9])
def test_loss_and_gradient_are_independent_of_feature_count_and_task_split(dim):
    rng = np.random.RandomState(0)
    X, targets = rng.normal(size=(17_000, 5)), np.eye(3)[rng.randint(3, size=17_000)]
    mixing = rng.normal(size=(5, 70))
    transform, coefficients = rng.normal(0, 0.05, (dim, 70)), rng.normal(size=(3, dim + 1))
    wide = WeightedKLLoss(X @ mixing, targets, dim, 1, np.float64)(transform, coefficients)
    halves = [
        WeightedKLLoss(X[k::2], targets[k::2], dim, 1, np.float64)(
            transform @ mixing.T, coefficients
        )
        for k in (0, 1)
    ]
    value, transform_grad, coefficient_grad = (
        np.mean(p, axis=0) for p in zip(*halves, strict=True)
    )
    assert wide[0] == pytest.approx(value)
    np.testing.assert_allclose(wide[1], transform_grad @ mixing)
    np.testing.assert_allclose(wide[2], coefficient_grad)


def test_large_data_fit_uses_all_features_and_is_independent_of_n_jobs():
    """Initializations are screened on the leading components; the signal is in the last."""
    rng = np.random.RandomState(0)
    X, y = rng.normal(size=(44_000, 150)), np.arange(44_000) % 2
    X[:, 1] = X[:, 0] + 0.05 * (y + rng.normal(0, 0.2, len(y)))
    one, two = (
        IST(1, n_init=1, n_jobs=n, random_state=0).fit(X[:-1000], y[:-1000]) for n in (1, 2)
    )
    assert one.score(X[-1000:], y[-1000:]) > 0.97
    np.testing.assert_array_equal(one.components_, two.components_)


@pytest.mark.parametrize(("degree", "fill"), [(2, False), (1, False), (1, True)])
def test_orthogonalization_changes_only_the_basis_of_the_subspace(degree, fill):
    X, y = make_problem()
    orthogonal, oblique = (
        IST(3, degree, fill=fill, orthogonalize=orthogonalize, random_state=0).fit(X, y)
        for orthogonalize in (True, False)
    )
    cosines = oblique.components_ @ oblique.components_.T
    np.testing.assert_allclose(cosines.diagonal(), 1)
    assert abs(np.triu(cosines, 1)).max() > 0.01
    assert subspace_angles(orthogonal.components_.T, oblique.components_.T).max() < 1e-6
    np.testing.assert_array_equal(oblique.predict_proba(X), orthogonal.predict_proba(X))


def test_linear_ist_reaches_the_multistart_loss_from_one_initialization():
    X, y = make_problem(10)
    single, multistart = (
        IST(4, 1, tol=1e-7, init=init, random_state=0).fit(X, y) for init in ("auto", "white")
    )
    assert single.projection_.shape[1] == len(single.classes_) - 1 < 4
    np.testing.assert_allclose(single.predict_proba(X), multistart.predict_proba(X), atol=0.01)
