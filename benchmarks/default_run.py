"""A default run's error and log loss on mixed-type tables, against a calibrated SVC's log loss."""

import tempfile
import warnings
from pathlib import Path

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, normalize
from sklearn.svm import SVC

import reproduce
from benchmarks.wide import compute_typical_error, iter_tables
from reproduce.storage.store import Store
from reproduce.tabular.summary import load_summary


def _compute_svc_log_loss(frame):
    """Return the log loss of a calibrated SVC in 5-fold cross-validation."""
    numeric_pipeline = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    preprocessor = make_column_transformer(
        (numeric_pipeline, make_column_selector(dtype_include="number")), remainder=encoder
    )
    model = make_pipeline(preprocessor, CalibratedClassifierCV(SVC(), ensemble=False))
    splitter = StratifiedKFold(5, shuffle=True, random_state=0)
    X, y = frame.drop(columns="label"), frame.label
    with warnings.catch_warnings(action="ignore"):
        return log_loss(y, cross_val_predict(model, X, y, cv=splitter, method="predict_proba"))


def benchmark_default_run(table_directory: Path) -> None:
    print("\n### A default run\n")
    print("| table | recommended | error (nested CV) | log loss | calibrated SVC's |")
    print("|---|---|--:|--:|--:|")
    scores = []
    for name, frame in iter_tables(table_directory):
        with tempfile.TemporaryDirectory() as results_dir:
            result = reproduce.run(frame, label="label", results_dir=results_dir, quiet=True)
            summary = load_summary(Store(results_dir), result.runs[0])
            probabilities = normalize(summary.probabilities, "l1")  # they are rounded
            our_loss = log_loss(summary.predictions.labels, probabilities)
            scores.append((summary.estimate.value, our_loss, _compute_svc_log_loss(frame)))
            best = summary.recommended
        score_cells = "{:.1f} | {:.3f} | {:.3f}".format(*scores[-1])
        print(
            f"| {name} | {best.reducer} {best.dim}, {best.classifier} | {score_cells} |", flush=True
        )
    errors, our_losses, svc_losses = np.transpose(scores)
    loss_cells = f"{our_losses.mean():.3f} | {svc_losses.mean():.3f}"
    print(f"| typical; mean | | {compute_typical_error(errors):.1f} | {loss_cells} |")
