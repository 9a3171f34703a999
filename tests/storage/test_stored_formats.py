"""Results of every released format load completely. See samples/README.md."""

import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from stored_results import list_findings, parse_csv_rows, run_check

from reproduce.papers.assessment import HOLDS
from reproduce.storage.store import Store

SAMPLES_DIRECTORY = Path(__file__).parents[1] / "samples"


@pytest.mark.parametrize("directory", ["format-1", "format-1-paper", "format-2", "format-3"])
def test_every_result_of_a_sample_loads(cli, directory):
    store, store_options = (
        Store(SAMPLES_DIRECTORY / directory),
        ("--results-dir", SAMPLES_DIRECTORY / directory),
    )
    files = list(store.root.glob("tables/*/cells/*.json"))
    assert sum(len(store.results(run)) for run in store.load_runs()) == len(files) > 3
    for run in store.load_runs():
        for result in store.results(run):
            study = ["--study", result.study] if result.study else []
            table = parse_csv_rows(
                cli(
                    "table", *store_options, "--run", run.short_id, "--format", "csv", *study
                ).stdout
            )
            [repeat] = result.repeats
            assert all(
                store.arrays(key) and store.load_record(key).provenance
                for key in repeat.transformer_keys
            )
            task_arrays = store.arrays(repeat.score)
            error = 100 * np.mean(task_arrays["predictions"] != task_arrays["labels"])
            matching_rows = [
                row
                for row in table
                if (row["reducer"], row["classifier"]) == (result.reducer, result.classifier)
            ]
            assert pytest.approx(error, abs=1e-3) in [float(row["error"]) for row in matching_rows]
    [line] = cli("report", *store_options).stderr.splitlines()  # a skipped file would add a line
    assert "report.html" in line


@pytest.mark.parametrize("reducer", ["pca", "ist", "mac"])
def test_format_1_transform_is_unchanged(cli, reducer):
    options = "--dataset", "trees", "--reducer", reducer, "--dim", 2
    output = cli(
        "transform",
        *options,
        "--results-dir",
        SAMPLES_DIRECTORY / "format-1",
        SAMPLES_DIRECTORY / "trees.csv",
    )
    embedding = np.loadtxt(io.StringIO(output.stdout), delimiter=",", skiprows=1, usecols=(-2, -1))
    store = Store(SAMPLES_DIRECTORY / "format-1")
    [result] = [stored for stored in store.results(*store.load_runs()) if stored.reducer == reducer]
    stored_embedding = store.arrays(result.repeats[0].score)["embedding"]
    assert np.abs(stored_embedding[:, None] - embedding).max(axis=2).min(axis=1).max() < 1e-3


def test_format_1_keeps_verdicts_except_for_modified_configurations(cli):
    store_options = "--results-dir", SAMPLES_DIRECTORY / "format-1-paper"
    rows = parse_csv_rows(cli("table", "--format", "csv", *store_options).stdout)
    assert {row["reducer"]: row["verdict"] for row in rows} == {
        "none": "matches",
        "pca": "matches",
        "ist": "",
    }
    assessments, _ = run_check(cli, *store_options)
    assert [finding.status for finding in list_findings(assessments, "directions")] == [HOLDS]


def test_format_1_coexists_with_new_runs_and_rejects_predict(cli):
    shutil.copytree(SAMPLES_DIRECTORY / "format-1", "results")
    trees = SAMPLES_DIRECTORY / "trees.csv"
    assert "Repeat `reproduce run" in cli("predict", "--dataset", "trees", trees, code=1).stderr
    table_before, [old_run] = cli("table").stdout, Store(Path("results")).load_runs()
    cli("run", "--train", trees, "--label", "kind", "--reducers", "pca", "--classifiers", "nn")
    assert cli("table", "--run", old_run.short_id).stdout == table_before != cli("table").stdout


@pytest.mark.parametrize(
    "row",
    parse_csv_rows((SAMPLES_DIRECTORY / "format-2.csv").read_text()),
    ids=lambda row: row["reducer"] + row["classifier"],
)
def test_format_2_predictions_are_unchanged(cli, row):
    model = "--reducer", row["reducer"], "--classifier", row["classifier"]
    store_options = "--results-dir", SAMPLES_DIRECTORY / "format-2", "--dataset", "trees"
    output = cli("predict", *store_options, *model, SAMPLES_DIRECTORY / "new-trees.csv").stdout
    assert "".join(new_row["predicted"][0] for new_row in parse_csv_rows(output)) == row["initials"]


def test_model_without_a_preprocessor_rejects_missing_values(cli):
    Path("new.csv").write_text("a,b,c,d\n1,2,3,4\n1,,3,4\n")
    options = "--dataset", "trees", "--reducer", "pca", "--dim", 2
    result = cli(
        "transform", *options, "--results-dir", SAMPLES_DIRECTORY / "format-1", "new.csv", code=1
    )
    assert "missing values" in result.stderr and "'b'" in result.stderr


def test_format_2_probabilities_and_export_require_a_rerun(cli):
    store_options = "--results-dir", SAMPLES_DIRECTORY / "format-2"
    input_path = SAMPLES_DIRECTORY / "new-trees.csv"
    assert (
        "run it again"
        in cli("predict", *store_options, "--probabilities", input_path, code=1).stderr
    )
    assert "run it again" in cli("export", *store_options, "out", code=1).stderr


def test_format_3_predicts_unchanged_and_exports(cli):
    store_options = "--results-dir", SAMPLES_DIRECTORY / "format-3"
    output = cli(
        "predict", *store_options, "--probabilities", SAMPLES_DIRECTORY / "new-trees.csv"
    ).stdout
    expected = pd.read_csv(SAMPLES_DIRECTORY / "format-3.csv")
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(output)), expected, atol=1e-4)
    cli("export", *store_options, "out")
    assert pd.read_csv("out/rows.csv").kind.equals(
        pd.read_csv(SAMPLES_DIRECTORY / "trees.csv").kind
    )
