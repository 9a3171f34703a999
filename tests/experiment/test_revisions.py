"""Stored results are reused while a method's revision is unchanged, so its output must be too.

When a method changes on purpose, increment its revision in methods/registry.py
and add the entry that the failure prints to revisions.json. Never edit an existing entry. The code
that assigns folds and searches hyperparameters is pinned likewise, by EVALUATION_REVISION.
"""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import astuple
from scipy import sparse
from stored_results import parse_csv_rows

from reproduce.io.dataset import Dataset
from reproduce.methods.registry import CLASSIFIERS, METHODS
from reproduce.model_selection import splitters
from reproduce.model_selection.fit_cache import FitCache
from reproduce.model_selection.method import Method
from reproduce.model_selection.nested_cv import cross_validate, join_outer_folds
from reproduce.model_selection.protocol import CVSpec, Protocol
from reproduce.model_selection.splitters import Split
from reproduce.model_selection.task import (
    EVALUATION_REVISION,
    VALIDATION_REVISION,
    FoldAssignment,
    PipelineSpec,
    Step,
    Task,
    compute_fingerprint,
)
from reproduce.reporting.tables.model import OUTDATED_MARK

PARAMS = {
    "prepare": {},
    "divide": {"by": 2},
    "tfidf": {"min_df": 5},
    "nca": {"n_components": 2, "max_rows": 100},
    "lvq": {"orderings": 2},
    "svm": {"C": 10, "width": 1, "multiclass": "ovr"},
    "linear-svm": {"C": 1},
    "nn": {},
    "logistic": {"C": 1},
    "boosting": {},
    "sparse-ist": {"n_components": 2, "max_features": 3, "degree": 1},
}


def compute_method_signature(name):
    """Return a few numbers that summarize the method's output and tolerate rounding errors."""
    rng, y = np.random.RandomState(0), np.arange(1200) % 3
    X = abs(rng.normal(3 + 1.5 * np.eye(5)[y]) * [1, 2, 1, 0.5, 1])
    X = sparse.csr_matrix(X.round()) if name == "tfidf" else X
    dataset = Dataset.from_labels(X[:200], y[:200].astype(str), X[200:], y[200:].astype(str))
    step = Step(name=name, method=METHODS[name], params=PARAMS.get(name, {"n_components": 2}))
    assignment = FoldAssignment(dataset="fixed", digest="", seed=0)
    spec = PipelineSpec(assignment=assignment, steps=(step,), metric="error")
    cache = FitCache(dataset, assignment)
    if name in CLASSIFIERS:
        predicted = cache.fit_classifier(spec).estimator.predict(dataset.X_test)
        return (predicted @ rng.normal(0, 0.005, (1000, 6))).tolist()
    latent = sparse.csr_matrix(cache.transform(spec, Split(()))).toarray()
    return np.linalg.norm(latent[:6] - latent[6:12], axis=1).tolist()


PINNED_SIGNATURES = json.loads(Path(__file__).with_name("revisions.json").read_text())


@pytest.mark.parametrize("name", METHODS)
def test_method_output_changes_only_with_its_revision(name):
    entry, actual = (
        f"{name} {METHODS[name].revision}",
        np.round(compute_method_signature(name), 4).tolist(),
    )
    assert actual == pytest.approx(PINNED_SIGNATURES.get(entry, []), rel=0.01, abs=0.01), (
        f'"{entry}": {actual}'
    )


