"""MMI and ICA as reducers of a run on a user's table."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import reproduce


@pytest.mark.parametrize("reducer", ["mmi", "ica"])
@pytest.mark.slow
def test_stored_model_equals_a_refit_with_its_hyperparameters(cli, small_csv, reducer):
    options = "--reducers", reducer, "--dims", 3, "--classifiers", "nn"
    cli("run", "--train", small_csv, "--label", "kind", *options)
    frame = pd.read_csv(small_csv)
    X, y = frame.drop(columns="kind"), frame["kind"]
    model = reproduce.load("trees", reducer, 3, "nn")
    inputs = np.asarray(model[:-2].transform(X))
    expected = clone(model[reducer]).fit_transform(inputs, y)
    np.testing.assert_allclose(model[:-1].transform(X), expected, atol=1e-6)
    assert list(model.predict(X)) == list(y)
