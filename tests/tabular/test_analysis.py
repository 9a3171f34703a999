import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from scipy.stats import false_discovery_control
from sklearn.datasets import dump_svmlight_file

import reproduce
from reproduce.storage.store import Store
from reproduce.tabular.analysis import compute_loadings, load_analysis, storing
from reproduce.tabular.summary import load_summary

LOGISTIC = {"reducers": "none", "classifiers": "logistic", "set": {"logistic.C": 10}}
SVM = {"classifiers": "svm", "set": {"svm.C": 10, "svm.width": 1}}


def make_suppressor_frame(row_count=100, seed=0):
    """`marker` predicts the class once `baseline` is subtracted. The rest is noise."""
    rng = np.random.RandomState(seed)
    labels, baseline = rng.permutation(row_count) % 2, rng.normal(size=row_count)
    marker = baseline + labels + 0.2 * rng.normal(size=row_count)
    noise = np.where(np.arange(row_count) % 9, rng.normal(size=row_count), np.nan)
    colour = rng.choice(["red", "blue"], row_count)
    return pd.DataFrame(
        {"noise": noise, "colour": colour, "baseline": baseline, "marker": marker, "kind": labels}
    )


@pytest.fixture
def analyze(cli, tmp_path):
    """Return a function that runs on a table, and returns the run and its analysis."""

    def run_table(train, **options):
        options = {"label": "kind", "permutations": 0} | options
        [run] = reproduce.run(train, results_dir=tmp_path, quiet=True, **options).runs
        return run, load_analysis(Store(tmp_path), run)

    return run_table


def test_suppressor_is_important_without_a_univariate_effect(analyze, tmp_path):
    frame = make_suppressor_frame()
    run, analysis = analyze(frame, **LOGISTIC, permutations=9)
    assert analysis.ranking[:2].tolist() == [3, 2]
    assert analysis.importances[:2].max() < 0.15 and analysis.importances[2] > 0.3
    assert analysis.p_values[3] < 0.001 and analysis.p_values[2] > 0.05
    np.testing.assert_allclose(analysis.q_values, false_discovery_control(analysis.p_values))
    assert analysis.highest_classes[[1, 3]].tolist() == [-1, 1]

    summary = load_summary(Store(tmp_path), run)
    loadings = compute_loadings(summary.recommended)
    values = dict(zip(loadings.names, loadings.values[:, 0], strict=True))
    assert values["baseline"] < 0 < values["marker"] and loadings.classes == (1,)
    assert loadings.features.tolist() == [0, 0, 1, 1, 2, 3] and "colour=red" in values

    test = analysis.permutation_test
    assert (test.p_value, test.scheme, test.null_model) == (0.1, "samples", "selected")
    assert 40 < np.mean(test.null_errors) < 60


def test_loadings_reproduce_the_reducer_and_a_test_set_needs_no_refit(analyze, tmp_path):
    train, test = make_suppressor_frame(), make_suppressor_frame(40, seed=1)
    run, analysis = analyze(train, test=test, reducers="lda", dims=1, **SVM, permutations=None)
    assert set(analysis.ranking[:2]) == {2, 3}
    assert (analysis.permutation_test.null_model, analysis.permutation_test.p_value) == (
        "fixed",
        0.005,
    )
    model = reproduce.load(run.dataset, results_dir=tmp_path)
    loadings = compute_loadings(load_summary(Store(tmp_path), run).recommended)
    expected = np.asarray(model[:-2].transform(test)) @ loadings.values
    assert np.ptp(np.asarray(model[:-1].transform(test)) - expected) < 1e-6


def test_interaction_is_found_in_sparse_input(analyze, tmp_path):
    X = np.random.RandomState(0).normal(size=(150, 5))
    dump_svmlight_file(X, X[:, 1] * X[:, 3] > 0, str(path := tmp_path / "xor.svm"))
    run, analysis = analyze(path, label=None, reducers="none", **SVM, permutations=99)
    assert set(analysis.ranking[:2]) == {1, 3} and np.sort(analysis.importances)[-3] < 0.5
    assert analysis.permutation_test.p_value <= 0.01
    assert compute_loadings(load_summary(Store(tmp_path), run).recommended) is None


