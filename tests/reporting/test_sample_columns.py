"""Which of a table's columns reach the page, and how `--color-by` reads a feature."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import reproduce

RUN_COMMAND = (
    "run",
    "--train=table.csv",
    "--label=kind",
    "--permutations=0",
    "--experiment=pca.toml",
)


@pytest.fixture(autouse=True)
def write_experiment(cli):
    """Write an experiment with one model, so that its score plot names the errors."""
    Path("pca.toml").write_text(
        'title = "PCA"\nrecommend = true\n'
        '[[blocks]]\nreducers = ["pca"]\ndims = [2]\nclassifiers = ["logistic"]\n'
    )


@pytest.fixture
def frame():
    """Return two separated classes with one mislabelled sample, which a score plot annotates."""
    rng, codes = np.random.RandomState(0), np.arange(40) % 2
    X = rng.normal(size=(40, 3)) + 6 * codes[:, None]
    codes[17] = 0
    return pd.DataFrame(X.round(4), columns=["a", "b", "c"]).assign(
        kind=np.array(["bénin", "malin"])[codes],
        patient_name=[f"Confidential {number}" for number in rng.permutation(40)],
    )


def write_report(cli, *options):
    """Return the messages of `report`, and the text of the page and of all figures."""
    messages = cli("report", "--figures=figures", "--figure-format=svg", *options).stderr
    paths = [Path("report.html"), *Path("figures").iterdir()]
    return messages, "".join(path.read_text("utf-8") for path in paths)


@pytest.mark.slow
def test_report_lists_the_identifier_column_until_it_is_dropped(cli, frame):
    frame.to_csv("table.csv", index=False)
    cli(*RUN_COMMAND)
    messages, text = write_report(cli)
    assert "Confidential" in text and "'patient_name'" in messages

    cli(*RUN_COMMAND, "--drop=patient_name")
    messages, text = write_report(cli)
    assert "Confidential" not in text and "patient_name" not in messages


@pytest.mark.slow
def test_another_identifier_names_the_points_instead_of_a_dropped_column(cli, frame):
    frame["id"] = [f"specimen-{number}" for number in range(40)]
    frame.to_csv("table.csv", index=False)
    cli(*RUN_COMMAND, "--drop=patient_name")
    messages, text = write_report(cli)
    assert "Confidential" not in text and ">specimen-17<" in text
    assert "'id'" in messages and "patient_name" not in messages
    assert "'patient_name'" in write_report(cli, "--color-by=patient_name")[0]


def test_dropped_group_column_names_no_point(cli, frame):
    frame.to_csv("table.csv", index=False)
    cli(*RUN_COMMAND, "--group=patient_name", "--drop=patient_name")
    assert "Confidential" not in write_report(cli)[1]


def test_report_accepts_the_encoding_that_its_error_recommends(cli, frame):
    frame.to_csv("table.csv", index=False, encoding="cp1252")
    cli(*RUN_COMMAND, "--encoding=cp1252")
    assert "--encoding" in cli("report", "--color-by=a", code=1).stderr
    cli("report", "--color-by=a", "--encoding=cp1252")
    page = Path("report.html").read_text("utf-8")
    assert "scores, by a" in page and "<span>--color-by=a</span> <span>--encoding" in page


def test_plot_reads_a_feature_with_the_encoding_of_the_run(cli, frame):
    frame.to_csv("table.csv", index=False, encoding="cp1252")
    methods = {"reducers": "pca", "dims": 2, "classifiers": "logistic", "permutations": 0}
    result = reproduce.run("table.csv", label="kind", encoding="cp1252", **methods)
    _, color_bar = result.plot(Figure().subplots(), color_by="a").figure.axes
    assert color_bar.get_ylabel() == "a"
