"""Running on a user's table, and applying the stored models."""

import csv
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file
from sklearn.decomposition import PCA

import reproduce
from reproduce.preprocessing.preprocessor import Preprocessor
from reproduce.results.names import describe_run, format_configuration
from reproduce.storage.store import Store
from reproduce.tabular.summary import load_summary

FAST_OPTIONS = "--classifiers", "nn", "--jobs", 1


def load_errors(cli, name="trees"):
    rows = csv.DictReader(io.StringIO(cli("table", "--dataset", name, "--format", "csv").stdout))
    return {(row["reducer"], row["dim"], row["classifier"]): row["error"] for row in rows}


def parse_training_overlap(stderr):
    """Return the reported (training sample count, input row count), or None if there is none."""
    match = re.search(r"(\d+) of these (\d+) ", stderr)
    return match and tuple(map(int, match.groups()))


def load_features(path):
    return np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(4))


@pytest.mark.slow
def test_spreadsheet_csv_dialect_gives_identical_errors(cli, small_csv):
    text = small_csv.read_text().replace(",", ";").replace(".", ",").replace("\n", "\r\n")
    Path("saved.csv").write_bytes(f"\ufeffMy trees;;;;\r\n\r\n{text};;;;\r\n".encode())
    for name in "trees", "saved":
        cli("run", "--train", f"{name}.csv", "--label", "Kind", "--reducers", "lda", *FAST_OPTIONS)
    assert load_errors(cli, "saved") == load_errors(cli)
    assert float(load_errors(cli)["lda", "2", "nn"]) < 35


def test_transform_applies_stored_pipeline_and_keeps_passthrough_columns(cli, small_csv):
    file_options = "--train", small_csv, "--test", small_csv
    cli("run", *file_options, "--label", "kind", "--reducers", "pca", *FAST_OPTIONS)
    Path("new.csv").write_text(small_csv.read_text().replace("ash", "=1+1"))
    command = "transform", "--dataset", "trees", "--reducer", "pca"
    cli(*command, "--dim", 2, "new.csv", "--output", "out.csv")
    header, *rows = csv.reader(io.StringIO(Path("out.csv").read_text()))
    assert header == ["kind", "pca1", "pca2"]
    assert [row[0] for row in rows[:2]] == ["'=1+1", "elm"]
    expected = PCA(2).fit_transform(Preprocessor().fit_transform(load_features(small_csv)))
    np.testing.assert_allclose(np.array(rows)[:, 1:].astype(float), expected, atol=1e-9)
    assert "--dims 3" in cli(*command, "--dim", 3, "new.csv", code=1).stderr
    assert "overwrite" in cli(*command, "--dim", 2, "new.csv", "--output", "new.csv", code=2).stderr


def test_custom_reducer_is_refitted_on_every_run(cli, small_csv):
    custom_reducer = "sklearn.decomposition:PCA"
    command = (
        "run",
        "--train",
        small_csv,
        "--label=kind",
        "--reducers",
        f"pca,{custom_reducer}",
        *FAST_OPTIONS,
    )
    command = *command, "--dims", "1-2"
    cli(*command)
    assert load_errors(cli)[custom_reducer, "2", "nn"] == load_errors(cli)["pca", "2", "nn"]
    assert "Computed 2 tasks" in cli(*command).stderr


@pytest.mark.parametrize("reducer", ["pca", "lda", "pls", "ist", "mac"])
def test_svmlight_file_supports_run_and_transform(cli, small_csv, reducer):
    dump_svmlight_file(load_features(small_csv), np.arange(120) % 3, "trees.svm")
    cli(
        "run",
        "--train=trees.svm",
        "--reducers",
        reducer,
        "--dims=2",
        "--set=svm.C=1",
        "--set=svm.width=1",
    )
    assert float(load_errors(cli)[reducer, "2", "svm"]) < 45
    invocation = cli(
        "transform", "--dataset", "trees", "--reducer", reducer, "--dim", 2, "trees.svm"
    )
    assert len(invocation.stdout.splitlines()) == 121


def test_second_file_with_identical_stem_requires_name_option(cli, small_csv):
    def run_on_file(path, *options, **cli_options):
        return cli(
            "run",
            "--train",
            path,
            "--label=kind",
            "--reducers=pca",
            *FAST_OPTIONS,
            *options,
            **cli_options,
        )

    header, *lines = small_csv.read_text().splitlines()
    Path("2024").mkdir()
    Path("2024/trees.csv").write_text("\n".join([header, *lines[:90]]))
    run_on_file("trees.csv")
    assert "--name" in run_on_file("2024/trees.csv", code=2).stderr
    run_on_file("2024/trees.csv", "--name", "later")
    small_csv.write_text("\n".join([header, *lines[:60]]))
    run_on_file("trees.csv")
    [latest_run] = Store().latest_runs("trees")
    assert latest_run.n_train == 60
    assert describe_run(latest_run) in cli("table", "--dataset", "trees").stdout
    datasets = [line.split()[1] for line in cli("runs").stdout.splitlines()[2:]]
    assert datasets == ["trees", "later", "trees"]


