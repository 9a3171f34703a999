import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris, make_classification
from sklearn.metrics import pairwise_distances_argmin, recall_score
from sklearn.model_selection import cross_val_score

from reproduce import LVQ1
from reproduce.classifiers.lvq.estimator import (
    matches_neighbor_vote,
    schedule_samples,
    select_prototypes,
)
from reproduce.classifiers.lvq.sketch import compute_sketches, find_nearest_by_sketch


def make_problem(n_features, seed=0):
    return make_classification(
        600, n_features, n_informative=3, n_redundant=0, n_classes=3, random_state=seed
    )


def train_reference_lvq(X, y, prototypes, labels, n_steps, rate):
    rates = np.full(len(labels), 0.3)
    for step in range(n_steps):
        x, label = X[step % len(X)], y[step % len(X)]
        k = ((prototypes - x) ** 2).sum(axis=1).argmin()
        sign = 1 if labels[k] == label else -1
        alpha = rates[k] if rate == "optimised" else rate * (1 - step / n_steps)
        prototypes[k] += sign * alpha * (x - prototypes[k])
        rates[k] = min(0.3, alpha / (1 + sign * alpha))
    return prototypes


@pytest.mark.parametrize("rate", ["optimised", 0.05])
@pytest.mark.parametrize("n_features", [3, 4, 30])
def test_training_and_prediction_match_the_reference_loop(rate, n_features):
    X, y = make_problem(n_features)
    initial = LVQ1(200, rate, steps_per_prototype=0, random_state=1).fit(X, y)
    model = LVQ1(200, rate, steps_per_prototype=10, random_state=1).fit(X, y)
    order, labels = np.random.RandomState(1).permutation(len(X)), initial.prototype_labels_
    expected = train_reference_lvq(X[order], y[order], initial.prototypes_, labels, 2000, rate)
    np.testing.assert_allclose(model.prototypes_, expected, atol=1e-4)
    X_test = 2 * make_problem(n_features, seed=1)[0]
    assert (model.predict(X_test) == labels[pairwise_distances_argmin(X_test, expected)]).all()


@pytest.mark.parametrize(
    ("codes", "agrees"),
    [([0, 0, 1, 1, 2], True), ([0, 1, 1, 0, 2], False), ([4, 3, 2, 1, 0], True)],
)
def test_a_tied_vote_goes_to_the_class_that_reached_the_count_first(codes, agrees):
    assert (
        matches_neighbor_vote(np.tile(np.arange(5), (5, 1)), np.array(codes), np.ones(5))[0]
        == agrees
    )


def test_prototypes_are_allocated_by_class_size_and_unused_quota_is_reassigned():
    codes = np.repeat([0, 1, 2], [600, 399, 1])
    all_eligible = np.ones(1000, bool)
    indices = select_prototypes(codes, all_eligible, np.bincount(codes), 101)
    assert np.bincount(codes[indices]).tolist() == [60, 40, 1]
    few_eligible = (codes == 0) | (np.arange(1000) % 100 == 50)
    indices = select_prototypes(codes, few_eligible, np.bincount(codes), 101)
    assert np.bincount(codes[indices]).tolist() == [96, 4, 1]
    assert few_eligible[indices].sum() == 100


def test_orderings_equal_separate_fits_and_differ_from_each_other():
    X, y = make_problem(4)
    first, second = LVQ1(50).fit_orderings(X, y, [3, 4])
    assert (second.prototypes_ == LVQ1(50, random_state=4).fit(X, y).prototypes_).all()
    assert (first.prototypes_ != second.prototypes_).any()


def make_nearly_low_rank(n_samples=1000):
    rng = np.random.RandomState(0)
    latent = rng.normal(size=(n_samples, 6))
    X = latent @ rng.normal(size=(6, 300)) + rng.normal(size=(n_samples, 300))
    return X, latent[:, :3].argmax(axis=1)


def test_compressed_sketches_find_the_true_neighbors():
    X = make_nearly_low_rank()[0].astype(np.float32)
    sketched = compute_sketches(X, compress=True)
    assert sketched.shape[1] < 100
    expected = np.argsort(cdist(X, X), axis=1)[:, :5]
    assert (find_nearest_by_sketch(X, sketched, X, sketched, 5) == expected).all()


