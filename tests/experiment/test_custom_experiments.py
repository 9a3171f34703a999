"""User-defined hyperparameters, estimators and experiment files."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from processes import parse_computed_count
from stored_results import parse_csv_rows

import reproduce

GUIDE = (Path(__file__).parents[2] / "docs/experiments.md").read_text("utf-8")
RUN_TREES = "run", "--train", "trees.csv", "--label", "kind", "--dims", 2
EXPERIMENT_TOML = """
title = "Mine"
datasets.trees = { train = "trees.csv", label = "kind" }
methods.kpca = { build = "sklearn.decomposition:KernelPCA", title = "Kernel PCA" }
settings.kpca = { kernel = "rbf", gamma = [20, 0.1] }

[[blocks]]
reducers = ["pca", "kpca"]
classifiers = ["nn"]
dims = [2]
"""


def read_results(cli, *options):
    """Return the rows of the CSV table, by (reducer, classifier)."""
    rows = parse_csv_rows(cli("table", "--format", "csv", *options).stdout)
    return {(row["reducer"], row["classifier"]): row for row in rows}


def extract_listing(name):
    """Return the guide's code block whose first line is a comment with this file `name`."""
    return re.search(rf"```\w+\n(# {re.escape(name)}\n.*?)```", GUIDE, re.S)[1]


@pytest.mark.parametrize("protocol", ["paper", "holdout"])
@pytest.mark.slow
def test_custom_pca_matches_built_in_pca(cli, protocol):
    custom_pca, lvq_options = (
        "sklearn.decomposition:PCA",
        ("--set", "lvq.n_prototypes=60", "--set", "lvq.orderings=2"),
    )
    svm_options = "--set", "svm.sigma=30", "--set", "svm.C=1"
    cli(
        "run",
        "--dataset",
        "landsat",
        "--protocol",
        protocol,
        "--dims",
        9,
        "--reducers",
        f"pca,{custom_pca}",
        *lvq_options,
        *svm_options,
    )
    results = read_results(cli)
    for classifier in "svm", "lvq":
        assert results["pca", classifier]["error"] == results[custom_pca, classifier]["error"] != ""


def test_param_grid_is_searched_for_custom_estimators(cli, small_csv):
    kpca, knn = "sklearn.decomposition:KernelPCA", "sklearn.neighbors:KNeighborsClassifier"
    grids = f"{kpca}.kernel=rbf", f"{kpca}.gamma=20,.1", f"{knn}.n_neighbors=70,9"
    cli(*RUN_TREES, "--reducers", kpca, "--classifiers", knn, *(f"--set={grid}" for grid in grids))
    result = read_results(cli)[kpca, knn]
    assert result["chosen"] == f"{kpca}.gamma = 0.1, {knn}.n_neighbors = 9"
    assert result["chosen_on"] == "validation" and float(result["error"]) < 30


def test_multiple_seeds_give_the_mean_and_std_of_single_seed_runs(cli, small_csv):
    options = *RUN_TREES, "--reducers", "pca", "--classifiers", "nn"
    single_seed_errors = []
    for seed in range(3):
        cli(*options, "--seed", seed)
        single_seed_errors.append(float(read_results(cli)["pca", "nn"]["error"]))
    assert parse_computed_count(cli(*options, "--seeds", "0-2").stderr) == 0
    result = read_results(cli)["pca", "nn"]
    assert np.std(single_seed_errors) > 0
    assert [float(result["error"]), float(result["deviation"])] == pytest.approx(
        [np.mean(single_seed_errors), np.std(single_seed_errors, ddof=1)], abs=1e-3
    )
    assert "over 3 seeds" in cli("table").stdout


def test_custom_regressor_is_invariant_to_class_names(cli, small_csv):
    pls, frame, errors = "sklearn.cross_decomposition:PLSRegression", pd.read_csv(small_csv), []
    for names in "abc", "bac":
        renamed = frame.assign(
            kind=frame.kind.map(dict(zip(["ash", "elm", "oak"], names, strict=True)))
        )
        renamed[:90].to_csv("trees.csv", index=False)
        renamed[90:].to_csv("test.csv", index=False)
        cli(
            *RUN_TREES,
            "--test",
            "test.csv",
            "--reducers",
            f"pls,{pls}",
            "--classifiers",
            "nn",
        )
        errors += [read_results(cli)[name, "nn"]["error"] for name in ("pls", pls)]
    assert len(set(errors)) == 1


@pytest.mark.slow
def test_provenance_commands_reproduce_the_results(cli, small_csv):
    Path("mine.toml").write_text(EXPERIMENT_TOML)
    cli("run", "--experiment", "mine.toml", "--seed", 3)
    for extra_options in (
        ["--set", "linear-svm.C=1e-4", "--dims", 1],
        ["--set", "linear-svm.C=1e-4"],
    ):
        cli(
            *RUN_TREES,
            "--reducers",
            "lda",
            "--classifiers",
            "linear-svm",
            "--no-scale",
            *extra_options,
        )
    cli("report")
    page = Path("report.html").read_text("utf-8").split('id="provenance"')[1]
    commands = [
        re.sub("<.*?>", "", markup) for markup in re.findall('class="command">(.*)</code>', page)
    ]
    assert len(commands) == 4
    for command in reversed(commands[1:]):
        cli(*shlex.split(command)[1:], "--results-dir", "replayed")
    for protocol in "holdout", "mine.toml":
        table = "table", "--protocol", protocol, "--format", "csv"
        assert cli(*table).stdout == cli(*table, "--results-dir", "replayed").stdout


