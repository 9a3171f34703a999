"""`predict_proba` of GaussianSVM and MAC."""

import pickle
from copy import deepcopy
from unittest import mock

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss

from reproduce import MAC, GaussianSVM
from reproduce.classifiers.probabilities import discard_training_set
from reproduce.storage.arrays import get_fitted_state, set_fitted_state


@pytest.fixture(
    params=[GaussianSVM(), GaussianSVM(multiclass="ovr"), MAC(random_state=0)], ids=repr
)
def model(request):
    return clone(request.param)


def make_data(n_samples=60, n_classes=3, seed=0):
    return make_blobs(n_samples, centers=2 * np.eye(n_classes, 5), random_state=seed)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_log_loss_is_near_that_of_platt_scaling(model, n_classes):
    X, y = make_data(2000, n_classes, seed=1)
    train = make_data(300, n_classes)
    probabilities = model.fit(*train).predict_proba(X)
    reference = CalibratedClassifierCV(model, ensemble=False).fit(*train).predict_proba(X)
    assert log_loss(y, probabilities) < 1.1 * log_loss(y, reference)
    np.testing.assert_array_equal(probabilities.argmax(axis=1), model.predict(X))


def test_memorized_random_labels_give_chance_probabilities(model):
    X, y = np.random.RandomState(0).randn(100, 100), np.arange(100) % 2
    assert model.fit(X, y).score(X, y) > 0.95
    unseen = np.random.RandomState(1).randn(200, 100)
    assert model.predict_proba(unseen).max(axis=1).mean() < 0.6


def test_sparse_input_text_labels_and_a_singleton_class(model):
    X, y = make_data()
    X, y = sparse.csr_array(X), np.array(list("dcba"))[np.r_[3, y[1:]]]
    probabilities = model.set_params(class_weight={"b": 2}).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_array_equal(model.classes_[probabilities.argmax(axis=1)], model.predict(X))


def test_changes_after_fit_do_not_affect_the_calibration(model):
    X, y = make_data()
    X_test = X.copy()
    expected = clone(model).fit(X, y).predict_proba(X_test)
    model.fit(X, y).set_params(C=1e-3)
    X[:], y[:] = 0, 0
    np.testing.assert_array_equal(model.predict_proba(X_test), expected)


def test_refit_replaces_the_calibration(model):
    X, y = make_data()
    expected = clone(model).fit(X, y).predict_proba(X)
    model.fit(X, y[::-1]).predict_proba(X)
    np.testing.assert_array_equal(model.fit(X, y).predict_proba(X), expected)


def test_pickle_gives_the_same_probabilities(model):
    X, y = make_data()
    expected = clone(model).fit(X, y).predict_proba(X)
    restored = pickle.loads(pickle.dumps(model.fit(X, y)))
    np.testing.assert_array_equal(restored.predict_proba(X), expected)


def test_fit_and_deepcopy_do_not_calibrate(model):
    with mock.patch("reproduce.classifiers.probabilities.calibrate_classifier") as calibrate:
        copied = deepcopy(model.fit(*make_data()))
    calibrate.assert_not_called()
    assert copied.predict_proba(make_data()[0]).shape == (60, 3)


def test_model_without_training_data_raises(model):
    X, y = make_data()
    restored = clone(model)
    set_fitted_state(restored, get_fitted_state(model.fit(X, y)))
    discard_training_set(model)
    for estimator in restored, model:
        with pytest.raises(NotFittedError, match="no training data"):
            estimator.predict_proba(X)


def test_only_singleton_classes_raises(model):
    restored = pickle.loads(pickle.dumps(model.fit(np.eye(3), [0, 1, 2])))
    with pytest.raises(ValueError, match="at least two training samples"):
        restored.predict_proba(np.eye(3))


def test_balanced_weights_give_a_uniform_prior(model):
    X, y = np.random.RandomState(0).randn(300, 1), np.arange(300) < 45
    unweighted = model.fit(X, y).predict_proba(X)[:, 1].mean()
    balanced = model.set_params(class_weight="balanced").fit(X, y).predict_proba(X)[:, 1].mean()
    assert (unweighted, balanced) == pytest.approx((0.15, 0.5), abs=0.06)


def test_mac_folds_use_the_validation_set():
    (X, y), (X_val, y_val) = make_data(), make_data(seed=1)
    # Without early stopping, a fit warns that it reached max_iter.
    mac = MAC(n_stages=100, max_iter=60, patience=1, random_state=0)
    with np.testing.assert_no_warnings():
        probabilities = mac.fit(X, y, X_val=X_val, y_val=y_val).predict_proba(X_val)
    assert log_loss(y_val, probabilities) < np.log(3)