def test_training_on_compressed_sketches_matches_the_reference_loop():
    X, y = make_nearly_low_rank()
    initial, model = (LVQ1(100, steps_per_prototype=n, random_state=1).fit(X, y) for n in (0, 20))
    order, labels = np.random.RandomState(1).permutation(len(X)), initial.prototype_labels_
    expected = train_reference_lvq(
        X[order], y[order], initial.prototypes_, labels, 2000, "optimised"
    )
    np.testing.assert_allclose(model.prototypes_, expected, atol=1e-4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [-9999, 1e12, 1e200])
@pytest.mark.parametrize("n_copies", [1, 3, 8])
@pytest.mark.parametrize("index", [0, 50, 120])
def test_accuracy_is_robust_to_one_outlying_value(value, n_copies, index):
    X, y = load_iris(return_X_y=True)
    X = np.tile(X, n_copies)
    X[index, 0] = value
    assert LVQ1(9, steps_per_prototype=200, random_state=0).fit(X, y).score(X, y) > 0.92


@pytest.mark.parametrize("n_features", [4, 12, 30])
def test_predictions_are_independent_of_the_distance_between_clusters(n_features):
    X, y = make_problem(n_features)
    near, far = (X + shift * (np.arange(600) % 2)[:, None] for shift in (100, 1e10))
    expected = LVQ1(random_state=0).fit(near, y).predict(near)
    assert (LVQ1(random_state=0).fit(far, y).predict(far) == expected).mean() > 0.99


def test_learning_rate_above_one_raises():
    with pytest.raises(ValueError, match="learning_rate must be at most"):
        LVQ1(learning_rate=5).fit(*make_problem(4))


@pytest.mark.parametrize("n_features", [2, 10, 30])
def test_balanced_class_weight_raises_minority_recall(n_features):
    rng = np.random.RandomState(0)
    y = (np.arange(6000) % 25 == 0).astype(int)
    X = rng.normal(size=(6000, n_features)) + 2 / n_features**0.5 * y[:, None]

    def compute_recalls(class_weight):
        model = LVQ1(random_state=0, class_weight=class_weight).fit(X[:2000], y[:2000])
        return recall_score(y[2000:], model.predict(X[2000:]), average=None)

    assert compute_recalls(None)[1] < 0.45
    assert compute_recalls("balanced").min() > 0.6  # the best possible is 0.84


def test_schedule_interleaves_classes_by_weight_and_cycles_through_samples():
    codes, order = np.array([0, 0, 0, 1]), np.array([2, 3, 0, 1])
    assert schedule_samples(order, codes, np.array([3.0, 3.0]), 8).tolist() == [
        2,
        3,
        0,
        3,
        1,
        3,
        2,
        3,
    ]


def test_zero_weight_class_is_dropped():
    assert LVQ1(class_weight={1: 0}).fit(*make_problem(4)).classes_.tolist() == [0, 2]


@pytest.mark.parametrize("n_classes", [2, 3])
def test_decision_function_is_the_relative_distance_difference(n_classes):
    X, y = make_problem(5)
    model = LVQ1(random_state=0).fit(X[:400], y[:400] % n_classes)
    squares = cdist(X[400:], model.prototypes_, "sqeuclidean")
    masks = [model.prototype_labels_ == label for label in model.classes_]
    inside = np.column_stack([squares[:, mask].min(axis=1) for mask in masks])
    outside = np.column_stack([squares[:, ~mask].min(axis=1) for mask in masks])
    expected = (outside - inside) / (outside + inside)
    actual = model.decision_function(X[400:])
    np.testing.assert_allclose(actual, expected[:, 1] if n_classes == 2 else expected, atol=1e-4)
    np.testing.assert_array_equal(expected.argmax(axis=1), model.predict(X[400:]))


def test_can_be_scored_by_auc():
    X, y = load_iris(return_X_y=True)
    assert cross_val_score(LVQ1(random_state=0), X, y == 2, scoring="roc_auc").mean() > 0.95


def test_class_without_a_prototype_has_the_lowest_score():
    X, y = load_iris(return_X_y=True)
    model = LVQ1(random_state=0, class_weight={1: 1e-6}).fit(X, y)
    scores = model.decision_function(np.vstack([X, model.prototypes_]))
    assert np.isfinite(scores).all()
    assert (scores[:, 1] == -1).all()