def test_stored_run_does_not_need_its_experiment_file(cli, small_csv):
    Path("mine.toml").write_text(EXPERIMENT_TOML)
    cli("run", "--experiment", "mine.toml")
    Path("mine.toml").write_text(EXPERIMENT_TOML.replace("0.1", "0.2"))
    cli("run", "--experiment", "mine.toml")
    Path("mine.toml").unlink()
    assert "Kernel PCA" in cli("table").stdout
    assert read_results(cli)["kpca", "nn"]["chosen"] == "kpca.gamma = 0.2"
    earlier_id = cli("runs").stdout.splitlines()[-1].split()[0]
    assert read_results(cli, "--run", earlier_id)["kpca", "nn"]["chosen"] == "kpca.gamma = 0.1"


@pytest.mark.parametrize("name", ["ist", "mac", "holdout"])
def test_copy_of_a_built_in_experiment_plans_the_same_tasks(cli, name):
    Path("copy.toml").write_text(cli("show", name).stdout, "utf-8")
    listings = [
        cli("run", "--experiment", source, "--dry-run").stdout for source in (name, "copy.toml")
    ]
    assert listings[0] == listings[1] != ""


@pytest.mark.parametrize(
    ("original", "replacement", "message"),
    [
        ('title = "Mine"', 'titel = "Mine"', "unknown key 'titel'. Choose from title, authors"),
        (
            "label =",
            "lable =",
            "datasets.trees: unknown key 'lable'. Choose from encoding, separator",
        ),
        ("dims = [2]", "dims = [0]", "blocks[1].dims: Expected `int` >= 1"),
        (
            "dims = [2]",
            "dims = 'all'",
            "blocks[1].dims: unknown value 'all'. Choose from auto, classes",
        ),
        ('classifiers = ["nn"]', "", "blocks[1]: the key 'classifiers' is missing"),
        ('"pca", ', '"pac", ', "blocks[1].reducers: unknown reducer 'pac'. Choose from lda, pca"),
        (
            "gamma =",
            "gama =",
            "settings.kpca.gama: unknown parameter 'gama'. Choose from n_components, kernel",
        ),
        ("settings.kpca", "settings.kcpa", "settings.kcpa: unknown method 'kcpa'"),
        ("KernelPCA", "KernelPAC", "cannot load 'sklearn.decomposition:KernelPAC'"),
        (
            "dims = [2]",
            "settings.svm.C = 1",
            "blocks[1]: these reducers would be scored differently",
        ),
        (
            "dims = [2]",
            "[[claims]]\nkind = 'wins'",
            "claims[1].kind: unknown kind 'wins'. Choose from beats",
        ),
        ("dims = [2]", "dims = [2", "Unclosed array"),
        ('train = "trees.csv", ', "", "datasets.trees: unknown built-in data set 'trees'"),
    ],
)
def test_config_error_names_the_file_the_key_and_the_choices(
    cli, small_csv, original, replacement, message
):
    Path("mine.toml").write_text(EXPERIMENT_TOML.replace(original, replacement) + "#\n")
    [line] = cli("run", "--experiment", "mine.toml", code=2).stderr.splitlines()
    assert line.startswith("Error: mine.toml: ")
    assert message in line
    assert not Path("results").exists()


def test_documented_experiment_coexists_with_the_built_in_one(cli):
    for name in "third.toml", "mine.py":
        Path(name).write_text(extract_listing(name), "utf-8")
    cli("run", "--dataset", "letter", "--reducers", "pca", "--dims", 8, "--classifiers", "nn")
    commands = re.search(r"```sh\n(reproduce run --experiment third.toml.*?)```", GUIDE, re.S)[1]
    *_, table, check_output = (
        cli(*shlex.split(line, comments=True)[1:]).stdout for line in commands.splitlines()
    )
    assert "Best columns" in table and "· verdict" in table
    assert re.search(r"holds +LDA beats", check_output)
    assert "Implicit softmax" in check_output and "(third.toml)" in check_output
    assert list(read_results(cli, "--protocol", "paper")) == [("none", "nn"), ("pca", "nn")]


@pytest.mark.slow
def test_documented_reducer_needs_only_a_module_and_a_registry_entry(tmp_path, small_csv):
    package = shutil.copytree(Path(reproduce.__file__).parent, tmp_path / "reproduce")
    (package / "reducers/strongest.py").write_text(
        extract_listing("reproduce/reducers/strongest.py")
    )
    registry = package / "methods/registry.py"
    entry = extract_listing("reproduce/methods/registry.py")
    registry.write_text(
        registry.read_text("utf-8").replace("REDUCERS = {\n", f"REDUCERS = {{\n{entry}"), "utf-8"
    )

    def run_command(*arguments):
        command = [sys.executable, "-m", "reproduce", *map(str, arguments)]
        env = {k: v for k, v in os.environ.items() if not k.startswith("REPRODUCE_")}
        return subprocess.run(
            command, cwd=tmp_path, env=env, capture_output=True, text=True, check=True
        ).stdout

    run_command(*RUN_TREES, "--reducers", "strongest", "--classifiers", "nn", "--jobs", 1)
    result = parse_csv_rows(run_command("table", "--format", "csv"))[-1]
    assert result["chosen"].startswith("strongest.power = ") and float(result["error"]) < 45
    predictions = parse_csv_rows(
        run_command("predict", "--dataset", "trees", "--reducer", "strongest", "trees.csv")
    )
    assert all(row["kind"] == row["predicted"] for row in predictions)
