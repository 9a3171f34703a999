"""A pickle contains no training sample other than the centers, which prediction needs."""

import io
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs

import reproduce
from reproduce import MAC, GaussianSVM


def list_pickled_arrays(model):
    """Return every array in the pickle of `model`, however deeply it is nested."""
    arrays = []

    class RecordingPickler(pickle.Pickler):
        def persistent_id(self, value):
            if isinstance(value, np.ndarray):
                arrays.append(value)

    RecordingPickler(io.BytesIO()).dump(model)
    return arrays


def assert_pickled_rows_are_centers(model, centers):
    matrices = [a for a in list_pickled_arrays(model) if a.shape[1:] == centers.shape[1:]]
    assert {tuple(row) for row in np.vstack(matrices)} == set(map(tuple, centers))


@pytest.mark.parametrize(
    ("multiclass", "solver"), [("ovo", "dual"), ("ovr", "dual"), ("ovr", "low-rank")]
)
def test_svm_pickle_contains_only_centers(multiclass, solver):
    X, y = make_blobs(400, 2, centers=4, random_state=0)
    model = GaussianSVM(gamma=0.01, multiclass=multiclass, solver=solver).fit(X, y)
    assert model.solver_ == solver
    assert len(model.centers_) < len(X)
    assert_pickled_rows_are_centers(model, model.centers_)


def test_mac_pickle_contains_no_training_or_validation_set():
    X, y = make_blobs(150, 5, random_state=0)
    model = MAC(n_centers=10, random_state=0).fit(X[:100], y[:100], X_val=X[100:], y_val=y[100:])
    assert_pickled_rows_are_centers(model, model.centers_)


def test_pickle_of_a_loaded_pipeline_contains_only_centers(cli):
    # The SVM of a table this wide is not stored, but refitted when it is loaded.
    X, y = make_blobs(60, 5000, centers=2, cluster_std=8, random_state=0)
    frame = pd.DataFrame(X[:, :1] + 0.01 * X).add_prefix("x").assign(kind=np.array(["a", "b"])[y])
    frame.to_csv("wide.csv", index=False)
    options = "--reducers", "none", "--classifiers", "svm", "--permutations", 0
    cli("run", "--train", "wide.csv", "--label", "kind", *options)
    assert any(json.loads(path.read_text())["refit"] for path in Path().rglob("records/*.json"))
    pipeline = reproduce.load("wide")
    assert len(pipeline[-1].centers_) < len(X)
    allowed = np.vstack([pipeline[-1].centers_, pipeline["prepare"].outlier_model.components])
    assert_pickled_rows_are_centers(pipeline, allowed)
    assert_pickled_rows_are_centers(
        pipeline.fit(frame.drop(columns="kind"), y), pipeline[-1].centers_
    )