def test_six_separated_groups_are_weak_evidence(analyze):
    groups = np.arange(48) % 6
    X = np.random.RandomState(0).normal(size=(48, 2)) + 9 * (groups % 2)[:, None]
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(kind=groups % 2, subject=groups)
    _, analysis = analyze(frame, group="subject", reducers="none", **SVM, permutations=None)
    test = analysis.permutation_test
    assert (test.observed, test.scheme, analysis.univariate_unit) == (0, "groups", "groups")
    assert test.is_exhaustive and test.p_value == 0.1  # six groups can be split in 10 ways


def test_default_test_refits_the_selected_model_or_is_skipped(analyze, monkeypatch):
    monkeypatch.undo()  # the `cli` fixture lowers the default number of permutations
    X = np.random.RandomState(0).normal(size=(160, 200))
    frame = pd.DataFrame(X).add_prefix("f").assign(kind=np.arange(160) % 2)
    test = analyze(frame[:40], **LOGISTIC, permutations=None)[1].permutation_test
    assert (test.null_model, len(test.null_errors)) == ("selected", 99)
    assert test.p_value > 0.05 and 45 < np.mean(test.null_errors) < 55
    frame.iloc[:, :50] += frame[["kind"]].to_numpy()
    assert analyze(frame, **LOGISTIC, permutations=None)[1].permutation_test is None


def test_importance_of_a_linear_model_is_its_mean_absolute_contribution(analyze):
    train, test = (
        make_suppressor_frame(80, seed).drop(columns=["colour", "noise"]) for seed in (0, 1)
    )
    run, analysis = analyze(train, test=test, **LOGISTIC)
    model = reproduce.load(run.dataset, results_dir=".")
    expected = np.abs(np.asarray(model[:-1].transform(test)) * model[-1].coef_).mean(axis=0)
    np.testing.assert_allclose(analysis.importances, expected / expected.max())


def test_analysis_is_stored_by_content(analyze, tmp_path, monkeypatch):
    calls, compute = [], storing.compute_analysis
    monkeypatch.setattr(
        storing, "compute_analysis", lambda *args: calls.append(args) or compute(*args)
    )
    frame, store = make_suppressor_frame(40), Store(tmp_path)
    run, first = analyze(frame, **LOGISTIC)
    assert analyze(frame, **LOGISTIC)[0] == run and len(calls) == 1
    _, forced = analyze(frame, **LOGISTIC, force=True)
    assert len(calls) == 2 and forced.importances.tolist() == first.importances.tolist()

    store.get_record_path(run.analysis_key).with_suffix(".npz").write_bytes(b"damaged")
    assert load_analysis(store, run) is None
    assert analyze(frame, **LOGISTIC)[1] and len(calls) == 3

    other, _ = analyze(frame, **LOGISTIC, seeds=1)
    store.delete_run(other)
    assert load_analysis(store, store.load_runs()[0])
    assert not store.get_record_path(other.analysis_key).exists()


def test_analysis_follows_the_selected_model(analyze, tmp_path):
    frame, options = make_suppressor_frame(60), {"dims": 1, **SVM}
    before, _ = analyze(frame, reducers="pca", **options)
    after, analysis = analyze(frame, reducers="lda", **options)
    assert before.id == after.id and set(analysis.ranking[:2]) == {2, 3}
    assert load_analysis(Store(tmp_path), before) is None
    assert load_analysis(Store(tmp_path), replace(after, analysis_key=None)) is None
    # This command does not plan the selected task.
    assert set(analyze(frame, reducers="pca", **options, force=True)[1].ranking[:2]) == {2, 3}


def test_failed_analysis_leaves_the_results(analyze, tmp_path, monkeypatch):
    monkeypatch.setattr(storing, "compute_analysis", lambda *_: 1 / 0)
    run, analysis = analyze(make_suppressor_frame(40), **LOGISTIC)
    assert analysis is None and load_summary(Store(tmp_path), run).estimate.value < 25