def run_nested_cv(n_samples, test_scheme, metric="error", groups=None, step=None, **cv_fields):
    """Return the folds, best parameters and predictions of a search that tolerates rounding."""
    rng = np.random.RandomState(0)
    y = rng.choice(3, n_samples + 40, p=[0.6, 0.3, 0.1])
    X = rng.normal(np.eye(4)[y])
    dataset = Dataset.from_labels(X[40:], y[40:].astype(str), X[:40], y[:40].astype(str))
    knn = Method(
        title="",
        estimator="sklearn.neighbors:KNeighborsClassifier",
        is_custom=True,
        is_storable=False,
    )
    param_grid = {"n_neighbors": (1, 5, 9), "p": (2, 1)}
    protocol = Protocol(test_scheme=test_scheme, cv=CVSpec(**cv_fields), metric=metric)
    task = Task(
        assignment=FoldAssignment(dataset="fixed", digest="", seed=0, first=cv_fields.get("first")),
        # A custom classifier is not calibrated, but its validation predictions are then returned.
        protocol=protocol.with_model_selection() if step else replace(protocol, calibrates=True),
        transformers=(),
        dim=None,
        classifier=step or Step(name="knn", method=knn, param_grid=param_grid),
        tuning_classifier=None,
    )
    cache = FitCache(replace(dataset, groups=groups), task.assignment)
    folds = cross_validate(task, cache).outer_folds
    predicted = (
        join_outer_folds(fold.predictions for fold in folds),
        join_outer_folds(fold.validation.predictions for fold in folds),
    )
    return [
        cache.folds.tolist(),
        [fold.best_params for fold in folds],
        [values.tolist() for predictions in predicted for values in astuple(predictions)],
    ]


def compute_evaluation_signature():
    return compute_fingerprint(
        [
            run_nested_cv(100, "every fold"),
            run_nested_cv(300, "every fold", "balanced"),
            run_nested_cv(300, "every fold", groups=np.arange(300) // 7),
            run_nested_cv(300, "one fold", tuning_rows=90),
            run_nested_cv(300, "given", validation_rows=100),
            run_nested_cv(300, "given", first=200, refit=False),
        ]
    )


def test_nested_cv_output_changes_only_with_its_revision():
    entry, actual = f"evaluation {EVALUATION_REVISION}", compute_evaluation_signature()
    assert actual == PINNED_SIGNATURES.get(entry), f'"{entry}": "{actual}"'


def test_calibrated_nested_cv_output_changes_only_with_its_revision():
    method = METHODS["logistic"]
    step = Step(name="logistic", method=method, param_grid={"C": (1, 0.1)}, bounds=method.bounds)
    outputs = [run_nested_cv(300, "every fold", m, step=step) for m in ("error", "balanced")]
    outputs.append(run_nested_cv(300, "every fold", groups=np.arange(300) // 30, step=step))
    entry, actual = f"validation {VALIDATION_REVISION}", compute_fingerprint(outputs)
    assert actual == PINNED_SIGNATURES.get(entry), f'"{entry}": "{actual}"'


@pytest.mark.parametrize(("constant", "value"), [("N_FOLDS", 4), ("_SMALL_SAMPLE_SIZE", 50)])
def test_signature_detects_a_change_of_folds(monkeypatch, constant, value):
    monkeypatch.setattr(splitters, constant, value)
    assert compute_evaluation_signature() != PINNED_SIGNATURES[f"evaluation {EVALUATION_REVISION}"]


def list_outdated(cli):
    return [row["outdated"] for row in parse_csv_rows(cli("table", "--format", "csv").stdout)]


def test_new_evaluation_revision_marks_results_outdated_and_reuses_nothing(cli, monkeypatch):
    command = "run", "--dataset", "landsat", "--reducers", "pca", "--classifiers", "nn", "--dims", 1
    cli(*command)
    assert list_outdated(cli) == ["", ""]
    assert OUTDATED_MARK not in cli("table").stdout
    for module in "experiment.planning.planner", "results.loading":
        monkeypatch.setattr(f"reproduce.{module}.EVALUATION_REVISION", EVALUATION_REVISION + 1)
    assert list_outdated(cli) == ["evaluation", "evaluation"]
    assert OUTDATED_MARK in cli("table").stdout
    assert "2 tasks to compute, 0 stored" in cli(*command, "--dry-run").stderr
