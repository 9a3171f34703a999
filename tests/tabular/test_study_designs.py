"""Whole runs on each kind of study design, and their statistics recomputed from the exports."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import brentq
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.preprocessing import scale

import reproduce
from reproduce.methods.registry import METHODS

LOGISTIC = {"reducers": "none", "classifiers": "logistic", "set": {"logistic.C": 1}}
pytestmark = pytest.mark.usefixtures("cli")


def make_frame(labels, subjects=None, shift=0.0, n_features=6, replicate_noise=0.3):
    """Return features that vary by subject and by unit. The class shifts the first three."""
    rng, size = np.random.RandomState(0), (len(labels), n_features)
    X = rng.normal(size=size)
    if subjects is not None:
        units = pd.factorize(subjects * 10 + labels)[0]
        X = X[units] + rng.normal(size=size)[subjects] + replicate_noise * rng.normal(size=size)
    X[:, :3] += shift * labels[:, None]
    frame = pd.DataFrame(X).add_prefix("g").assign(kind=labels)
    return frame if subjects is None else frame.assign(subject=subjects)


def run_frame(frame, **options):
    group = "subject" if "subject" in frame else None
    return reproduce.run(frame, label="kind", group=group, quiet=True, **LOGISTIC | options)


def get_warning_kinds(result):
    return [warning.kind for warning in result.summary.warnings]


def compute_wilson_bounds(rate, size):
    def compute_excess(bound):
        return abs(bound - rate) - stats.norm.ppf(0.975) * (bound * (1 - bound) / size) ** 0.5

    return [100 * brentq(compute_excess, *bracket) for bracket in [(0, rate), (rate, 1)]]


INDICES = np.arange(120)


@pytest.mark.parametrize(
    ("labels", "subjects", "test_name"),
    [
        (1 * (INDICES % 5 == 0), None, "Kruskal-Wallis"),
        (INDICES % 35 % 2, INDICES % 35, "Kruskal-Wallis"),
        (INDICES % 3, INDICES // 6, "Friedman"),
    ],
    ids=["imbalanced", "one-class groups", "paired with replicates"],
)
@pytest.mark.usefixtures("blank_figures")
def test_exported_statistics_follow_from_the_methods_text(cli, labels, subjects, test_name):
    frame = make_frame(labels, subjects, shift=0.5)
    table = run_frame(frame, permutations=19).table
    cli("export", "out")
    summary = json.loads(Path("out/summary.json").read_text("utf-8"))
    methods = Path("out/methods.md").read_text("utf-8").replace("\\", "")
    rows, columns = pd.read_csv("out/rows.csv"), pd.read_csv("out/columns.csv", index_col="column")
    X, rows["subject"] = frame.filter(like="g"), INDICES if subjects is None else subjects

    assert "the lesser of 1 / Σ(w²/n)" in methods
    assert ("(Σm)² / Σm²" in methods) == (subjects is not None)
    rates = (rows.predicted != rows.kind).groupby(rows.kind).mean()
    unit_sizes = rows.groupby(["kind", "subject"]).size()
    sizes = unit_sizes.groupby("kind").agg(lambda m: m.sum() ** 2 / (m**2).sum())
    is_balanced = summary["metric"] == "balanced"
    weights = 1 / len(rates) if is_balanced else rows.kind.value_counts(normalize=True)
    error, terms = (weights * rates).sum(), weights**2 / sizes
    size = min(1 / terms.sum(), error * (1 - error) / (terms * rates * (1 - rates)).sum())
    size /= float(re.search(r"every sample size was divided by ([\d.]+),", methods)[1])
    assert is_balanced == (subjects is None) and summary["n_units"] == len(unit_sizes)
    assert summary["error"] == pytest.approx(100 * error)
    assert summary["error_ci"] == pytest.approx(compute_wilson_bounds(error, size))
    if not is_balanced:  # the table has the interval of the unweighted error
        cell = table.loc[0, ["interval_low", "interval_high"]].tolist()
        assert cell == pytest.approx(summary["error_ci"], abs=0.01)

    assert "p is (b + 1) / (N + 1)" in methods and "balanced class weights" in methods
    deviations = X - X.median()
    preprocessed = scale(np.arcsinh(deviations / (2 * deviations.abs().median())))
    model = LogisticRegression(class_weight="balanced")
    predicted = cross_val_predict(model, preprocessed, labels, cv=PredefinedSplit(rows.fold))
    observed = 100 * (1 - balanced_accuracy_score(labels, predicted))
    assert summary["observed_error"] == pytest.approx(observed, abs=0.9)  # one borderline sample
    n_extreme = sum(null <= summary["observed_error"] for null in summary["null_errors"])
    assert summary["p_value"] == (n_extreme + 1) / 20 and len(summary["null_errors"]) == 19

    assert f"{test_name} test for numbers" in methods
    test = stats.friedmanchisquare if test_name == "Friedman" else stats.kruskal
    means = X.groupby([rows.kind, rows.subject]).mean()
    p_values = [test(*(means[k][code] for code in rates.index)).pvalue for k in columns.index]
    np.testing.assert_allclose(columns.p_value, p_values, rtol=1e-5)
    np.testing.assert_allclose(columns.q_value, stats.false_discovery_control(p_values), rtol=1e-5)

    text, references = methods.split("## References")
    citations = re.findall(r"(?:\(|; )([A-Z][\w-]+)(?: and [\w-]+)?, (\d{4})", text)
    assert len(citations) >= 12
    for author, year in citations:
        assert re.search(f"{author}.*{year}", references)


def test_every_builtin_method_of_a_default_run_has_a_reference():
    names = "lda", "pca", "pls", "ist", "mac", "sparse-ist", "svm", "logistic", "boosting", "lvq"
    assert [name for name in names if not METHODS[name].reference] == []


@pytest.mark.parametrize("subjects", [None, np.arange(120) // 3])
def test_class_that_no_fold_can_test_takes_no_part_in_any_test(subjects):
    units = INDICES if subjects is None else subjects
    frame = make_frame(np.where(units == 0, 2, units % 2), subjects)
    frame.loc[units == 0, "g0"] = 50
    result = run_frame(frame)
    assert result.summary.p_value > 0.05 and get_warning_kinds(result) == ["no_signal"]
    assert result.summary.n_units == units.max()
    means = frame[units > 0].groupby(units[units > 0]).mean()
    expected = stats.kruskal(*(means.g0[means.kind == code] for code in (0, 1))).pvalue
    assert result.columns.set_index("column").p_value["g0"] == pytest.approx(expected, rel=1e-5)


def test_partly_paired_design_is_tested_within_its_pairs_and_checked_for_batches():
    indices = np.arange(85)
    labels = np.where(indices < 40, indices % 2, 1)
    frame = make_frame(labels, np.where(indices < 40, indices // 2, indices - 20), shift=3)
    frame = frame.assign(batch=2 * labels + indices // 2 % 2, site=frame.subject % 7 * 1.5)
    result = run_frame(frame, drop="batch", permutations=0)
    columns = result.columns.set_index("column")
    assert columns.q_value[["g0", "g1", "g2"]].max() < 0.01 < columns.q_value["g3"]
    assert pd.isna(columns.p_value["site"])  # it never differs within a pair
    assert [warning.columns for warning in result.summary.warnings] == [("batch",)]


def test_six_animals_are_too_few_for_a_verdict():
    subjects = np.arange(60) % 6
    result = run_frame(make_frame(subjects % 2, subjects, shift=20))
    assert (result.summary.error, result.summary.p_value) == (0, 0.1)
    assert get_warning_kinds(result) == ["few_units"] and "No evidence" not in str(result)
    assert "p cannot fall below 0.1" in str(result) and "6 among 60 test samples" in str(result)
    assert "only 1 of 5 folds" in str(result)


def test_weak_signal_in_a_rare_class_gets_no_warning():
    frame = make_frame(1 * (np.arange(600) % 15 < 4), shift=0.35, n_features=3)
    result = run_frame(frame.sample(frac=1, random_state=0), permutations=0)
    assert result.summary.error_ci[1] > result.summary.baseline_error
    assert result.summary.p_value is None and get_warning_kinds(result) == []
    assert run_frame(frame.sample(frac=1, random_state=0), permutations=99).summary.p_value == 0.01


def test_calibration_on_few_studies_keeps_the_classifiers_decisions():
    """The studies' class proportions differ, so biases fitted on three mislead in the fourth."""
    studies = np.arange(160) // 40
    labels = 1 * (np.arange(160) % 40 < np.array([34, 6, 30, 10])[studies])
    frame = make_frame(labels, studies, shift=1, replicate_noise=2)
    result = run_frame(frame, permutations=0)
    assert (result.model.predict(frame) == (result.model.decision_function(frame) > 0)).all()


@pytest.mark.parametrize(
    ("common", "rare", "positive"),
    [
        ("tumor", "non-tumor", "tumor"),
        ("affected", "unaffected", "affected"),
        ("healthy", "unhealthy", "unhealthy"),
        ("unstable", "novel", "novel"),
    ],
)
def test_negated_class_is_not_the_positive_one(common, rare, positive):
    frame = make_frame(1 * (np.arange(40) % 5 < 2))
    frame["kind"] = np.where(frame.kind, rare, common)
    assert run_frame(frame, permutations=0).summary.positive_class == positive
