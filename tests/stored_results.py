"""Stored results with specified errors, so that tests of the reporting layer fit nothing."""

import csv
import io
import itertools
import os
import re
import shutil
import subprocess
from datetime import UTC, datetime
from itertools import product
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from msgspec import to_builtins
from msgspec.structs import replace

from reproduce.config.loading import find_paper, load_builtin_experiments
from reproduce.experiment.request import Request
from reproduce.io.schema import Schema
from reproduce.methods.registry import METHODS
from reproduce.model_selection.task import compute_fingerprint
from reproduce.papers.runs import create_builtin_plan
from reproduce.reporting.claims_text import render_assessments
from reproduce.stats.predictions import Predictions
from reproduce.storage.arrays import TaskArrays, serialize_arrays
from reproduce.storage.records import DONE, Configuration, Provenance, Record, Repeat, Run
from reproduce.storage.store import Store

# Warnings in pdflatex's log. A test of `compile_latex` provokes each of them.
LATEX_MISSING_GLYPH, LATEX_OVERFULL_BOX = "Missing character", "Overfull"

_record_counter = itertools.count()


class StoredRun:
    """A run in ./results. An error of e% misclassifies the first e% of the test samples."""

    def __init__(self, dataset, protocol="paper", seed=0, classes=("ash", "elm"), **changes):
        if paper := find_paper(dataset):
            source = paper if protocol == "paper" else load_builtin_experiments()[protocol]
            request = Request(seeds=(seed,), **changes)
            run = create_builtin_plan(source, request, dataset, Path("data")).run
        else:
            schema = replace(Schema.from_features("abcd"), classes=tuple(classes))
            names = {"dataset": dataset, "title": dataset, "schema": schema}
            sizes = {"n_train": 600, "n_test": 200, "n_features": 4, "n_classes": len(classes)}
            experiment = {"experiment_name": "holdout", "protocol": "holdout", "seeds": (seed,)}
            run = Run(
                id=compute_fingerprint([dataset, seed]),
                digest="0" * 64,
                **names,
                **sizes,
                **experiment,
            )
        self.run = replace(run, finished=datetime.now(UTC).isoformat())
        self.store = Store(Path("results"))
        self.store.save_run(self.run)

    def _save_record(self, arrays):
        key = compute_fingerprint(next(_record_counter))
        provenance = Provenance(
            versions={"numpy": "9.9"}, platform="Plan 9", created="2020-02-02T00"
        )
        self.store.save_record(
            Record(key=key, description={}, provenance=provenance, npz=serialize_arrays(arrays))
        )
        return key

    def _make_repeat(self, error, dim, params, metrics, fitted_arrays):
        indices = np.arange(self.run.n_test)
        labels = indices % self.run.n_classes
        predicted_labels = np.array([labels + (indices < error / 100 * len(indices))])
        predictions = Predictions(
            predicted=predicted_labels, labels=labels, groups=indices, outer_folds=0 * indices
        )
        arrays = TaskArrays(test=predictions).to_arrays()
        if dim <= 10:
            embedding = np.random.RandomState(0).normal(size=(60, dim))
            arrays |= {"embedding": embedding, "embedding_labels": labels[:60]}
        return Repeat(
            scores={
                k: replace(v, value=error) for k, v in predictions.compute_scores(labels).items()
            },
            params=params or {},
            metrics=to_builtins(metrics or {}),
            score=self._save_record(arrays),
            transformer_keys=(self._save_record(fitted_arrays),) if fitted_arrays else (),
        )

    def add_result(
        self,
        reducer,
        dim,
        classifier,
        *errors,
        params=None,
        metrics=None,
        fitted_arrays=None,
        **overrides,
    ):
        """Store a result with one repeat for each error. `overrides` are Configuration fields."""
        dim = dim or self.run.n_features
        all_metrics = metrics if isinstance(metrics, list) else [metrics] * len(errors)
        steps = [name for name in [*reducer.split("+"), classifier] if name in METHODS]
        fields = {
            "status": DONE,
            "command": f"reproduce run --dataset {self.run.dataset}",
            "revisions": {name: METHODS[name].revision for name in steps},
            "repeats": [
                self._make_repeat(error, dim, params, repeat_metrics, fitted_arrays)
                for error, repeat_metrics in zip(errors, all_metrics, strict=True)
            ],
        }
        result = Configuration(
            reducer=reducer, dim=dim, classifier=classifier, **fields | overrides
        )
        self.store.save_configuration(self.run, result)
        return self

    def add_published(self):
        published = find_paper(self.run.dataset).experiment.datasets[self.run.dataset].published
        for classifier, by_reducer in published.items():
            for reducer, by_dim in by_reducer.items():
                for dim, error in by_dim.items():
                    self.add_result(reducer, dim, classifier, error)
        return self


def store_figure1_study(threshold=4):
    """IST turns to the y axis at the degree `threshold`."""
    bands = StoredRun("bands").add_result("none", None, "nn", 0, study="figure1")
    for reducer, direction in ("lda", [-1, 0.05]), ("pca", [1, 1.1]):
        bands.add_result(
            reducer, 1, "nn", 20, study="figure1", fitted_arrays={"components": [direction]}
        )
    for degree in range(1, 7):
        fitted_arrays = {"components": [[0.02, -1] if degree >= threshold else [1, 0.1]]}
        variant = {"ist.degree": degree}
        bands.add_result(
            "ist",
            1,
            "nn",
            9,
            study="figure1",
            fitted_arrays=fitted_arrays,
            variant=variant,
            params=variant,
        )


