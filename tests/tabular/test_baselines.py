"""The baselines are tuned well enough that a comparison with them means something."""

import numpy as np
import pandas as pd
import pytest

import reproduce
from reproduce.methods.baselines import Boosting

pytestmark = pytest.mark.usefixtures("cli")


def run_unreduced(X, y, classifier, **options):
    frame = pd.DataFrame(X).add_prefix("f").assign(kind=y)
    options |= {"reducers": "none", "classifiers": classifier, "permutations": 0}
    return reproduce.run(frame, label="kind", quiet=True, **options)


def test_logistic_regression_finds_a_small_difference_of_two_features():
    rng = np.random.RandomState(0)
    before, change = rng.normal(50, 5, 300), rng.normal(0, 0.03, 300)
    X, y = np.c_[rng.normal(size=(300, 3)), before, before + change], change > 0
    result = run_unreduced(X, y, "logistic")
    assert result.summary.error < 12
    assert result.model[-1].estimator.C == 1e4  # beyond the default grid, which ends at 100
    assert run_unreduced(X, y, "logistic", set={"logistic.C": [1, 0.1]}).summary.error > 30


def test_rare_counts_do_not_dominate_the_svm():
    rng, y = np.random.RandomState(0), np.arange(90) % 3
    rates = np.c_[np.where(np.arange(18) % 3 == y[:, None], 6, 1), np.full((90, 400), 0.02)]
    assert run_unreduced(rng.poisson(rates), y, "svm").summary.error < 5


def test_boosting_is_robust_to_a_class_of_one_sample():
    rng, y = np.random.RandomState(0), np.arange(1500) % 6
    X, mistyped = rng.normal(2.5 * np.eye(6)[y]), np.r_[6, y[1:1200]]
    clean, noisy = (
        Boosting().fit(X[:1200], labels).score(X[1200:], y[1200:])
        for labels in (y[:1200], mistyped)
    )
    assert noisy > clean - 0.03
