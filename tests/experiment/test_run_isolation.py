"""Runs with modified options are isolated from the paper's run, and from each other."""

import re
import sys
from pathlib import Path

import pytest
from processes import parse_computed_count
from stored_results import parse_csv_rows

from reproduce.reporting.tables.model import OUTDATED_MARK
from reproduce.storage.store import Store

RUN_LANDSAT = "run", "--dataset", "landsat", "--classifiers", "lvq"
RUN_TREES = "run", "--train", "trees.csv", "--label", "kind", "--classifiers", "nn"
BOLD_MARKUP = "**"
REDUCER_SOURCE = """
from reproduce_helper import OFFSET

class FeatureSlicer:
    def __init__(self, n_components):
        self.n_components = n_components

    def fit(self, X, y):
        return self

    def transform(self, X):
        return X[:, OFFSET : OFFSET + self.n_components]
"""


@pytest.fixture
def write_reducer(monkeypatch):
    """Write a reducer that slices the features, in a module whose name starts with `reproduce`."""
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def unload_modules():
        for name in "reproduce_mine", "reproduce_helper":
            sys.modules.pop(name, None)

    def write_modules(offset):
        Path("reproduce_mine.py").write_text(REDUCER_SOURCE)
        Path("reproduce_helper.py").write_text(f"OFFSET = {offset}\n")
        unload_modules()
        return "reproduce_mine:FeatureSlicer"

    yield write_modules
    unload_modules()


def read_result_rows(cli, *options):
    return parse_csv_rows(cli("table", "--format", "csv", *options).stdout)


def list_run_ids(cli):
    return [line.split()[0] for line in cli("runs").stdout.splitlines()[2:]]


def test_outdated_results_are_marked_and_never_bold(cli, small_csv, write_reducer):
    def get_outdated_by_dim():
        return {
            row["dim"]: row["outdated"]
            for row in read_result_rows(cli)
            if row["reducer"] == custom_reducer
        }

    custom_reducer = write_reducer(offset=0)
    cli(*RUN_TREES, "--reducers", f"pca,lda,{custom_reducer}", "--dims", 1)
    cli(*RUN_TREES, "--reducers", f"pca,lda,{custom_reducer}", "--dims", 2)
    assert get_outdated_by_dim() == {"1": "", "2": ""}
    [line] = [
        row for row in cli("table").stdout.splitlines() if row.startswith(f"| {custom_reducer}")
    ]
    assert BOLD_MARKUP in line.split("|")[3]

    cli(*RUN_TREES, "--reducers", write_reducer(offset=3), "--dims", 1)
    cli(*RUN_TREES, "--reducers", "pca", "--dims", 3)
    assert get_outdated_by_dim() == {"1": "", "2": custom_reducer}
    [line] = [
        row for row in cli("table").stdout.splitlines() if row.startswith(f"| {custom_reducer}")
    ]
    assert OUTDATED_MARK in line.split("|")[3] and BOLD_MARKUP not in line.split("|")[3]


def test_modified_run_does_not_alter_the_papers_table(cli, write_reducer):
    cli(*RUN_LANDSAT, "--reducers", "pca", "--dims", 2)
    paper_table = cli("table", "--table", 5).stdout
    custom_reducer = write_reducer(offset=0)
    for changes in (
        ["--reducers", f"pca,{custom_reducer}"],
        ["--seed", 1],
        ["--set", "lvq.orderings=1"],
    ):
        cli(*RUN_LANDSAT, "--reducers", "pca", "--dims", 2, *changes)
        assert cli("table", "--table", 5).stdout == paper_table != cli("table").stdout
    assert len(list_run_ids(cli)) == 4
    assert custom_reducer in cli("table", "--run", list_run_ids(cli)[2]).stdout