def store_degrees_study(lvq, svm):
    for dataset in "letter", "landsat", "phoneme":
        run = StoredRun(dataset)
        for classifier, errors in ("lvq", lvq), ("svm", svm):
            for degree, error in enumerate(errors, 1):
                run.add_result(
                    "ist", 2, classifier, error, study="degrees", variant={"ist.degree": degree}
                )


def store_ist_contrast(study, param, value, error=20, loss=0.5, dim=4):
    """The default has an error of 10 and a training loss of 1."""
    for dataset in "letter", "landsat", "phoneme":
        run = StoredRun(dataset)
        for variant, test_error, train_loss in ("default", 10, 1), (value, error, loss):
            fields = {"study": study, "variant": {f"ist.{param}": variant}}
            run.add_result("ist", dim, "svm", test_error, metrics={"loss": train_loss}, **fields)


def store_gradient_costs(**exponents):
    run = StoredRun("letter")
    for (reducer, exponent), share in product(exponents.items(), [0.25, 0.5, 1]):
        fields = {"study": "gradient-cost", "variant": {f"{reducer}.share": share}}
        run.add_result(reducer, 4, "nn", 9, metrics={"gradient_seconds": share**exponent}, **fields)


def make_trace_metrics(train, test):
    """Return a trace in which scatter and irregularity go from 1 to `train` and to `test`."""
    start = {"scatter": 1, "irregularity": 1}
    end = {"train": dict.fromkeys(start, train), "test": dict.fromkeys(start, test)}
    return {"trace": [{"iteration": 0, "train": start, "test": start}, {"iteration": 1} | end]}


def store_collapse_study(spirals=0.05, mnist=0.05):
    """`spirals` and `mnist` are the final scatter and irregularity on those test sets."""
    overrides = {"study": "collapse", "variant": {"mac.init": "random"}}
    for dataset in load_builtin_experiments()["mac"].experiment.studies["collapse"].datasets:
        metrics = make_trace_metrics(0.01, mnist if dataset == "mnist" else spirals)
        StoredRun(dataset).add_result("mac", 2, "linear-svm", 3, metrics=metrics, **overrides)


def store_latent_study(errors=(60, 20, 3, 3.1)):
    run = StoredRun("mnist")
    for dim, error in zip([1, 2, 9, 20], errors, strict=True):
        run.add_result("mac", dim, "linear-svm", error, study="latent")


def store_timed_study(study, param, values, errors, seconds):
    run = StoredRun("mnist")
    for value, error, durations in zip(values, errors, seconds, strict=True):
        metrics = [
            {"fit_seconds": duration, "predict_seconds": duration, "n_basis": value}
            for duration in np.ravel(durations).tolist()
        ]
        overrides = {"study": study, "variant": {param: value}, "timed": True}
        repeats = [error] * len(metrics)
        run.add_result("mac", 10, "linear-svm", *repeats, metrics=metrics, **overrides)


def store_centres_study(errors=(9, 5, 3), seconds=(0.1, 0.4, 2)):
    store_timed_study("centres", "mac.n_centers", [100, 500, 2500], errors, seconds)


def store_speed_study(fit_seconds=1, predict_seconds=1):
    """The arguments are MAC's durations. The Gaussian SVM takes 2 seconds for each."""
    run, overrides = StoredRun("mnist"), {"study": "speed", "timed": True}
    metrics = {"fit_seconds": fit_seconds, "predict_seconds": predict_seconds}
    run.add_result("mac", 10, "linear-svm", 3, metrics=metrics, **overrides)
    metrics = {"train_seconds": 2, "predict_seconds": 2}
    run.add_result("none", None, "svm", 3, metrics=metrics, **overrides)


def store_ablation_study():
    for max_iter, n_iter, error in ("default", 9, 3), (0, 0, 9):
        overrides = {"study": "ablation", "variant": {"mac.max_iter": max_iter}}
        StoredRun("mnist").add_result(
            "mac", 10, "linear-svm", error, metrics={"n_iter": n_iter}, **overrides
        )


def store_workers_study(seconds=(10, 6)):
    store_timed_study("workers", "mac.n_jobs", [1, 2], [3, 3], seconds)


def parse_csv_rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def run_check(cli, *options):
    """Run `reproduce check`, and return the assessments that it rendered and its stdout."""
    with mock.patch("reproduce.cli.papers.render_assessments", wraps=render_assessments) as spy:
        stdout = cli("check", *options).stdout
    assessments = spy.call_args.args[0]
    for finding in list_findings(assessments):
        line_pattern = f"^{finding.label} +{re.escape(finding.claim.text)}$"
        assert re.search(line_pattern, stdout, re.MULTILINE), stdout
    return assessments, stdout


def list_findings(assessments, kind=None):
    """List the findings on the claims of one `kind`, or of every kind."""
    findings = [finding for assessment in assessments for finding in assessment.findings]
    return [finding for finding in findings if kind in (None, finding.claim.kind)]


def _find_program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"needs {names[0]}")


def compile_latex(source):
    """Run pdflatex in the working directory, assert that it succeeds, and return its log."""
    Path("tables.tex").write_text(source, encoding="utf-8")
    command = [
        _find_program("pdflatex"),
        "-halt-on-error",
        "-interaction=nonstopmode",
        "tables.tex",
    ]
    process = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=60)
    assert process.returncode == 0, process.stdout
    return Path("tables.log").read_text(errors="replace")


def make_chromium_command(*arguments):
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        f"--user-data-dir={Path('profile').resolve()}",
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
    ]
    browser = _find_program("chromium", "chromium-browser", "google-chrome")
    return [browser, *flags, *arguments]


def open_in_chromium(page, action="--dump-dom"):
    """Return headless Chromium's stdout: by default, the DOM of the loaded page."""
    command = make_chromium_command(action, page.resolve().as_uri())
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
