"""Invariants of all estimators, including scikit-learn's estimator contract."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_iris, make_blobs
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from reproduce import IST, LVQ1, MAC, MMI, GaussianSVM
from reproduce.reducers.linear import ICA, LDA, NCA, PCA, PLS
from reproduce.reducers.posterior import PosteriorMap
from reproduce.storage.arrays import get_fitted_state, set_fitted_state

REDUCERS = [IST, MAC, PosteriorMap]
LINEAR = [PCA, LDA, PLS, NCA, MMI, ICA]
ESTIMATORS = [
    IST(),
    IST(max_features=3),
    MAC(),
    PosteriorMap(),
    LVQ1(),
    GaussianSVM(),
    GaussianSVM(multiclass="ovr"),
]


def get_expected_failures(estimator):
    checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    reason = "as in SVC, weights equal duplicate samples only to the solver's tolerance"
    return dict.fromkeys(checks, reason) if isinstance(estimator, GaussianSVM) else {}


@parametrize_with_checks(
    [*ESTIMATORS, *(reducer(1) for reducer in LINEAR)], expected_failed_checks=get_expected_failures
)
def test_passes_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.fixture(params=ESTIMATORS, ids=repr)
def estimator(request):
    model = clone(request.param)
    return model.set_params(random_state=0) if "random_state" in model.get_params() else model


def make_data(n_samples=90, n_features=5, centers=3):
    return make_blobs(n_samples, n_features, centers=centers, random_state=0)


def make_redundant_features():
    X, y = make_data()
    return np.column_stack([X, np.full(len(X), 0.1), X[:, 0] - 2 * X[:, 1]]), y


def make_singleton_class():
    X, y = make_data()
    return X, np.r_[3, y[1:]]


EDGE_CASES = {
    "constant and collinear features": make_redundant_features(),
    "more features than samples": make_data(24, 300),
    "singleton class": make_singleton_class(),
    "two classes": make_data(centers=2),
    "tiny units": (make_data()[0] * 1e-20, make_data()[1]),
    "large offset": (make_data()[0] + 1e9, make_data()[1]),
    "float32 and text labels": (
        make_data()[0].astype("f"),
        np.array(["NA", "01", "é"])[make_data()[1]],
    ),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", EDGE_CASES)
def test_edge_cases_are_fitted_and_pickled(estimator, case):
    X, y = EDGE_CASES[case]
    restored = pickle.loads(pickle.dumps(estimator.fit(X[::2], y[::2])))
    assert restored.score(X[1::2], y[1::2]) > 0.9


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", EDGE_CASES)
def test_mmi_separates_the_classes_in_edge_cases(case):
    X, y = EDGE_CASES[case]
    pipeline = make_pipeline(MMI(random_state=0), GaussianSVM()).fit(X[::2], y[::2])
    assert pipeline.score(X[1::2], y[1::2]) > 0.9


@pytest.mark.parametrize("reducer", [*REDUCERS, MMI])
@pytest.mark.parametrize("classifier", [LVQ1(random_state=0), GaussianSVM()], ids=repr)
def test_pipelines_grid_search_and_data_frames(reducer, classifier):
    X, y = make_data()
    frame, name = pd.DataFrame(X, columns=list("abcde")), reducer.__name__.lower()
    pipeline = make_pipeline(reducer(random_state=0), classifier).set_output(transform="pandas")
    search = GridSearchCV(pipeline, {f"{name}__n_components": [2, 3]}, cv=2).fit(frame, y)
    assert search.best_score_ > 0.9
    assert list(search.best_estimator_[0].transform(frame).columns[:2]) == [f"{name}0", f"{name}1"]


@pytest.mark.parametrize(
    "model",
    [IST(degree=0), IST(init="lda"), LVQ1(learning_rate="fast"), GaussianSVM(gamma=-1)],
    ids=repr,
)
def test_invalid_hyperparameter_is_named_in_the_error(model):
    with pytest.raises(ValueError, match=r"^(degree|init|learning_rate|gamma) must be"):
        model.fit(*make_data())


@pytest.mark.parametrize("reducer", REDUCERS + LINEAR)
@pytest.mark.parametrize("container", [np.array, sparse.csr_matrix])
def test_public_attributes_are_the_complete_state(reducer, container):
    X, y = make_data(n_features=30)
    X[0] = -9999
    X, model = container(X), reducer()
    rebuilt = clone(model.fit(X, np.array(["a", "b", "c"])[y]))
    for name, value in vars(model).items():
        if name.endswith("_") and not name.startswith("_"):
            if not sparse.issparse(value):
                assert np.asarray(value).dtype.kind in "biufU"
                value = value if np.ndim(value) else np.asarray(value).item()
            setattr(rebuilt, name, value)
    for method in "transform", "predict", "predict_proba", "decision_function":
        is_stored = (reducer, method) != (MAC, "predict_proba")  # its calibration is private
        if hasattr(model, method) and is_stored:
            np.testing.assert_array_equal(getattr(rebuilt, method)(X), getattr(model, method)(X))
    assert len(rebuilt.get_feature_names_out()) == 2


@pytest.mark.parametrize(
    ("reducer", "names"),
    [(reducer, "mean components") for reducer in (IST, *LINEAR)]
    + [(MAC, "mean scale gamma centers weights offset coef intercept classes")],
)
def test_attributes_stored_by_format_1_suffice_to_transform(reducer, names):
    X, y = make_data()
    model, rebuilt = reducer().fit(X, y), reducer()
    state = get_fitted_state(model)
    set_fitted_state(rebuilt, {name: state[name] for name in names.split()})
    np.testing.assert_array_equal(rebuilt.transform(X), model.transform(X))
    if reducer is MAC:
        np.testing.assert_array_equal(rebuilt.predict(X), model.predict(X))


@pytest.mark.parametrize("reducer", REDUCERS)
@pytest.mark.parametrize("index", [0, 50, 149])
@pytest.mark.parametrize("container", [np.array, sparse.csr_matrix])
def test_one_sentinel_sample_lowers_accuracy_by_under_three_points(reducer, index, container):
    X, y = load_iris(return_X_y=True)
    corrupted = X.copy()
    corrupted[index] = -9999
    clean, robust = (reducer(random_state=0).fit(container(data), y) for data in (X, corrupted))
    assert robust.score(X, y) > clean.score(X, y) - 0.03 > 0.9


@pytest.mark.parametrize("reducer", [*REDUCERS, LDA, MMI])
@pytest.mark.parametrize("standardized", [False, True])
def test_a_feature_of_rounding_noise_is_ignored(reducer, standardized):
    X, y = load_iris(return_X_y=True)
    X = np.column_stack([X, (0.3 + X[:, 0] / 7) - X[:, 0] / 7])
    X = StandardScaler().fit_transform(X) if standardized else X
    assert np.ptp(X[:, 4]) > 0
    options = {} if reducer is LDA else {"random_state": 0}
    noisy, reference = (reducer(**options).fit_transform(data, y) for data in (X, X[:, :4]))
    np.testing.assert_allclose(noisy, reference, atol=0.02 * reference.std())


@pytest.mark.parametrize("reducer", [*REDUCERS, LDA, PCA, PLS, MMI, ICA])
def test_duplicate_sparse_entries_are_summed_in_a_copy(reducer):
    X, y = make_data(n_features=30)
    canonical = sparse.csr_matrix(X)
    parts = canonical.data.repeat(2) / 2, canonical.indices.repeat(2), 2 * canonical.indptr
    duplicated, model = sparse.csr_matrix(parts, shape=X.shape), reducer()
    if "random_state" in model.get_params():
        model.set_params(random_state=0)
    expected = model.fit_transform(canonical, y)
    np.testing.assert_allclose(model.fit_transform(duplicated, y), expected, atol=1e-6)
    assert duplicated.nnz == 2 * canonical.nnz


@pytest.mark.parametrize("reducer", REDUCERS)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_class_weights_raise_minority_recall(reducer, n_classes):
    centers = np.array([[0, 0], [2.5, 0], [0, 2.5]])[:n_classes]
    X, y = make_blobs([60, 1140, 600][:n_classes], centers=centers, random_state=0)
    minority = make_blobs(300, centers=centers[:1], random_state=1)
    reference, balanced, explicit = (
        reducer(class_weight=weights, random_state=0).fit(X, y).score(*minority)
        for weights in (None, "balanced", {0: 19})
    )
    assert min(balanced, explicit) > max(reference + 0.15, 0.65)


@pytest.mark.parametrize("reducer", REDUCERS)
def test_zero_weight_class_is_never_predicted(reducer):
    X, y = load_iris(return_X_y=True)
    predicted = reducer(class_weight={1: 0}, random_state=0).fit(X, y).predict(X)
    assert 1 not in predicted
    np.testing.assert_array_equal(predicted[y != 1], y[y != 1])
