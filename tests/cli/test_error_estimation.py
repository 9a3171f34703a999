"""Error estimates and model selection on tables that can bias them."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from stored_results import parse_csv_rows

import reproduce
from reproduce.stats.estimates import BALANCED, SIGNIFICANCE_LEVEL
from reproduce.storage.store import Store
from reproduce.tabular.summary import load_summary

FIXED_SVM_OPTIONS = "--set", "svm.C=10", "--set", "svm.width=1"


def make_frame(labels, separation=0.0, n_features=4, seed=0):
    X = np.random.RandomState(seed).normal(size=(len(labels), n_features))
    X[np.arange(len(labels)), labels % n_features] += separation
    return pd.DataFrame(X).add_prefix("f").assign(kind=[f"c{label}" for label in labels])


def run_on_frame(cli, frame, *options, name="my"):
    frame.to_csv(f"{name}.csv", index=False)
    return cli("run", "--train", f"{name}.csv", "--label", "kind", *options)


def compute_svm_errors(cli, frame, *options, name="my", column="error"):
    """Run PCA and IST with the SVM, and return the results' CSV `column` by reducer."""
    run_on_frame(
        cli,
        frame,
        "--classifiers=svm",
        "--dims=2",
        "--reducers=pca,ist",
        *FIXED_SVM_OPTIONS,
        *options,
        name=name,
    )
    rows = parse_csv_rows(cli("table", "--dataset", name, "--format", "csv").stdout)
    return {row["reducer"]: float(row[column]) for row in rows if row["status"] == "done"}


def load_latest_summary(dataset="my"):
    store = Store()
    return load_summary(store, *store.latest_runs(dataset))


CLEAN_FRAME = make_frame(np.arange(150) % 3, separation=3.5)


def test_sentinel_value_and_rounding_noise_barely_change_errors(cli):
    clean_errors, sentinel_frame = compute_svm_errors(cli, CLEAN_FRAME), CLEAN_FRAME.copy()
    assert max(clean_errors.values()) < 8
    sentinel_frame.iloc[40, :4] = -9999
    declared_errors = compute_svm_errors(cli, sentinel_frame, "--missing", -9999, name="declared")
    assert declared_errors == pytest.approx(clean_errors, abs=3)
    undeclared_errors = compute_svm_errors(cli, sentinel_frame, name="sentinel")
    # PCA is exempt, as the outlier dominates its first component.
    assert undeclared_errors | {"pca": clean_errors["pca"]} == pytest.approx(clean_errors, abs=3)
    rounding_frame = CLEAN_FRAME.assign(constant=np.resize([0.3, 0.1 + 0.2], 150))
    assert compute_svm_errors(cli, rounding_frame, name="noise") == pytest.approx(
        clean_errors, abs=0.7
    )


