"""Applying a stored model: one output row per input row, or an error that names the column."""

import io
import os
import re
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import precision_recall_fscore_support
from stored_results import parse_csv_rows
from user_files import make_labelled_frame

import reproduce
from reproduce.errors import ReproduceWarning

FAST_OPTIONS = "--reducers", "lda", "--dims", 2, "--classifiers", "nn"


def train_model(cli, frame, *options, label="kind", **csv_options):
    frame.to_csv("my.csv", index=False, **csv_options)
    return cli("run", "--train", "my.csv", "--label", label, *FAST_OPTIONS, *options)


def invoke_predict(cli, frame, *options, code=0):
    frame.to_csv("new.csv", index=False)
    return cli("predict", "new.csv", *options, code=code)


def list_predict_warnings(cli):
    stderr = invoke_predict(cli, make_labelled_frame(seed=1)).stderr
    return re.findall(r"(?m)^Warning: (.*)", stderr)


def make_mixed_type_frame(seed=0):
    frame = make_labelled_frame(seed=seed)
    return frame.assign(weight=frame.pop("f0") / 4 + 4, smoker=np.resize(["TRUE", "FALSE"], 150))


def test_rows_of_missing_values_are_predicted_and_reported(cli):
    train_model(cli, make_labelled_frame())
    Path("new.csv").write_text("f0,f1,f2,f3\n3,0,0,0\nNA,NA,NA,NA\n0,3,0,0\n\n,,,\n0,0,3,0\n")
    invocation = cli("predict", "new.csv")
    labels = [row["predicted"] for row in parse_csv_rows(invocation.stdout)]
    assert labels[::2] == ["ash", "elm", "oak"]
    assert "missing in 2 rows (3, 6)" in invocation.stderr


@pytest.mark.parametrize(
    ("column", "shift_values"),
    [
        ("weight", lambda rows: rows.weight * 1000),
        ("weight", lambda rows: rows.weight / 1000),
        ("weight", lambda rows: np.nan),
        ("smoker", lambda rows: np.resize([1, 0], len(rows))),
    ],
    ids=["scaled up", "scaled down", "all missing", "unseen categories"],
)
def test_distribution_shift_fails_command_and_warns_in_python(cli, column, shift_values):
    train_model(cli, make_mixed_type_frame())
    new_frame = make_mixed_type_frame(seed=1).assign(**{column: shift_values})
    stderr = invoke_predict(cli, new_frame, "--output", "out.csv", code=1).stderr
    assert repr(column) in stderr and "--force" in stderr and not Path("out.csv").exists()
    stderr = cli("transform", "--reducer", "lda", "--dim", 2, "new.csv", code=1).stderr
    assert repr(column) in stderr
    assert len(parse_csv_rows(invoke_predict(cli, new_frame, "--force").stdout)) == 150
    with pytest.warns(ReproduceWarning, match=column):
        reproduce.load("my").predict(new_frame)


@pytest.mark.filterwarnings("error")
def test_isolated_outliers_and_unseen_categories_are_predicted_and_reported(cli):
    train_model(cli, make_mixed_type_frame())
    new_frame = make_mixed_type_frame(seed=1)
    new_frame.loc[3, "weight"], new_frame.loc[5, "smoker"] = 4000, "sometimes"
    invocation = invoke_predict(cli, new_frame)
    assert re.search(r"PCA model of the training samples: .*\b5\b", invocation.stderr)
    assert "'sometimes' in 'smoker', row 7" in invocation.stderr
    assert len(parse_csv_rows(invoke_predict(cli, new_frame[:1].assign(weight=np.nan)).stdout)) == 1
    with pytest.warns(ReproduceWarning) as caught:
        reproduce.load("my").predict(new_frame)
    assert re.search(r"PCA model of the training samples: .*\b3\b", str(caught[-1].message))


def test_missing_fraction_is_compared_with_training_data(cli):
    sparse_flags = np.resize([1, np.nan, np.nan, np.nan], 150)
    train_model(cli, make_labelled_frame().assign(flag=sparse_flags))
    invoke_predict(cli, make_labelled_frame(seed=1).assign(flag=sparse_flags))
    invoke_predict(cli, make_labelled_frame(seed=1).assign(flag=np.nan), code=1)


@pytest.mark.parametrize(
    "label_texts", [["FALSE", "TRUE"], ["0.0", "1.0"], ["-1", "7"], ["01", "b"]]
)
def test_predicted_labels_have_dtype_that_pandas_infers(cli, label_texts):
    train_model(
        cli, make_labelled_frame().assign(kind=np.resize([*label_texts, label_texts[1]], 150))
    )
    frame = pd.read_csv("my.csv")
    predicted = reproduce.load("my").predict(frame)
    assert predicted.tolist() == frame.kind.tolist()
    assert predicted.dtype.kind == frame.kind.to_numpy().dtype.kind


@pytest.mark.parametrize("zero_based", [True, False])
def test_svmlight_indices_map_to_table_features(cli, zero_based):
    frame = make_labelled_frame()
    train_model(cli, frame, label=5, header=False)
    dump_svmlight_file(frame.iloc[:, :4], np.zeros(150), "new.svm", zero_based=zero_based)
    rows = parse_csv_rows(cli("predict", "new.svm").stdout)
    assert [row["predicted"] for row in rows] == list(frame.kind)


