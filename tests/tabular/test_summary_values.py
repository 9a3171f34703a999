"""The values of a `Summary`: dependent samples, leakage, baselines and model selection."""

import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import reproduce
from reproduce.reporting.tables.summary import make_summary_section
from reproduce.results.names import describe_run
from reproduce.stats.estimates import SIGNIFICANCE_LEVEL
from reproduce.storage.store import Store
from reproduce.tabular.summary import load_summary

FAST_OPTIONS = {"reducers": "lda", "dims": 1, "classifiers": "svm", "label": "kind"}
pytestmark = pytest.mark.usefixtures("cli")


def make_noise_frame(labels, n_features=6, seed=0):
    X = np.random.RandomState(seed).normal(size=(len(labels), n_features))
    return pd.DataFrame(X).add_prefix("f").assign(kind=labels)


def summarize_run(frame, **options):
    return load_summary(Store(), reproduce.run(frame, **options).runs[0])


def make_random_walk():
    return make_noise_frame(np.zeros(400), 8).cumsum().assign(kind=np.arange(400) // 20 % 2)


def make_repeated_measurements():
    frame = make_noise_frame(np.arange(20) % 2, 15).loc[np.arange(20).repeat(6)]
    frame.iloc[:, :15] += (
        0.15 * make_noise_frame(frame.kind.to_numpy(), 15, seed=1).iloc[:, :15].to_numpy()
    )
    return frame


def make_replicated_rows():
    return pd.concat(
        [make_noise_frame(np.arange(60) % 2, 8).assign(replicate=number) for number in (1, 2, 3)]
    )


@pytest.mark.parametrize(
    "make_frame", [make_random_walk, make_repeated_measurements, make_replicated_rows]
)
@pytest.mark.slow
def test_dependent_samples_without_signal_do_not_beat_baseline(make_frame):
    summary = summarize_run(make_frame(), **FAST_OPTIONS)
    assert summary.estimate.value > 30 and not summary.estimate.beats_baseline
    if make_frame is not make_replicated_rows:
        assert summary.run.n_blocks == 10
        assert summarize_run(make_frame(), folds="random", **FAST_OPTIONS).estimate.value < 20


@pytest.mark.parametrize("leaked_values", [[0, 1], ["stay", "go"], [np.nan, 1]])
def test_feature_that_encodes_label_is_reported_as_leakage(leaked_values):
    frame = make_noise_frame(np.arange(150) % 2).assign(outcome=leaked_values * 75)
    summary = summarize_run(frame, **FAST_OPTIONS)
    assert summary.estimate.beats_baseline
    assert summary.find_leaking_features() == ["outcome"]


def test_jointly_predictive_features_are_not_reported_as_leakage():
    frame = make_noise_frame(np.arange(300) % 2)
    frame.iloc[:, :6] += 1.2 * frame[["kind"]].to_numpy()
    summary = summarize_run(frame, **FAST_OPTIONS)
    assert summary.estimate.beats_baseline
    assert summary.find_leaking_features() == []


def test_feature_that_is_merely_as_good_as_the_model_is_not_reported_as_leakage():
    frame = make_noise_frame(np.arange(200) % 2)
    frame["f0"] += 2.5 * frame.kind
    summary = summarize_run(frame, **FAST_OPTIONS)
    assert summary.analysis.univariate_errors[0] <= summary.estimate.value + 1
    assert summary.find_leaking_features() == []


def test_collinear_noise_features_get_low_importance():
    frame = make_noise_frame(np.arange(150) % 2, 4)
    height = (170 + 10 * frame.pop("f3")).round(1)
    frame = frame.assign(
        marker=frame.pop("f2") + 2 * frame.kind, cm=height, inches=(height / 2.54).round(1)
    )
    features = reproduce.run(
        frame, **FAST_OPTIONS | {"set": {"lda.shrinkage": 0}}
    ).columns.set_index("column")
    assert features.index[0] == "marker" and features.highest_in["marker"] == "1"
    assert features.importance["cm"] < 0.3


def test_boosting_is_compared_with_the_selected_model_and_is_no_baseline_for_reducing():
    frame = make_noise_frame(np.zeros(600), 10)
    frame["kind"] = np.floor(frame.f0 * 2) % 2  # stripes along one feature
    summary = summarize_run(frame, label="kind", reducers="lda", dims=1)
    [boosting] = (result for result in summary.unreduced if result.classifier == "boosting")
    _, unreduced_error, p_value = summary.reduction_comparison
    assert unreduced_error > boosting.estimate.value + 10 and p_value > SIGNIFICANCE_LEVEL
    assert [estimate for estimate, _ in summary.find_better_boosting()] == [boosting.estimate]
    with pytest.raises(reproduce.errors.ReproduceError, match=r"^boosting .* not stored"):
        reproduce.load("frame", classifier="boosting")


def test_simplest_model_is_selected_unless_validation_loss_is_higher():
    linear_frame = make_noise_frame(np.arange(200) % 2)
    linear_frame["f0"] += 9 * linear_frame.kind
    radial_frame = make_noise_frame(np.zeros(300), 2).assign(
        kind=lambda df: df.f0**2 + df.f1**2 > 1.4
    )
    options = {"label": "kind", "reducers": "lda", "dims": 1, "classifiers": "svm,logistic"}
    for frame, expected_classifier in (linear_frame, "logistic"), (radial_frame, "svm"):
        recommended = summarize_run(frame, **options).recommended
        assert (recommended.reducer, recommended.classifier) == ("none", expected_classifier)


def test_report_attributes_its_estimates_and_states_fold_count(cli):
    frame = make_noise_frame(np.arange(180) % 3).assign(site=np.arange(180) // 60)
    frame["f0"] += np.array([0, 4, 14])[frame.kind]
    summary = summarize_run(
        frame, **FAST_OPTIONS | {"group": "site", "reducers": "lda,pls", "dims": [1, 2]}
    )
    pair_counts = np.triu(summary.confusion_matrix + summary.confusion_matrix.T, 1)
    assert pair_counts[0, 1] > max(1, pair_counts[0, 2], pair_counts[1, 2])
    assert summary.run.n_folds == 3
    cli("report")
    page = html.unescape(Path("report.html").read_text("utf-8"))
    assert describe_run(summary.run) in page
    fold_count_pattern = re.compile(r"\b(\d+|five)(?: outer)?[ -]fold")
    assert fold_count_pattern.findall(describe_run(summary.run)) == ["3"]
    assert set(fold_count_pattern.findall(page)) == {"3"}
    error_note, importance_note, *_ = (note.text for note in make_summary_section(summary).notes)
    assert error_note in page and f"{summary.estimate.value:.1f}%" in error_note
    assert importance_note in page
    assert "mean absolute attribution in the selected models" in importance_note
    assert "on one axis of the recommended model." in importance_note


def test_cost_warning_for_many_classes_suggests_options_that_remove_it(cli):
    make_noise_frame([f"c{row % 150}" for row in range(600)]).to_csv("my.csv", index=False)
    command = "run", "--train", "my.csv", "--label", "kind", "--dry-run"
    cost_warning_pattern = re.compile(r"\b150 classes.*? (--.*)\.")
    [suggested_options] = cost_warning_pattern.findall(cli(*command).stderr)
    assert cost_warning_pattern.findall(cli(*command, *suggested_options.split()).stderr) == []
