"""Probabilities, figures, exported files and selected features."""

import io
import re
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from PIL import Image
from scipy.special import softmax
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

import reproduce
from reproduce.methods.baselines import Logistic
from reproduce.storage.store import Store
from reproduce.tabular.summary import load_summary

pytestmark = pytest.mark.usefixtures("cli")
FIXED_SVM_PARAMS = {"svm.C": 1, "svm.width": 1}


def make_blobs(n_samples, class_priors, separation=2.0, n_features=None, seed=0):
    """Return a frame of Gaussian classes, and each sample's true posterior probabilities."""
    rng = np.random.RandomState(seed)
    centers = separation * np.eye(len(class_priors), n_features or 4)
    codes = rng.choice(len(class_priors), n_samples, p=class_priors)
    X = centers[codes] + rng.normal(size=(n_samples, centers.shape[1]))
    true_probabilities = softmax(X @ centers.T + np.log(class_priors), axis=1)
    labels = np.array([2, 10, 30, *range(40, 60)])[codes]
    return pd.DataFrame(X).add_prefix("f").assign(kind=labels), true_probabilities


@pytest.mark.parametrize(
    "class_priors", [[0.85, 0.15], [0.4, 0.3, 0.3]], ids=["imbalanced", "three classes"]
)
@pytest.mark.parametrize(
    ("classifier", "tolerance"),
    [("svm", 0.07), ("logistic", 0.04), ("linear-svm", 0.05), ("lvq", 0.3), ("nn", 0.3)],
)
@pytest.mark.slow
def test_calibrated_probabilities_approach_true_posteriors(class_priors, classifier, tolerance):
    options = {"label": "kind", "reducers": "none", "classifiers": classifier}
    result = reproduce.run(make_blobs(400, class_priors)[0], **options)
    new_frame, true_probabilities = make_blobs(3000, class_priors, seed=1)
    model = result.model
    probabilities = model.predict_proba(new_frame)
    assert model.classes_.tolist() == sorted(set(new_frame.kind))
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_allclose(probabilities.mean(axis=0), class_priors, atol=0.05)
    assert (
        log_loss(new_frame.kind, probabilities)
        < log_loss(new_frame.kind, true_probabilities) + tolerance
    )


@pytest.mark.slow
def test_binary_run_has_auc_roc_figure_and_model_that_scikit_learn_can_calibrate(cli):
    frame, _ = make_blobs(200, [0.5, 0.5])
    result = reproduce.run(frame, label="kind", reducers="lda", dims=1, classifiers="logistic")
    folds = result.rows.groupby("fold")
    fold_aucs = [roc_auc_score(fold.kind == 2, fold.probability_2) for _, fold in folds]
    assert result.summary.auc == pytest.approx(np.mean(fold_aucs), abs=1e-6)
    cli("report", "--figures", "out")
    assert list(Path("out").glob("roc-*.png"))
    calibrated = CalibratedClassifierCV(result.model, cv=3).fit(frame, frame.kind)
    assert calibrated.score(frame, frame.kind) > 0.85


@pytest.mark.parametrize("shape", [(80, 5), (30, 200)])
@pytest.mark.parametrize(("n_classes", "class_weight"), [(2, None), (2, "balanced"), (3, None)])
def test_logistic_regression_matches_scikit_learn(shape, n_classes, class_weight):
    X, y = np.random.RandomState(0).normal(2, 1, shape), np.arange(shape[0]) % 5 % n_classes
    oracle = LogisticRegression(C=0.5, class_weight=class_weight, tol=1e-8, max_iter=10_000)
    model = Logistic(0.5, class_weight).fit(X, y)
    np.testing.assert_allclose(model.coef_, oracle.fit(X, y).coef_, atol=0.002)
    np.testing.assert_allclose(model.intercept_, oracle.intercept_, atol=0.03)


def make_expression_data(n_samples, seed):
    """Return a genes-by-samples table, with genes 0 to 9 informative, and its sample sheet."""
    rng, codes = np.random.RandomState(seed), np.arange(n_samples) % 3
    X = rng.normal(size=(300, n_samples))
    X[:10] += 3 * (np.arange(10)[:, None] % 3 == codes)
    names = [f"{seed:02}{number:02}" for number in range(n_samples)]
    table = pd.DataFrame(np.exp(X / 2).round(4), [f"g{gene}" for gene in range(300)], names)
    sheet = pd.DataFrame({"sample": names, "tumour": np.array(["BL", "EWS", "NB"])[codes]})
    return table.rename_axis("gene"), sheet