def test_row_number_column_is_dropped_unless_kept(cli):
    frame = make_frame(np.arange(150) // 50).assign(Id=range(1, 151))
    assert min(compute_svm_errors(cli, frame).values()) > 55
    assert load_latest_summary().run.schema.find_column("left out").name == "Id"
    assert "'Id'" in cli("table").stdout
    assert compute_svm_errors(cli, frame, "--keep", "Id")["ist"] < 10


def test_duplicate_rows_stay_in_one_fold(cli):
    frame = pd.concat([make_frame(np.arange(60) % 3)] * 4)
    assert min(compute_svm_errors(cli, frame, "--set", "ist.degree=3").values()) > 50


def make_grouped_frame(n_groups, group_size=8):
    """Return near-duplicate samples for each subject, with features independent of the class."""
    subject = np.arange(n_groups * group_size) // group_size
    frame = make_frame(subject % 2, n_features=6).assign(subject=[f"s{index}" for index in subject])
    centers = np.random.RandomState(1).normal(size=(n_groups, 6))
    frame.iloc[:, :6] = 0.1 * frame.iloc[:, :6] + centers[subject]
    return frame


def test_groups_stay_in_one_fold_and_widen_confidence_interval(cli):
    frame = make_grouped_frame(30)
    assert compute_svm_errors(cli, frame, "--drop", "subject", "--folds", "random")["none"] < 5
    assert compute_svm_errors(cli, frame, "--group", "subject")["none"] > 30
    low, high = (
        compute_svm_errors(cli, frame, "--group", "subject", column=f"interval_{end}")["none"]
        for end in ("low", "high")
    )
    assert high - low > 25  # the effective sample size is near 30, not 240


@pytest.mark.parametrize("n_test_groups", [1, 15])
def test_test_set_confidence_interval_reflects_group_count(cli, n_test_groups):
    frame = make_grouped_frame(30 + n_test_groups, group_size=20)
    frame[600:].to_csv("test.csv", index=False)
    options = (
        "--test=test.csv",
        "--group=subject",
        "--reducers=pca",
        "--dims=2",
        *FIXED_SVM_OPTIONS,
    )
    run_on_frame(cli, frame[:600], *options)
    estimate = load_latest_summary().estimate
    assert estimate.high - estimate.low > 30  # 300 independent samples would give 11
    cli("report")


def test_imbalanced_classes_use_balanced_error_and_class_weights(cli):
    is_minority = np.arange(500) % 25 == 0
    frame = make_frame(is_minority.astype(int))
    frame["f0"] += 2 * is_minority
    run_on_frame(cli, frame, "--reducers", "lda", "--dims", 1)
    summary = load_latest_summary()
    assert summary.run.metric == BALANCED
    assert summary.estimate.value < 35 and summary.estimate.baseline == pytest.approx(50)
    minority_frame = make_frame(np.ones(200, int), seed=1).assign(f0=lambda rows: rows.f0 + 2)
    assert (reproduce.load("my").predict(minority_frame) == "c1").mean() > 0.6
    table_text = cli("table").stdout
    assert "test balanced error" in table_text and re.search(
        r"majority class +\| +50.00", table_text
    )
    options = "--reducers", "lda", "--dims", 1
    unweighted_errors = compute_svm_errors(
        cli, frame, *options, "--metric", "error", column="balanced_error"
    )
    weighted_errors = compute_svm_errors(cli, frame, *options, column="balanced_error")
    assert unweighted_errors["lda"] > weighted_errors["lda"] + 5


def test_feature_equal_to_label_gives_zero_error(cli):
    labels = np.arange(150) % 3
    run_on_frame(
        cli, make_frame(labels).assign(f0=labels), "--reducers=lda", "--classifiers=nn", "--dims=1"
    )
    assert parse_csv_rows(cli("table", "--format", "csv").stdout)[-1]["error"] == "0.0"


def test_lda_shrinkage_search_lowers_error_with_many_features(cli):
    frame = make_frame(np.arange(150) % 3, n_features=90)
    frame.iloc[:, :90] += 0.6 * np.eye(3)[np.arange(150) % 3].repeat(30, axis=1)
    shrinkage_error = compute_svm_errors(cli, frame, "--reducers", "lda")["lda"]
    unshrunk_errors = compute_svm_errors(cli, frame, "--reducers=lda", "--set=lda.shrinkage=0")
    assert shrinkage_error + 15 < unshrunk_errors["lda"]


def test_classes_with_one_or_two_samples_fail_no_configuration(cli):
    invocation = run_on_frame(
        cli,
        make_frame(np.repeat(range(4), [30, 30, 2, 1]), 4),
        "--reducers=lda,pls,ist",
        "--dims=3",
        *FIXED_SVM_OPTIONS,
    )
    stored_run = load_latest_summary().run
    assert (stored_run.n_train, stored_run.n_test) == (63, 62)  # all but the singleton class
    assert "Never tested: 1 " in invocation.stderr


@pytest.mark.parametrize(
    ("frame", "options", "code", "pattern"),
    [
        (make_frame(np.arange(20) % 2, n_features=50), ["--dims", 30], 2, r"\b12 .*\b30\b"),
        (
            make_frame(np.arange(20) % 2).assign(site=np.arange(20) // 10),
            ["--group", "site"],
            1,
            "--label and --group",
        ),
    ],
)
def test_too_few_samples_or_groups_fail_before_results_are_written(
    cli, frame, options, code, pattern
):
    frame.to_csv("my.csv", index=False)
    stderr = cli("run", "--train", "my.csv", "--label", "kind", *options, code=code).stderr
    assert re.search(pattern, stderr)
    assert not Path("results").exists()


def test_large_table_uses_one_test_fold_and_tunes_on_subsample(cli):
    make_frame(np.arange(300) % 3, 3).to_csv("my.csv", index=False)
    split_line = "split = { cross_validate_up_to = 100, tuning_rows = 50 }\n"
    Path("custom.toml").write_text(split_line + cli("show", "holdout").stdout)
    cli("run", "--experiment=custom.toml", "--train=my.csv", "--label=kind", "--reducers=lda")
    table_text = cli("table").stdout
    summary = load_latest_summary()
    assert summary.run.test_scheme == "one fold"
    assert (summary.run.n_train, summary.run.n_test) == (300, 60)
    assert max(result.get_metric("tuning_rows") or 0 for result in summary.results) == 50
    assert re.search(r": 300 \D+ 60 ", table_text) and "at most 50 " in table_text
    assert "300 of these 300" in cli("predict", "--dataset", "my", "my.csv").stderr


@pytest.mark.slow
@pytest.mark.parametrize("n_features", [3, 300])
def test_nested_error_is_at_chance_level_without_signal(cli, n_features):
    nested_errors, minimum_errors, n_chance_level = [], [], 0
    for seed in range(6):
        frame = make_frame(np.arange(100) % 2, n_features=n_features, seed=seed)
        name = f"noise{seed}"
        options = "--reducers", "pca,lda,pls", "--classifiers", "svm,nn", *FIXED_SVM_OPTIONS
        run_on_frame(cli, frame, *options, "--permutations=0", name=name)
        estimate = load_latest_summary(name).estimate
        nested_errors.append(estimate.value)
        n_chance_level += not estimate.beats_baseline
        rows = parse_csv_rows(cli("table", "--dataset", name, "--format", "csv").stdout)
        minimum_errors.append(min(float(row["error"]) for row in rows if row["error"]))
    assert np.mean(nested_errors) == pytest.approx(50, abs=5)
    assert np.mean(minimum_errors) < np.mean(nested_errors) - 3  # the selection bias
    assert n_chance_level >= 5


def test_smallest_equivalent_model_has_one_dimension(cli):
    labels = np.arange(200) % 2
    frame = make_frame(labels, n_features=3).assign(
        redundant=np.random.RandomState(1).normal(size=200)
    )
    frame[["f0", "redundant"]] += 8 * labels[:, None]  # the first component separates the classes
    run_on_frame(cli, frame, "--reducers", "pca", "--dims", "1-3", "--classifiers", "svm")
    smallest = load_latest_summary().selection.smallest
    assert (smallest.reducer, smallest.dim) == ("pca", 1)


@pytest.mark.slow
def test_summary_recovers_informative_dimensions_and_features(cli):
    frame = make_frame(np.arange(300) % 3, separation=2.5, n_features=60)
    stdout = run_on_frame(cli, frame, "--reducers", "pca,lda", "--classifiers", "nn").stdout
    summary = load_latest_summary()
    assert (summary.recommended.reducer, summary.recommended.dim) == ("lda", 2)
    assert summary.selection.smallest is summary.recommended
    reduced_error, unreduced_error, p_value = summary.reduction_comparison
    assert reduced_error < unreduced_error and p_value < SIGNIFICANCE_LEVEL
    assert summary.estimate.beats_baseline
    assert "reproduce predict --dataset=my" in stdout
    cli("report")
    feature_table = Path("report.html").read_text("utf-8").split('-columns">')[1]
    assert set(re.findall(r'class="label">(f\d+)<', feature_table)[:3]) == {"f0", "f1", "f2"}