def test_vary_adds_a_row_for_each_value_while_set_searches(cli, small_csv):
    common_options = (
        *RUN_TREES,
        "--dims",
        1,
        "--classifiers",
        "linear-svm",
        "--set",
        "linear-svm.C=1,10",
    )
    cli(*common_options, "--reducers", "pca,lda", "--vary", "lda.shrinkage=0,0.9")
    rows_by_variant = {(row["reducer"], row["variant"]): row for row in read_result_rows(cli)}
    assert [variant for reducer, variant in rows_by_variant if reducer != "lda"] == ["", ""]
    assert "LDA (lda.shrinkage = 0.9)" in cli("table").stdout
    cli("report")
    for value in 0, 0.9:
        single_value_run = cli(
            *common_options, "--reducers", "lda", "--set", f"lda.shrinkage={value}"
        )
        assert parse_computed_count(single_value_run.stderr) == 0
        row = rows_by_variant["lda", f"lda.shrinkage = {value}"]
        assert row["error"] == read_result_rows(cli)[-1]["error"]
        assert row["chosen"].startswith("linear-svm.C = ")


def test_table_compares_two_runs(cli, small_csv):
    for seed in 0, 1:
        cli(*RUN_TREES, "--reducers", "pca", "--dims", 2, "--seed", seed)
    second_id, first_id = list_run_ids(cli)
    run_options = "--run", first_id, "--run", second_id
    lines = [line.split("|") for line in cli("table", *run_options).stdout.splitlines()]
    assert [line[2].strip() for line in lines if line[1:2] and "PCA" in line[1]] == [
        first_id,
        second_id,
    ]
    assert read_result_rows(cli, *run_options) == read_result_rows(
        cli, "--run", first_id
    ) + read_result_rows(cli, "--run", second_id)
    assert "0 runs start with 'zz'" in cli("table", "--run", first_id, "--run", "zz", code=1).stderr
    assert "once" in cli("predict", *run_options, small_csv, code=2).stderr


def test_deleting_a_run_removes_only_its_unshared_records(cli, small_csv):
    def list_record_paths():
        return set(Path("results/runs/records").iterdir())

    kept_command = *RUN_TREES, "--reducers", "pca", "--dims", 2
    cli(*kept_command)
    paths_before, table = list_record_paths(), cli("table").stdout
    for _ in range(2):  # the second run replaces the first one's records, which orphans them
        cli(
            *kept_command,
            "--reducers",
            "pca,lda,sklearn.decomposition:PCA",
            "--set",
            "lda.shrinkage=0",
        )
    deleted_id, kept_id = list_run_ids(cli)
    assert list_record_paths() > paths_before
    cli("runs", "--delete", "", code=2)
    assert "Deleted" in cli("runs", "--delete", deleted_id).stderr
    assert (list_run_ids(cli), list_record_paths(), cli("table").stdout) == (
        [kept_id],
        paths_before,
        table,
    )
    assert parse_computed_count(cli(*kept_command).stderr) == 0
    cli("runs", "--delete", kept_id)
    assert not list_record_paths() and not Store(Path("results")).load_runs()


def test_all_option_plans_every_table_and_every_study(cli):
    def list_tasks(*options):
        return set(cli("run", *options, "--dry-run").stdout.splitlines())

    assert list_tasks("--all") == list_tasks("--dataset", "all") | list_tasks("--study", "all")
    assert "--all" in cli("run", "--all", "--dims", 2, code=2).stderr


def test_import_path_keeps_its_case(cli, small_csv):
    tree = "sklearn.tree:DecisionTreeClassifier"
    cli(*RUN_TREES, "--reducers", "pca", "--dims", 2, "--classifiers", tree)
    stdout = cli("table").stdout
    assert f"| {tree}" in stdout
    assert set(re.findall(re.escape(tree), stdout, re.IGNORECASE)) == {tree}


def test_mac_without_iterations_is_labelled_as_its_initialization(cli):
    param = "max_iter"
    command = "run", "--dataset", "phoneme", "--reducers", "mac", "--dry-run"
    assert param in cli(*command, "--set", f"mac.{param}=0").stdout
    assert param not in cli(*command).stdout
    landsat_command = (
        "run",
        "--dataset",
        "landsat",
        "--reducers",
        "mac",
        "--classifiers",
        "nn",
        "--dims",
        1,
    )
    cli(*landsat_command, "--set", "mac.n_centers=50", "--vary", f"mac.{param}=0,100")
    iterations = {row["reducer"]: row["iterations"] for row in read_result_rows(cli)}
    assert iterations["mac-start"] == "0" and int(iterations["mac"]) >= 6
    assert "MAC initialization (mac.max" in cli("table").stdout
    assert "MAC initialization (mac.max" in cli("table", "--format", "latex").stdout