@pytest.mark.slow
def test_transposed_table_gives_identical_exports_and_predictions_in_cli_and_api(cli):
    table, sheet = make_expression_data(45, seed=0)
    new_frame, new_sheet = make_expression_data(12, seed=1)
    table.to_csv("genes.tsv.gz", sep="\t")
    sheet.to_csv("samples.csv", index=False)
    layout_options = "--transpose", "--samples", "samples.csv", "--label", "tumour"
    method_options = (
        "--reducers=sparse-ist,posterior",
        "--classifiers=svm",
        "--set=svm.C=1",
        "--features=5,10",
    )
    cli("run", "--train", "genes.tsv.gz", *layout_options, *method_options)
    cli("export", "out")
    cli("report", "--figures", "out", "--figure-format", "svg")
    figures = [path.read_text("utf-8") for path in Path("out").glob("classes-*.svg")]
    assert sorted(">sparse IST component 1 (" in svg for svg in figures) == [False, True]
    summary = load_summary(Store(), *Store().load_runs())
    signatures = {
        signature.max_features: summary.get_feature_names(signature.arrays.selected_features)
        for signature in summary.signatures
    }
    informative_genes = {f"g{gene}" for gene in range(10)}
    assert len(informative_genes & set(signatures[5])) == 5
    assert len(informative_genes & set(signatures[10])) >= 8
    size = summary.sparse_result.max_features
    selected_features = signatures[size]
    new_frame.loc[selected_features].to_csv("new.csv")
    stdout = cli("predict", "--features", size, "--probabilities", "new.csv").stdout
    predictions = pd.read_csv(io.StringIO(stdout), dtype={"sample": str})
    assert list(predictions)[:3] == ["sample", "predicted", "probability_BL"]
    assert predictions.predicted.tolist() == new_sheet.tumour.tolist()
    assert cli("predict", "--reducer", "sparse-ist", "--probabilities", "new.csv").stdout == stdout

    options = {"reducers": "sparse-ist,posterior", "classifiers": "svm", "set": "svm.C=1"}
    result = reproduce.run(
        table,
        transpose=True,
        samples=sheet,
        label="tumour",
        results_dir="python",
        name="genes",
        features=[5, 10],
        **options,
    )
    assert result.n_stored == 0
    rows = pd.read_csv("out/rows.csv", dtype={"sample": str})
    assert list(rows)[:4] + list(rows)[-6:] == [
        "row",
        "sample",
        "tumour",
        "predicted",
        "x",
        "y",
        "fold",
        "t2",
        "q_residual",
        "outlier",
    ]
    pd.testing.assert_frame_equal(
        result.rows.reset_index(drop=True), rows, check_dtype=False, atol=1e-4
    )
    pd.testing.assert_frame_equal(result.columns, pd.read_csv("out/columns.csv"), check_dtype=False)
    assert result.columns.set_index("column").highest_in[["g0", "g1"]].tolist() == ["BL", "EWS"]
    assert result.methods == Path("out/methods.md").read_text("utf-8")
    for term in "asinh", "5 stratified folds", "95% CI", "scikit-learn", "Tuerk":
        assert term in result.methods
    assert len(result.plot(Figure().subplots()).collections[0].get_offsets()) == 45
    assert result.plot_errors(Figure().subplots()).get_xlabel() == "dimension"

    joblib.dump(reproduce.load("genes", "sparse-ist", results_dir="python"), "model.joblib")
    unpickled_probabilities = joblib.load("model.joblib").predict_proba(
        new_frame.loc[selected_features].T
    )
    np.testing.assert_allclose(unpickled_probabilities, predictions.iloc[:, 2:], atol=1e-4)


@pytest.mark.slow
def test_shuffled_labels_do_not_beat_baseline_and_get_a_warning():
    table, sheet = make_expression_data(45, seed=0)
    frame = table.T.assign(kind=np.random.RandomState(0).permutation(sheet.tumour))
    result = reproduce.run(
        frame, label="kind", reducers="sparse-ist", classifiers="svm", set=FIXED_SVM_PARAMS
    )
    summary = load_summary(Store(), result.runs[0])
    assert summary.sparse_result and not summary.estimate.beats_baseline
    assert "no_signal" in [warning.kind for warning in result.summary.warnings]
    assert len(result.columns) == 300 and (result.columns.p_value < 0.05).mean() < 0.1


@pytest.mark.parametrize(("n_features", "is_expected"), [(49, False), (50, True)])
def test_default_plan_includes_sparse_ist_from_50_features(n_features, is_expected):
    frame, _ = make_blobs(60, [0.5, 0.5], n_features=n_features)

    def is_planned(method, **options):
        return method in repr(reproduce.run(frame, label="kind", dry_run=True, **options))

    assert is_planned("sparse-ist") == is_expected
    assert is_planned("lvq", classifiers="lvq") and not is_planned("lvq")


@pytest.mark.slow
def test_figure_formats_keep_text_fonts_and_resolution(cli, monkeypatch):
    frame, _ = make_blobs(60, [0.5, 0.5], separation=2.5)
    frame = frame.assign(
        kind=frame.kind.map({2: "桜", 10: "oak"}), name=[f"tree {n}" for n in range(60)]
    )
    # Only the recommended model's plot names its errors, so the experiment has no other model.
    Path("pls.toml").write_text(
        'title = "PLS"\nrecommend = true\n[[blocks]]\nreducers = ["pls"]\nclassifiers = ["svm"]\n'
    )
    result = reproduce.run(frame, label="kind", experiment="pls.toml", dims=2, set=FIXED_SVM_PARAMS)
    monkeypatch.setattr("reproduce.reporting.figures.rendering._find_font", lambda character: None)
    for file_format in "png", "svg", "pdf":
        invocation = cli("report", "--figures", "out", "--figure-format", file_format)
    assert re.search("font.*'桜'", invocation.stderr)
    stem = f"out/classes-frame-pls-{result.runs[0].short_id}"
    svg = Path(f"{stem}.svg").read_text("utf-8")
    assert ">out-of-fold scores<" in svg and "% of variance)<" in svg
    assert ">桜<" in svg and re.search(r">tree \d+<", svg)
    assert b"/FontFile2" in Path(f"{stem}.pdf").read_bytes()
    with Image.open(f"{stem}.png") as image:
        assert image.info["dpi"][0] == pytest.approx(300, abs=0.1) and image.width >= 1300
    stderr = cli("report", "--output", "plot.pdf", code=2).stderr
    assert re.search(r"plot\.pdf.*\.html", stderr)
