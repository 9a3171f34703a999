"""Nested cross-validation leaks neither test nor validation samples into the fitted pipeline."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import asdict

from reproduce.api.planning import plan_request
from reproduce.experiment.request import Request
from reproduce.model_selection import fit_cache
from reproduce.model_selection.fit_cache import FitCache
from reproduce.model_selection.nested_cv import cross_validate
from reproduce.model_selection.splitters import (
    assign_folds,
    find_training_indices,
    split_inner,
    split_outer,
)
from reproduce.storage.arrays import get_fitted_state
from reproduce.storage.store import Store


@pytest.fixture
def frame(small_csv):
    """A table that exercises all preprocessing: missing values, an outlier and categories."""
    frame = pd.read_csv(small_csv).assign(soil=["wet", "dry", None, "dry", "clay"] * 24)
    frame.loc[::7, "a"], frame.loc[4, "b"] = None, -99999
    return frame.assign(subject=[f"s{row // 6}" for row in range(120)])


def plan_task(frame, directory, reducer, has_test_set=False, param_grid=None):
    paths = {
        "train": directory / "train.csv",
        "test": directory / "test.csv" if has_test_set else None,
    }
    frame[: 90 if has_test_set else None].to_csv(paths["train"], index=False)
    frame[90:].to_csv(directory / "test.csv", index=False)
    options = {"reducers": reducer, "classifiers": "svm", "dims": 2, "set": param_grid}
    request = Request.from_options(**paths, label="kind", group="subject", **options)
    [plan] = plan_request(request, Store(directory), directory)
    [task] = plan.configurations[-1][1]
    return task, plan.load_dataset()


def perturb_samples(X, indices):
    """Return a copy of X with other numbers, missing values and categories at `indices`."""
    X = X.copy()
    X[indices, :4] = np.random.RandomState(0).normal(500, 50, (len(indices), 4))
    X[indices[::2], 2], X[indices, 4] = np.nan, 0
    return X


def get_fitted_states(cache, spec):
    return [
        get_fitted_state(cache.fit_step(spec[: end + 1]).estimator)
        for end in range(len(spec.steps))
    ]


CASES = [(name, None) for name in ("pca", "lda", "pls", "ist", "mac")]
CASES.append(
    ("mac", {"mac.stop_on_validation": (True,), "mac.gamma_factor": (1,), "mac.alpha": (0.2,)})
)


@pytest.mark.parametrize("has_test_set", [True, False])
@pytest.mark.parametrize(("reducer", "param_grid"), CASES)
@pytest.mark.slow
def test_perturbing_test_samples_changes_neither_best_params_nor_model(
    frame, tmp_path, monkeypatch, reducer, param_grid, has_test_set
):
    task, dataset = plan_task(frame, tmp_path, reducer, has_test_set, param_grid)
    original_cache = FitCache(dataset, task.assignment)
    original = cross_validate(task, original_cache).outer_folds[0]
    n_unchanged = 5  # these samples show that the final classifier is the same, too
    if has_test_set:
        perturbed_dataset = replace(
            dataset,
            X_test=perturb_samples(dataset.X_test, np.arange(n_unchanged, 30)),
            y_test=dataset.y_test[::-1],
        )
    else:
        indices = np.flatnonzero(original_cache.folds == 0)[n_unchanged:]
        labels = dataset.y_train.copy()
        labels[indices] = (labels[indices] + 1) % 3
        perturbed_dataset = replace(
            dataset, X_train=perturb_samples(dataset.X_train, indices), y_train=labels
        )
    monkeypatch.setattr(fit_cache, "assign_folds", lambda *_: original_cache.folds)
    cache = FitCache(perturbed_dataset, task.assignment)
    perturbed = cross_validate(task, cache).outer_folds[0]
    assert original.best_params == perturbed.best_params != {}
    np.testing.assert_equal(
        get_fitted_states(original_cache, original.spec[:-1]),
        get_fitted_states(cache, perturbed.spec[:-1]),
    )
    first, second = (fold.predictions.predicted[0] for fold in (original, perturbed))
    assert (first[:n_unchanged] == second[:n_unchanged]).all() and (first != second).any()
    np.testing.assert_equal(*(asdict(f.validation.predictions) for f in (original, perturbed)))


@pytest.mark.parametrize("reducer", ["pca", "lda", "ist", "mac"])
def test_no_step_is_fitted_on_its_validation_samples(frame, tmp_path, reducer):
    task, dataset = plan_task(frame, tmp_path, reducer, has_test_set=True)
    original = FitCache(dataset, task.assignment)
    [outer] = split_outer(task.protocol, original.folds)
    inner = split_inner(task.protocol, outer, dataset.y_train, original.folds)[0]
    indices = np.flatnonzero(original.folds == inner.test_fold)
    perturbed = FitCache(
        replace(dataset, X_train=perturb_samples(dataset.X_train, indices)), task.assignment
    )
    np.testing.assert_equal(
        *(
            get_fitted_states(cache, task.make_spec({}, None, excluded_folds=inner.excluded_folds))
            for cache in (original, perturbed)
        )
    )
    refit_spec = task.make_spec({}, None, excluded_folds=outer.excluded_folds)
    refit_medians = [
        get_fitted_states(cache, refit_spec)[0]["median"] for cache in (original, perturbed)
    ]
    assert (refit_medians[0] != refit_medians[1]).all()


@pytest.mark.parametrize("has_test_set", [True, False])
def test_splits_have_disjoint_groups_and_test_every_sample_once(frame, tmp_path, has_test_set):
    task, dataset = plan_task(frame, tmp_path, "pca", has_test_set)
    folds = assign_folds(dataset, task.assignment)
    subjects = frame.subject.to_numpy()[: len(dataset.y_train)]
    tested_indices = []
    for outer in split_outer(task.protocol, folds):
        test_groups = set(subjects[folds == outer.test_fold])
        tested_indices += np.flatnonzero(folds == outer.test_fold).tolist()
        assert test_groups.isdisjoint(subjects[find_training_indices(folds, outer.excluded_folds)])
        inner_splits = split_inner(task.protocol, outer, dataset.y_train, folds)
        assert len(inner_splits) >= 4
        for inner in inner_splits:
            training_groups = set(subjects[find_training_indices(folds, inner.excluded_folds)])
            validation_groups = set(subjects[folds == inner.test_fold])
            assert validation_groups and validation_groups.isdisjoint(training_groups)
            assert test_groups.isdisjoint(training_groups | validation_groups)
    assert sorted(tested_indices) == ([] if has_test_set else list(range(120)))