def test_large_integer_ids_pass_through_and_only_formulas_are_escaped(cli):
    pytest.importorskip("pyarrow")
    frame = make_labelled_frame().assign(kind=np.resize(["+ve", "-/-", "=cmd()"], 150))
    train_model(cli, frame)
    ids = pd.array([2**60 + row if row else None for row in range(150)], "Int64")
    frame.drop(columns="kind").assign(id=ids).to_parquet("new.parquet")
    invocation = cli("predict", "new.parquet")
    rows = parse_csv_rows(invocation.stdout)
    assert [row["id"] for row in rows[:3]] == ["", str(2**60 + 1), str(2**60 + 2)]
    assert [row["predicted"] for row in rows[:3]] == ["+ve", "-/-", "'=cmd()"]
    assert "apostrophe before 1 text" in invocation.stderr


def test_polars_columns_are_matched_by_name(cli):
    polars = pytest.importorskip("polars")
    frame = make_mixed_type_frame()
    train_model(cli, frame)
    reordered = polars.DataFrame(frame.iloc[:, ::-1].to_dict("list"))
    assert reproduce.load("my").predict(reordered).tolist() == frame.kind.tolist()


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_named_pipe_input_is_read_completely(cli):
    train_model(cli, make_labelled_frame())
    os.mkfifo("pipe")
    text = make_labelled_frame(1200).to_csv(index=False)
    threading.Thread(target=Path("pipe").write_text, args=(text,), daemon=True).start()
    assert len(pd.read_csv(io.StringIO(cli("predict", "pipe").stdout))) == 1200


def test_output_cannot_overwrite_training_or_test_file(cli):
    make_labelled_frame(seed=2).to_csv("test.csv", index=False)
    train_model(cli, make_labelled_frame(), "--test", "test.csv")
    for path in Path("my.csv"), Path("results/../test.csv"):
        original_bytes = path.read_bytes()
        stderr = invoke_predict(cli, make_labelled_frame(seed=1), "--output", path, code=2).stderr
        assert "overwrite" in stderr
        assert "overwrite" in cli("report", "--output", path, code=2).stderr
        assert path.read_bytes() == original_bytes


def test_predict_warns_of_changed_file_baseline_error_and_unfinished_run(cli, monkeypatch):
    train_model(cli, make_labelled_frame())
    assert list_predict_warnings(cli) == []
    noise_frame = (
        make_labelled_frame().assign(kind=np.repeat(list("ab"), 75)).sample(frac=1, random_state=0)
    )
    noise_frame.to_csv("my.csv", index=False)
    [warning] = list_predict_warnings(cli)
    assert "my.csv has changed" in warning
    train_model(cli, noise_frame)
    [warning] = list_predict_warnings(cli)
    assert "No evidence of signal" in warning
    monkeypatch.setattr("reproduce.reducers.linear.PCA.fit", None)
    cli("run", "--train", "my.csv", "--label", "kind", *FAST_OPTIONS, "--reducers", "pca", code=1)
    with pytest.warns(ReproduceWarning) as records:
        reproduce.load("my")
    assert "did not finish" in str(records[-1].message)


@pytest.mark.parametrize("class_count", [2, 3])
def test_threshold_decides_the_positive_class(cli, class_count):
    frame, new_frame = (make_labelled_frame(seed=seed) for seed in (0, 1))
    frame = frame[frame.kind.isin(["ash", "elm", "oak"][:class_count])]
    if class_count == 3:
        train_model(cli, frame)
        assert "--positive" in invoke_predict(cli, new_frame, "--threshold=0.5", code=2).stderr
    train_model(cli, frame, "--positive", "ash")
    for threshold, expected_range in (0, [150]), (0.5, range(40, 90)), (1, [0]):
        stdout = invoke_predict(cli, new_frame, "--probabilities", "--threshold", threshold).stdout
        rows = pd.read_csv(io.StringIO(stdout))
        assert ((rows.predicted == "ash") == (rows.probability_ash >= threshold)).all()
        assert (rows.predicted == "ash").sum() in expected_range
    for invalid in "50", "nan":
        assert "--threshold" in invoke_predict(cli, frame, "--threshold", invalid, code=2).stderr


def test_labelled_rows_are_scored_and_groups_widen_the_intervals(cli):
    train_model(cli, make_labelled_frame().assign(site=np.arange(150) // 5), "--group", "site")
    frame = make_labelled_frame(seed=1)
    frame.loc[:9, "kind"] = ["elm"] * 7 + ["yew", None, "yew"]

    def parse_metrics(frame):
        invocation = invoke_predict(cli, frame)
        lines = [line.split("|")[1:-1] for line in invocation.stderr.splitlines() if "|" in line]
        return [[cell.strip() for cell in line] for line in lines[2:]], invocation

    cells, invocation = parse_metrics(frame)
    rows = pd.read_csv(io.StringIO(invocation.stdout)).query("kind in ['ash', 'elm', 'oak']")
    precision, recall, f1, support = precision_recall_fscore_support(rows.kind, rows.predicted)
    actual = np.array([line[1:] for line in cells[::2]], float)[:, [0, 1, 3, 4]]
    np.testing.assert_allclose(
        actual.T, [support, *100 * np.r_[[recall, precision, f1]]], atol=0.051
    )
    assert "Not scored: 2 rows" in invocation.stderr
    grouped_cells, _ = parse_metrics(frame.assign(site=np.arange(150) // 30))
    assert grouped_cells[::2] == cells[::2]
    assert float(grouped_cells[1][2].split("–")[0]) < float(cells[1][2].split("–")[0]) - 10
    assert parse_metrics(frame.drop(columns="kind"))[0] == []
