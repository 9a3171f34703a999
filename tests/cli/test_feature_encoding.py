"""Tables whose class signal is in outliers, missing values or rare categories."""

import re

import numpy as np
import pandas as pd
import pytest
from stored_results import parse_csv_rows

RNG = np.random.RandomState(0)


def make_noise_frame(labels, n_features=3):
    X = RNG.normal(size=(len(labels), n_features)).round(3)
    return pd.DataFrame(X).add_prefix("n").assign(kind=np.where(labels, "yes", "no"))


def make_balanced_labels(n_samples):
    return RNG.permutation(n_samples) % 2 == 1


def make_rare_class_marker():
    is_positive = RNG.permutation(49) < 4
    return make_noise_frame(is_positive, 20).assign(
        marker=RNG.normal(1, 0.1, 49) * np.where(is_positive, 20, 1)
    )


def make_lognormal_counts():
    is_positive = make_balanced_labels(120)
    log_counts = RNG.normal(4, 2, (120, 40)) + 2.5 * is_positive[:, None] * (np.arange(40) < 12)
    return pd.DataFrame(np.exp(log_counts).round()).add_prefix("otu").assign(kind=is_positive)


def make_informative_missing_values():
    frame = make_noise_frame(is_positive := make_balanced_labels(80), 10)
    frame.loc[is_positive, ["n0", "n1", "n2"]] = np.nan
    return frame


def make_blank_or_one_column():
    return make_noise_frame(is_positive := make_balanced_labels(200)).assign(
        smoker=np.where(is_positive, "1", "")
    )


def make_high_cardinality_category():
    town = RNG.randint(80, size=1200)
    return make_noise_frame(town % 2, 2).assign(town=[f"town{code}" for code in town])


def make_category_named_none():
    children = RNG.choice(["none", "1", "2", "3"], 240)
    return make_noise_frame(children == "none").assign(children=children)


def make_integer_category():
    clinic = RNG.randint(24, size=300)
    return make_noise_frame(clinic % 2).assign(clinic=RNG.permutation(900)[clinic])


def make_sentinel_values():
    is_positive = make_balanced_labels(400)
    temperature = (RNG.normal(15, 1, 400) + 8 * is_positive).round(1)
    return make_noise_frame(is_positive).assign(
        temp=np.where(RNG.rand(400) < 0.22, -9999, temperature)
    )


CASES = {
    "rare class marker": (make_rare_class_marker(), [], 0),
    "lognormal counts": (make_lognormal_counts(), [], 10),
    "informative missing values": (make_informative_missing_values(), [], 0),
    "blank or one": (make_blank_or_one_column(), [], 0),
    "high cardinality": (make_high_cardinality_category(), [], 3),
    "category named none": (make_category_named_none(), [], 0),
    "integer-coded category": (make_integer_category(), ["--category", "clinic"], 0),
    "sentinel values": (make_sentinel_values(), ["--missing", "-9999"], 15),
    "undeclared sentinel values": (make_sentinel_values(), [], 15),
}


@pytest.mark.parametrize(("frame", "options", "max_error"), CASES.values(), ids=CASES)
@pytest.mark.slow
def test_preprocessing_preserves_class_signal(cli, frame, options, max_error):
    frame.to_csv("my.csv", index=False)
    configuration = "--dims", 1, "--reducers", "lda", "--classifiers", "svm"
    cli("run", "--train", "my.csv", "--label", "kind", *configuration, *options)
    lda_row = parse_csv_rows(cli("table", "--format", "csv").stdout)[-1]
    assert float(lda_row["balanced_error"]) <= max_error


def test_dry_run_prints_schema_and_reports_sentinel_value(cli):
    CASES["sentinel values"][0].assign(id=range(400)).to_csv("my.csv", index=False, sep=";")
    invocation = cli("run", "--train", "my.csv", "--label", "kind", "--dry-run")
    lines = {
        line.split()[0]: " ".join(line.split()) for line in invocation.stdout.splitlines() if line
    }
    assert "Separator: ';'" in lines["Format:"]
    assert lines["id"] == "id left out because it numbers the rows"
    assert lines["temp"].startswith("temp number -9999 to")
    assert lines["kind"] == "kind label 2 classes: 'no', 'yes' because of --label"
    assert re.search("gets an indicator.*: -9999 in 'temp'", invocation.stderr)


def test_dry_run_caps_the_plain_numeric_columns(cli):
    frame = pd.DataFrame(np.random.RandomState(0).normal(size=(30, 1000))).add_prefix("g")
    frame.assign(sex=["f", "m", "m"] * 10, kind=["a", "b"] * 15).to_csv("wide.csv", index=False)
    output = cli("run", "--train", "wide.csv", "--label", "kind", "--dry-run").stdout
    assert output.count("because it holds numbers") == 20
    assert "and 980 more numeric columns" in output and re.search("sex +category", output)