@pytest.mark.parametrize("classifier", ["svm", "lvq", "linear-svm", "nn"])
@pytest.mark.parametrize("reducer", ["none", "lda", "ist", "mac"])
def test_stored_model_reproduces_test_predictions(cli, small_csv, reducer, classifier):
    frame = pd.read_csv(small_csv).assign(soil=["wet", "dry", None, "dry"] * 30)
    frame.loc[[3, 100], "a"] = None
    frame[:80].to_csv("trees.csv", index=False)
    frame[80:].to_csv("new.csv", index=False)
    file_options = "--train", "trees.csv", "--test", "new.csv", "--label", "kind"
    cli("run", *file_options, "--reducers", reducer, "--classifiers", classifier, "--dims", 2)
    store = Store(Path("results"))
    [result] = [
        configuration
        for configuration in store.results(*store.load_runs())
        if configuration.reducer == reducer
    ]
    expected_labels = np.array(["ash", "elm", "oak"])[
        store.arrays(result.repeats[0].score)["predictions"][0]
    ]
    invocation = cli("predict", "--dataset", "trees", "--reducer", reducer, "new.csv")
    output_frame = pd.read_csv(io.StringIO(invocation.stdout))
    assert list(output_frame) == ["kind", "predicted"]
    assert output_frame["predicted"].tolist() == expected_labels.tolist()
    assert parse_training_overlap(invocation.stderr) is None
    model = reproduce.load("trees", reducer)
    assert model.predict(frame[80:].iloc[:, ::-1]).tolist() == expected_labels.tolist()
    assert 100 * (1 - model.score(frame[80:], frame.kind[80:])) == pytest.approx(
        result.repeats[0].metrics["errors"][0]
    )


def test_recommended_model_is_default_and_refitted_on_all_samples(cli, small_csv):
    noise = pd.DataFrame(np.random.RandomState(0).normal(size=(120, 20))).add_prefix("noise")
    pd.read_csv(small_csv).join(noise).to_csv(small_csv, index=False)  # so that reducing helps
    cli("run", "--train", small_csv, "--label", "kind", "--reducers", "pca,lda", *FAST_OPTIONS)
    recommended = load_summary(Store(), *Store().load_runs()).recommended
    assert recommended.is_reduced
    prediction = cli("predict", "--dataset", "trees", small_csv)
    assert format_configuration(recommended) in prediction.stderr
    assert parse_training_overlap(prediction.stderr) == (120, 120)
    model = reproduce.load("trees")
    frame = pd.read_csv(small_csv)
    assert model[:-1].transform(frame).shape == (120, recommended.dim)
    assert model.score(frame, frame.kind) == 1  # each sample is its own nearest neighbour
    transformation = cli(
        "transform", "--dataset", "trees", "--reducer", "pca", "--dim", 2, small_csv
    )
    assert parse_training_overlap(transformation.stderr) == (120, 120)


def test_integer_labels_are_predicted_as_integers(cli, small_csv):
    frame = pd.read_csv(small_csv).assign(kind=[2, 10, -1] * 40)
    frame.to_csv(small_csv, index=False)
    cli("run", "--train", small_csv, "--label", "kind", "--reducers", "pca", *FAST_OPTIONS)
    assert reproduce.load("trees").predict(frame).tolist() == frame.kind.tolist()


def test_predict_errors_name_missing_model_or_ambiguous_dataset(cli, small_csv):
    custom_reducer = "sklearn.decomposition:PCA"
    cli("run", "--train", small_csv, "--label", "kind", "--reducers", custom_reducer, *FAST_OPTIONS)
    command = "predict", "--dataset", "trees", small_csv
    stderr = cli(*command, "--reducer", custom_reducer, code=1).stderr
    assert re.search(f"{custom_reducer} .*not stored", stderr)
    assert "--classifiers svm" in cli(*command, "--classifier", "svm", code=1).stderr
    cli(
        "run", "--train", small_csv, "--label=kind", "--name=other", "--reducers=pca", *FAST_OPTIONS
    )
    assert re.search("--dataset.*: other, trees", cli("predict", small_csv, code=2).stderr)


def test_fit_cache_eviction_does_not_change_results(cli, small_csv, monkeypatch):
    def compute_results_csv(results_dir):
        options = ("--reducers=ist", "--classifiers=nn", "--dims=1", "--results-dir", results_dir)
        cli("run", "--train", "trees.csv", "--label", "kind", *options)
        return cli("table", "--format", "csv", "--results-dir", results_dir).stdout

    expected = compute_results_csv("cached")
    monkeypatch.setattr("reproduce.model_selection.fit_cache._MAX_CACHED_VALUES", 0)
    monkeypatch.setattr("reproduce.model_selection.fit_cache._MAX_CACHED_COPIES", 0)
    assert compute_results_csv("evicted") == expected


@pytest.mark.slow
def test_wide_training_data_is_stored_once_and_models_reproduce_test_predictions(cli):
    labels = np.arange(90) % 3
    X = np.random.RandomState(0).normal(size=(90, 5000)) + 0.1 * labels[:, None] + 1e6
    frame = pd.DataFrame(X).add_prefix("f").assign(kind=labels)
    frame[:60].to_csv("wide.csv", index=False)
    frame[60:].to_csv("new.csv", index=False)
    fixed_params = "svm.C=10", "svm.width=1", "mac.alpha=0.2", "mac.gamma_factor=1"
    file_options = "--train", "wide.csv", "--test", "new.csv", "--label", "kind"
    cli(
        "run",
        *file_options,
        "--reducers=mac",
        "--dims=2",
        *(f"--set={param}" for param in fixed_params),
    )
    assert sum(path.stat().st_size for path in Path("results").rglob("*.npz")) < X[:60].nbytes
    store = Store(Path("results"))
    configurations = [
        configuration
        for configuration in store.results(*store.load_runs())
        if configuration.classifier != "boosting"
    ]
    assert len(configurations) == 3
    for result in configurations:
        model = reproduce.load("wide", result.reducer, result.dim, result.classifier)
        expected_labels = store.arrays(result.repeats[0].score)["predictions"][0]
        assert (model.predict(frame[60:]) == expected_labels).mean() > 0.95
