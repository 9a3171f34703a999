"""`--normalize` applies to the measurements alone, and does not depend on a sample's scale."""

import io

import numpy as np
import pandas as pd
import pytest

import reproduce

ONE_MODEL = "--label", "kind", "--reducers", "pca", "--dims", 2, "--classifiers", "logistic"
LABELS = np.resize(["case", "control"], 40)
SAMPLES = [f"S{row}" for row in range(40)]


def make_counts(seed=0):
    """Return counts with many zeros, of which `taxon0` is higher in the cases."""
    rng = np.random.RandomState(seed)
    rates = np.tile(np.geomspace(60, 0.5, 12), (40, 1))
    rates[LABELS == "case", 0] *= 2
    return pd.DataFrame(rng.poisson(rates), SAMPLES).add_prefix("taxon")


def predict_probabilities(cli, frame):
    frame.to_csv("new.csv", index=False)
    result = cli("predict", "new.csv", "--probabilities")
    assert "Distribution shift" not in result.stderr
    return pd.read_csv(io.StringIO(result.stdout))["probability_case"]


@pytest.mark.parametrize("method", ["total", "clr"])
def test_predictions_do_not_depend_on_the_scale_of_a_sample(cli, method):
    make_counts().assign(kind=LABELS).to_csv("taxa.csv", index=False)
    cli("run", "--train", "taxa.csv", *ONE_MODEL, "--normalize", method, "--permutations", 0)
    counts = make_counts(seed=1)
    expected = predict_probabilities(cli, counts)
    for scaled in counts.div(counts.sum(axis=1), axis=0), 50 * counts:
        np.testing.assert_allclose(predict_probabilities(cli, scaled), expected, atol=1e-4)
    counts.assign(taxon1=1000 * counts.taxon1).to_csv("new.csv", index=False)
    assert "most of 'taxon1' is far outside" in cli("predict", "new.csv", code=1).stderr


def test_sample_sheet_column_is_not_normalized(cli):
    counts, ages = make_counts(), np.random.RandomState(0).uniform(20, 80, 40).round(1)
    counts.T.to_csv("taxa.csv")
    pd.DataFrame({"sample": SAMPLES, "kind": LABELS, "age": ages}).to_csv("sheet.csv", index=False)
    options = "--transpose", "--samples", "sheet.csv", "--keep", "age", "--no-scale"
    cli("run", "--train", "taxa.csv", *ONE_MODEL, *options, "--normalize", "total")
    actual = reproduce.load("taxa")[:2].transform(counts.assign(age=ages))
    np.testing.assert_allclose(actual, counts.div(counts.sum(axis=1), axis=0).assign(age=ages))


@pytest.mark.parametrize("counter", ["__no_feature", "N_unmapped"])
def test_special_counter_is_not_a_feature_unless_kept(cli, counter):
    table = make_counts().rename(columns={"taxon3": counter}).assign(kind=LABELS)
    table.T.to_csv("genes.csv")
    command = "run", "--train", "genes.csv", "--transpose", *ONE_MODEL, "--dry-run"
    assert f"Left out {counter!r}" in cli(*command).output
    assert f"Left out {counter!r}" not in cli(*command, "--keep", counter).output
