"""A model that was stored with inferred sentinels and a fitted pseudocount predicts as it did."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone

import reproduce

SAMPLES_DIRECTORY = Path(__file__).parents[1] / "samples"
RESULTS_DIRECTORY = SAMPLES_DIRECTORY / "format-3-sentinels"
NEW_ROWS = SAMPLES_DIRECTORY / "new-counts.csv"
EXPECTED = pd.read_csv(SAMPLES_DIRECTORY / "format-3-sentinels.csv")


def test_predict_gives_the_stored_predictions(cli):
    result = cli("predict", "--results-dir", RESULTS_DIRECTORY, "--probabilities", NEW_ROWS)
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(result.stdout)), EXPECTED)


def test_loaded_model_keeps_its_pseudocount_until_it_is_refitted(recwarn):
    model = reproduce.load("counts", results_dir=RESULTS_DIRECTORY)
    probabilities = model.predict_proba(pd.read_csv(NEW_ROWS))
    np.testing.assert_allclose(probabilities[:, 1], EXPECTED.probability_elm, atol=1e-4)
    assert model[:2].get_feature_names_out().tolist() == ["a", "b", "c", "c=missing"]
    X = model[0].transform(pd.read_csv(SAMPLES_DIRECTORY / "counts.csv"))
    preprocessor = model[1].estimator
    expected = clone(preprocessor).fit_transform(X)
    np.testing.assert_array_equal(preprocessor.fit_transform(X), expected)
