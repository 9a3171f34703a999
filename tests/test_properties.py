"""Invariance of the estimators to perturbations of the data.

REPRODUCE_PROPERTY_LENGTH multiplies the number of seeded draws.
"""

import os
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags

from reproduce import IST, LVQ1, MAC, MMI, GaussianSVM
from reproduce.reducers.linear import LDA, NCA, PCA, PLS
from reproduce.reducers.posterior import PosteriorMap

N_DRAWS = 4 * int(os.environ.get("REPRODUCE_PROPERTY_LENGTH", "1"))
N_TEST = 300

ESTIMATORS = {
    "IST": lambda dim: IST(dim, random_state=0),
    "sparse IST": lambda dim: IST(dim, max_features=10, random_state=0),
    "MAC": lambda dim: MAC(dim, random_state=0),
    "MAC-few-centers": lambda dim: MAC(dim, n_centers=40, standardize=False, random_state=0),
    "PosteriorMap": lambda dim: PosteriorMap(random_state=0),
    "PosteriorMap-few-centers": lambda dim: PosteriorMap(
        n_centers=60, standardize=False, random_state=0
    ),
    "LVQ1": lambda dim: LVQ1(random_state=0),
    "GaussianSVM": lambda dim: GaussianSVM(),
    "GaussianSVM-ovr": lambda dim: GaussianSVM(multiclass="ovr"),
    "LDA": lambda dim: LDA(dim, shrinkage=0.1),
    "MMI": lambda dim: MMI(dim, random_state=0),
    "NCA": NCA,
    "PCA": PCA,
    "PLS": PLS,
}
# These methods are least squares, or initialized by it, so one outlier can dominate them.
NOT_ROBUST = {"LDA", "NCA", "PCA", "PLS"}
# These perturbations alter an estimator's random draws or scaling, so only its error is compared.
CHANGES_MODEL = {
    "IST": {"permute_features", "to_float32"},
    "sparse IST": {"permute_features", "to_float32"},
    "MAC": {"to_sparse"},
    "MAC-few-centers": {"permute_samples"},
    "PosteriorMap": {"to_sparse"},
    "PosteriorMap-few-centers": {"permute_samples", "to_sparse"},
    "LVQ1": {"permute_samples"},
}


@dataclass(frozen=True)
class Split:
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray

    def map_features(self, function):
        return replace(self, X=function(self.X), X_test=function(self.X_test))


def draw_split(seed):
    """Draw classes with little overlap, at a random scale, with or without a large offset."""
    rng = np.random.default_rng(seed)
    n_classes, n_features = rng.integers(2, 5), rng.choice([3, 6, 12, 30])
    n_samples = rng.integers(100, 250)
    y = np.arange(n_samples + N_TEST) % n_classes
    corners = np.linalg.qr(rng.normal(size=(max(n_features, n_classes), n_classes)))[0].T
    if n_features < n_classes:
        corners = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]) / 2
    X = 4 * corners[y] + rng.normal(size=(len(y), n_features))
    if rng.random() < 0.5:
        X[abs(X) < 0.7] = 0
    else:
        X += 10 ** rng.uniform(0, 4)
    X *= 10 ** rng.uniform(-6, 6)
    return Split(X[:n_samples], y[:n_samples], X[n_samples:], y[n_samples:])


def permute_samples(split, rng):
    order = rng.permutation(len(split.y))
    return replace(split, X=split.X[order], y=split.y[order])


def permute_features(split, rng):
    order = rng.permutation(split.X.shape[1])
    return split.map_features(lambda X: X[:, order])


def add_outlier(split, rng):
    """Corrupt one sample or one value, which is in the first sample half of the time."""
    X = split.X.copy()
    sample = rng.choice([0, rng.integers(len(X))])
    features = slice(None) if rng.random() < 0.5 else rng.integers(X.shape[1])
    X[sample, features] = rng.choice([-1, 1]) * abs(X).max() * 10 ** rng.uniform(3, 12)
    return replace(split, X=X)


def add_constant_feature(split, rng):
    """Append a feature that is constant up to rounding."""
    value = split.X.std() * 10 ** rng.uniform(-3, 3)

    def append_feature(X):
        term = value * rng.random(len(X))
        return np.column_stack([X, (value + term) - term])

    return split.map_features(append_feature)


def to_sparse(split, rng):
    return split.map_features(sparse.csr_matrix)


def to_float32(split, rng):
    return split.map_features(lambda X: X.astype(np.float32))


def fit_and_predict(name, split):
    model = ESTIMATORS[name](split.y.max())
    if not is_classifier(model):
        model = make_pipeline(model, KNeighborsClassifier(algorithm="kd_tree"))
    return model.fit(split.X, split.y).predict(split.X_test)


@cache
def get_reference_predictions(name, seed):
    return fit_and_predict(name, draw_split(seed))


CASES = [
    pytest.param(name, perturbation, id=f"{name}-{perturbation.__name__}")
    for name, build in ESTIMATORS.items()
    for perturbation in (
        permute_samples,
        permute_features,
        add_outlier,
        add_constant_feature,
        to_sparse,
        to_float32,
    )
    if not (perturbation is add_outlier and name in NOT_ROBUST)
    if perturbation is not to_sparse or get_tags(build(1)).input_tags.sparse
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("name", "perturbation"), CASES)
def test_predictions_are_stable_under_perturbation(name, perturbation):
    is_invariant = (
        perturbation is not add_outlier and perturbation.__name__ not in CHANGES_MODEL.get(name, ())
    )
    failures = {}
    for seed in range(N_DRAWS):
        split, before = draw_split(seed), get_reference_predictions(name, seed)
        after = fit_and_predict(name, perturbation(split, np.random.default_rng([1, seed])))
        error_before, error_after = (np.mean(p != split.y_test) for p in (before, after))
        difference = np.mean(before != after) if is_invariant else abs(error_after - error_before)
        if error_before > 0.15 or difference > (0.015 if is_invariant else 0.05):
            failures[seed] = (
                f"error {error_before:.3f} became {error_after:.3f}, changed by {difference:.3f}"
            )
    assert not failures
