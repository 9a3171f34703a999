"""What a researcher needs to publish her own method: seeds, ranks, LaTeX and provenance."""

import csv
import html
import io
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import rankdata

EXPERIMENT = """
title = "Random projections"
methods.random = { title = "Random", build = "projections:Projection" }
methods.centroid = { title = "centroid", build = "sklearn.neighbors:NearestCentroid" }
settings.lda.shrinkage = 0

[[blocks]]
reducers = ["pca", "lda", "random"]
classifiers = ["centroid"]
dims = [1, 2]

[datasets.landsat]
[datasets.trees]
train = "trees.csv"
label = "kind"
"""
MODULE = """
from sklearn.random_projection import GaussianRandomProjection

class Projection(GaussianRandomProjection):
    def __init__(self, n_components=2, random_state=0):
        super().__init__(n_components, random_state=random_state)
"""


def parse_csv(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


@pytest.fixture
def run_experiment(cli, small_csv, monkeypatch):
    Path("mine.toml").write_text(EXPERIMENT)
    Path("projections.py").write_text(MODULE)
    monkeypatch.syspath_prepend(Path.cwd())
    return lambda *arguments: cli("run", "--experiment", "mine.toml", *arguments)


def test_per_seed_rows_average_to_the_table(cli, run_experiment):
    run_experiment("--dataset", "landsat", "--dims", 2, "--seeds", "0-2")
    per_seed = parse_csv(cli("table", "--format", "csv", "--per-seed"))
    rows = [row for row in per_seed if row["reducer"] == "random"]
    errors = [float(row["error"]) for row in rows]
    assert [row["seed"] for row in rows] == ["0", "1", "2"]
    assert len(set(errors)) == 3, "the seed must replace the default random_state=0"
    assert all(float(row["fit_seconds"]) > 0 for row in rows)
    assert f"{np.mean(errors):.2f} ± {np.std(errors, ddof=1):.2f}" in cli("table").stdout


def test_explicit_random_state_is_kept(cli, run_experiment):
    run_experiment("--dataset", "landsat", "--seeds", "0,1", "--set", "random.random_state=7")
    rows = [row for row in parse_csv(cli("table", "--format", "csv")) if row["reducer"] == "random"]
    assert [float(row["deviation"]) for row in rows] == [0, 0]


@pytest.mark.slow
def test_summary_ranks_mean_errors_and_says_that_datasets_are_too_few(cli, run_experiment):
    run_experiment()
    rows = parse_csv(cli("table", "--format", "csv"))
    errors = [
        [
            np.mean([float(r["error"]) for r in rows if (r["dataset"], r["reducer"]) == (name, m)])
            for m in ("pca", "lda", "random")
        ]
        for name in ("landsat", "trees")
    ]
    summary = cli("table", "--summary").stdout
    ranks = list(map(float, re.findall(r"\+ centroid .* (\d\.\d\d) \|", summary)))
    assert ranks == rankdata(errors, axis=1).mean(axis=0).tolist()
    assert "too few data sets" in summary
    assert "two data sets" in cli("table", "--summary", "--dataset", "trees", code=1).stderr
    cli("report", "--figures", "figures")
    assert len(list(Path("figures").glob("ranks-*.png"))) == 1


def test_dataset_option_takes_a_list(cli):
    arguments = "--reducers", "pca", "--dims", 1, "--classifiers", "nn"
    cli("run", "--dataset", "letter,landsat", *arguments)
    for names in "landsat", "landsat,letter":
        rows = parse_csv(cli("table", "--format", "csv", "--dataset", names))
        assert {row["dataset"] for row in rows} == set(names.split(","))
    assert "no such results" in cli("table", "--dataset", "landsat,lettr", code=1).stderr


def test_table_mentions_compare_until_it_is_given(cli):
    cli("run", "--dataset", "landsat", "--reducers", "pca", "--dims", 2, "--classifiers", "lvq")
    assert "--compare" in cli("table").stderr
    assert "--compare" not in cli("table", "--compare").stderr


def test_latex_labels_do_not_depend_on_the_run(cli, run_experiment):
    labels = []
    for seeds in "0", "1,2":
        run_experiment("--dataset", "trees", "--seeds", seeds)
        labels.append(re.findall(r"\\label\{(.*?)\}", cli("table", "--format", "latex").stdout))
    assert labels[0] == labels[1] != []


def test_report_alone_lets_a_coauthor_rerun(cli, run_experiment):
    directory = "--results-dir", "my results"
    run_experiment("--dataset", "trees", "--seeds", "0,1", *directory)
    expected = cli("table", "--format", "csv", *directory).stdout
    cli("report", *directory)
    page = Path("report.html").read_text("utf-8")
    shutil.rmtree("my results")
    Path("mine.toml").unlink()

    elements = re.findall(r'(?s)<pre.*?</pre>|<code class="command".*?</code>', page)
    blocks = [html.unescape(re.sub("<.*?>", "", element)) for element in elements]
    Path("mine.toml").write_text(next(block for block in blocks if "[[blocks]]" in block))
    for command in re.findall(r"reproduce (run --experiment.*)", "\n".join(blocks)):
        cli(*shlex.split(command))
    assert cli("table", "--format", "csv", *directory).stdout == expected


def test_study_table_shows_the_fixed_hyperparameter_in_which_rows_differ(cli):
    block = '[[{}]]\ndatasets = ["landsat"]\nreducers = ["lda"]\nclassifiers = ["nn"]\n'
    Path("study.toml").write_text(
        'title = "t"\n[datasets.landsat]\n[studies.shrunk]\ntitle = "Shrinkage"\n'
        + block.format("blocks")
        + "".join(
            block.format("studies.shrunk.blocks")
            + f"dims = [{dim}]\nsettings.lda.shrinkage = {dim / 4}\n"
            for dim in (1, 3)
        )
    )
    cli("run", "--experiment", "study.toml", "--study", "shrunk")
    table = cli("table", "--study", "shrunk").stdout
    assert "lda.shrinkage = 0.25" in table and "lda.shrinkage = 0.75" in table
