"""The exported files and `RunResult`, against scikit-learn and on tables with a known answer."""

import json
from unittest import mock

import msgspec
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_fscore_support, roc_auc_score

import reproduce
from reproduce.cli import main
from reproduce.errors import ReproduceWarning, UsageError
from reproduce.experiment.running import dispatch
from reproduce.experiment.running.local import SerialExecutor

FAST_OPTIONS = {"reducers": "none", "classifiers": "logistic", "quiet": True}
HOSTILE_NAME = "<script>$x$</script>"


@pytest.fixture(scope="module", autouse=True)
def run_serially():
    """Avoid the start-up time of worker processes, for the module's fixtures too."""
    with mock.patch.object(dispatch, "_create_executor", lambda _, __, *a: SerialExecutor(*a)):
        yield


def make_noise_frame(labels, n_features=4, seed=0):
    X = np.random.RandomState(seed).normal(size=(len(labels), n_features))
    return pd.DataFrame(X).add_prefix("f").assign(kind=labels)


def run_on_frame(frame, directory, **options):
    return reproduce.run(frame, label="kind", results_dir=directory, **FAST_OPTIONS | options)


def run_and_export(frame, directory, **options):
    """Return the result, and the directory of its exported files."""
    result = run_on_frame(frame, directory, **options)
    arguments = ["export", "--results-dir", str(directory), str(directory / "out")]
    assert CliRunner().invoke(main, arguments, catch_exceptions=False).exit_code == 0
    return result, directory / "out"


@pytest.fixture(scope="module")
def imbalanced(tmp_path_factory):
    frame = make_noise_frame(np.where(np.arange(200) % 8, "healthy", HOSTILE_NAME))
    frame[["f0", "f1"]] += 1.2 * (frame[["kind"]] != "healthy").to_numpy()
    return run_and_export(frame, tmp_path_factory.mktemp("imbalanced"), permutations=39)


