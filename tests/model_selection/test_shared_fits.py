"""Sharing a fit among tasks, or rotating wide data, changes no prediction."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from reproduce.api.planning import plan_request
from reproduce.experiment.request import Request
from reproduce.model_selection.fit_cache import FitCache
from reproduce.model_selection.fitting import predict_with_scores
from reproduce.model_selection.rotation import (
    rotate_spec,
    rotate_test_samples,
    rotate_training_samples,
)
from reproduce.model_selection.splitters import Split
from reproduce.storage.store import Store

SPLIT = Split((0, 1), 0, True)


def plan_tasks(directory, **options):
    labels = np.arange(45) % 3
    X = np.random.RandomState(0).normal(0.7 * (np.arange(120) % 3 == labels[:, None]))
    frame = pd.DataFrame(X).add_prefix("f").assign(kind=labels)
    request = Request.from_options(train=frame, label="kind", **options)
    [plan] = plan_request(request, Store(directory), directory)
    return plan.all_tasks, FitCache(plan.load_dataset(), plan.all_tasks[0].assignment)


def test_rotation_keeps_the_distances_to_the_training_samples():
    X, X_test = np.random.RandomState(0).normal(5, size=(2, 12, 50))
    X[1] = X[0]
    rotated = rotate_training_samples(X)
    actual = np.vstack([rotated, rotate_test_samples(X_test, X, rotated)])
    np.testing.assert_allclose(cdist(actual, rotated), cdist(np.vstack([X, X_test]), X), atol=1e-6)


def test_a_rotated_pipeline_gives_the_same_scores(tmp_path):
    tasks, cache = plan_tasks(tmp_path, reducers="pca,pls,mac,lda,ist", dims=2)
    rotated_names = []
    for task in (task for task in tasks if task.is_storable):
        spec = task.make_spec({}, task.classifier, excluded_folds=SPLIT.excluded_folds)
        if (rotated := rotate_spec(spec, cache.dataset.X_train)) != spec:
            rotated_names.append(spec.steps[1].name)
            actual, expected = (
                predict_with_scores(cache.fit_step(s).estimator, cache.get_inputs(s, SPLIT), 3)[1]
                for s in (rotated, spec)
            )
            np.testing.assert_allclose(actual, expected, atol=0.02, err_msg=spec.steps[1].name)
    assert rotated_names == ["logistic", "svm", "pca", "pls", "mac"]


@pytest.mark.parametrize("reducer", ["pca", "pls", "lda", "ist"])
def test_one_fit_of_a_nested_reducer_serves_every_dimension(tmp_path, reducer):
    tasks, cache = plan_tasks(
        tmp_path, reducers=reducer, dims="1,2" if reducer == "lda" else "2,4,8"
    )
    specs = [t.make_spec({}, None, excluded_folds=SPLIT.excluded_folds) for t in tasks if t.dim]
    assert len(specs) >= 2 and len({task.batch_key for task in tasks if task.dim}) == 1
    for spec in specs:
        separate = replace(spec, steps=(spec.steps[0], replace(spec.steps[1], nested_dim=None)))
        assert np.shares_memory(
            *(cache.fit_step(s).estimator.components_ for s in (spec, specs[0]))
        )
        np.testing.assert_allclose(
            cache.transform(spec, SPLIT),
            cache.transform(separate, SPLIT),
            atol=0.2 if reducer == "ist" else 1e-9,
        )