@pytest.fixture(scope="module")
def three_classes(tmp_path_factory):
    codes = np.arange(90) % 3
    frame = make_noise_frame(np.array([1, 2, 10])[codes], 6).assign(fold=np.arange(90) // 45)
    frame.iloc[:, :3] += 3 * np.eye(3)[codes]
    options = {"reducers": "lda,sparse-ist", "dims": 2, "features": [3, 4], "drop": "fold"}
    return run_and_export(frame, tmp_path_factory.mktemp("three"), permutations=0, **options)


@pytest.mark.parametrize(
    ("fixture", "fold_column"), [("imbalanced", "fold"), ("three_classes", "fold_")]
)
def test_metrics_equal_scikit_learn_on_the_exported_rows(request, fixture, fold_column):
    result, directory = request.getfixturevalue(fixture)
    rows, metrics = (pd.read_csv(directory / name) for name in ("rows.csv", "metrics.csv"))
    assert set(rows[fold_column]) == {1, 2, 3, 4, 5}
    for actual in metrics.to_dict("records"):
        is_true, is_predicted = rows.kind == actual["class"], rows.predicted == actual["class"]
        precision, recall, f1, support = precision_recall_fscore_support(is_true, is_predicted)
        aucs = [
            roc_auc_score(is_true[fold.index], fold[f"probability_{actual['class']}"])
            for _, fold in rows.groupby(fold_column)
        ]
        expected = {"sensitivity": recall[1], "specificity": recall[0], "precision": precision[1]}
        expected |= {"f1": f1[1], "auc": np.mean(aucs)}
        assert actual["support"] == support[1]
        for name, value in expected.items():
            assert actual[name] == pytest.approx(value, abs=1e-12)
            assert actual[f"{name}_low"] < value <= actual[f"{name}_high"]
    assert result.summary.auc == pytest.approx(metrics.auc.mean())
    pd.testing.assert_frame_equal(result.metrics, metrics)
    stored = json.loads((directory / "summary.json").read_text("utf-8"))
    assert stored == msgspec.json.decode(msgspec.json.encode(result.summary.to_dict()))


def test_predictions_follow_from_the_stated_threshold_on_the_rare_class(imbalanced, monkeypatch):
    monkeypatch.setenv("COLUMNS", "10000")  # so that the summary is not wrapped
    result, _ = imbalanced
    summary, rows = result.summary, result.rows
    assert (summary.positive_class, summary.threshold) == (HOSTILE_NAME, pytest.approx(1 / 8))
    probabilities = rows[f"probability_{HOSTILE_NAME}"]
    assert ((rows.predicted == HOSTILE_NAME) == (probabilities > summary.threshold)).all()
    assert probabilities.between(summary.threshold, 0.5).any()
    assert "exceeds 0.125" in repr(result) and "exceeds 0.125" in result.methods
    assert summary.error == pytest.approx(100 * (1 - result.metrics.sensitivity.mean()))
    assert summary.error_ci[0] < summary.error < summary.error_ci[1] < summary.baseline_error
    assert summary.p_value == 1 / 40


@pytest.mark.parametrize(
    ("labels", "positive", "expected"),
    [
        (["b", "a", "a"], None, "b"),
        ([0, 1, 1], None, "1"),
        (["a", "b"], None, "b"),
        (["a", "b"], "A", "a"),
    ],
)
def test_positive_class(tmp_path, labels, positive, expected):
    frame = make_noise_frame(np.resize(labels, 30))
    options = FAST_OPTIONS | {"results_dir": tmp_path, "permutations": 0, "positive": positive}
    assert reproduce.run(frame, label="kind", **options).summary.positive_class == expected


def test_notebook_html_escapes_names(imbalanced):
    html = imbalanced[0]._repr_html_()
    assert "<script" not in html and html.count("&lt;script&gt;$x$&lt;/script&gt;") >= 2
    assert f"{imbalanced[0].summary.error:.1f}%" in html


def test_signature_is_exported_and_can_be_applied_by_its_size(three_classes):
    result, directory = three_classes
    columns = pd.read_csv(directory / "columns.csv", dtype={"highest_in": str})
    pd.testing.assert_frame_equal(result.columns, columns, check_dtype=False)
    assert (
        set(result.summary.signature) == set(columns.column[columns.selected]) == {"f0", "f1", "f2"}
    )
    assert columns.selection_frequency.tolist() == [1, 1, 1, 0, 0, 0]
    assert columns.importance.is_monotonic_decreasing and columns.q_value[:3].max() < 1e-6
    assert columns.set_index("column").highest_in[["f0", "f2"]].tolist() == ["1", "10"]
    new_frame = pd.DataFrame(3 * np.eye(3), columns=["f0", "f1", "f2"])
    model = reproduce.load("frame", features=3, results_dir=directory.parent)
    assert model.predict(new_frame).tolist() == [1, 2, 10]
    new_frame.to_csv(directory / "new.csv", index=False)
    arguments = ["--results-dir", str(directory.parent), str(directory / "new.csv"), "--features"]
    for command, header in ("predict", "predicted"), ("transform", "sparse-ist1,sparse-ist2"):
        assert CliRunner().invoke(main, [command, *arguments, "3"]).stdout.split()[0] == header
        assert CliRunner().invoke(main, [command, *arguments, "4"]).exit_code == 1  # lacks a column


def test_plots_draw_on_the_given_axes(three_classes):
    result, _ = three_classes
    plots = result.plot, result.plot_loadings, result.plot_roc, result.plot_confusion
    plots += result.plot_outliers, result.plot_feature
    for plot in plots:
        axes = Figure().subplots()
        assert plot(axes) is axes and axes.has_data()
    axes = result.plot(Figure().subplots(), reducer="LDA", color_by="fold")
    assert axes.get_title().startswith("LDA")
    assert [text.get_text() for text in axes.get_legend().get_texts()][:2] == ["0", "1"]
    assert result.plot(Figure().subplots(), color_by="f0").has_data()
    with pytest.raises(UsageError, match="'plate'"):
        result.plot(color_by="plate")


@pytest.mark.slow
def test_noise_has_no_evidence_of_signal_and_its_features_are_exported(tmp_path):
    result = run_on_frame(make_noise_frame(np.arange(80) % 2, 10), tmp_path)
    summary = result.summary
    assert summary.p_value > 0.05 and summary.auc_ci[0] < 0.5 < summary.auc_ci[1]
    assert [warning.kind for warning in summary.warnings] == ["no_signal"]
    assert len(result.columns) == 10
    with pytest.warns(ReproduceWarning) as caught:
        reproduce.load("frame", results_dir=tmp_path)
    assert [str(warning.message) for warning in caught] == [summary.warnings[0].message]


def test_suppressor_and_marker_lead_with_opposite_loadings(tmp_path):
    frame = make_noise_frame(np.arange(150) % 2, 8).rename(columns={"f6": "baseline"})
    frame["marker"] = frame.baseline + 0.1 * frame.pop("f7") + 0.5 * frame.kind
    first, second = run_on_frame(frame, tmp_path, permutations=0).columns.iloc[:2].itertuples()
    assert {first.column, second.column} == {"baseline", "marker"}
    assert first.loading_1 * second.loading_1 < 0


@pytest.mark.parametrize("is_confounded", [True, False])
@pytest.mark.slow
def test_only_a_plate_that_predicts_the_class_is_a_confounder(tmp_path, is_confounded):
    plates = np.random.RandomState(0).permutation(96) // 12
    labels = (plates + (np.arange(96) % 12 == 0)) % 2 if is_confounded else np.arange(96) % 2
    frame = make_noise_frame(labels, 10).assign(plate=[f"P{plate}" for plate in plates])
    frame.iloc[:, :10] += 2 * np.random.RandomState(1).normal(size=(8, 10))[plates]
    result = run_on_frame(frame, tmp_path, drop="plate", folds="random", permutations=0)
    warnings = [(w.columns, w.option) for w in result.summary.warnings if w.kind == "confounder"]
    assert warnings == [(("plate",), "--group plate")] * is_confounded


@pytest.mark.slow
def test_signal_within_four_studies_is_significant_despite_a_wide_interval(tmp_path):
    codes, studies = np.arange(96) % 3, np.arange(96) // 24
    frame = make_noise_frame(codes, 6).assign(study=studies)
    frame.iloc[:, :6] += (
        1.5 * np.eye(3, 6)[codes] + make_noise_frame(range(4), 6, 1).values[studies, :6]
    )
    result = run_on_frame(frame, tmp_path, group="study")
    assert result.summary.p_value <= 0.05 and result.summary.warnings == ()
    assert set(result.columns.column[:3]) == {"f0", "f1", "f2"}


def test_row_total_is_named_as_a_confounder(tmp_path):
    labels, rng = np.arange(60) % 2, np.random.RandomState(0)
    counts = rng.poisson(np.outer(1 + 2 * labels, rng.uniform(5, 50, 20)))
    frame = pd.DataFrame(counts).add_prefix("g").assign(kind=labels)
    warnings = run_on_frame(frame, tmp_path, permutations=0).summary.warnings
    assert [w.option for w in warnings if w.kind == "confounder"] == ["--normalize total"]


def test_arrays_give_the_same_run_as_a_labelled_frame(tmp_path):
    frame = make_noise_frame(np.arange(40) % 2).set_axis(["x1", "x2", "x3", "x4", "label"], axis=1)
    frame.index += 100
    frame["x1"] += 6 * frame.label
    X, y, groups = frame.iloc[:, :4], frame.label, np.arange(40) // 4
    options = FAST_OPTIONS | {"results_dir": tmp_path, "permutations": 0}
    expected = reproduce.run(frame.assign(group=groups), label="label", group="group", **options)
    for arguments in (X, y), (X.to_numpy(), y.to_numpy()), (X.to_numpy().tolist(), list(y)):
        result = reproduce.run(*arguments, group=groups, **options)
        assert result.n_missing == 0 and result.summary.to_dict() == expected.summary.to_dict()
    assert reproduce.run(X, y, group=groups, **options).rows.index.equals(X.index)
    assert list(X) == ["x1", "x2", "x3", "x4"]
    assert result.model.score(X.to_numpy(), y) > 0.9


@pytest.mark.parametrize(
    ("make_arguments", "message"),
    [
        (lambda X, y: (X, y[1:]), r"30 samples.*\(29,\)"),
        (lambda X, y: (X, y[::-1]), "different orders"),
        (lambda X, y: (X.assign(kind=y), y), "column 'kind'"),
        (lambda X, y: (X, "kind"), "label='kind'"),
        (lambda X, y: (X.f0.to_numpy(), y), r"\(30,\)"),
        (lambda X, y: (X.to_numpy(),), "ndarray"),
    ],
)
def test_invalid_arrays_are_rejected(tmp_path, make_arguments, message):
    frame = make_noise_frame(np.arange(30) % 2)
    with pytest.raises(UsageError, match=message):
        reproduce.run(*make_arguments(frame.iloc[:, :4], frame.kind), results_dir=tmp_path)


def test_too_few_permutations_are_no_evidence_against_a_signal(small_csv, cli):
    options = {"reducers": "none", "classifiers": "logistic", "permutations": 5}
    summary = reproduce.run(small_csv, label="kind", **options).summary
    assert summary.p_value == 1 / 6 and summary.warnings == ()
