"""IST's claims hold through the whole pipeline on suitable data, and fail once a method is broken.

Each claim keeps its own criterion. Only its study is replaced, by a small one.
"""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from msgspec import to_builtins

from reproduce import IST
from reproduce.config.claims import CLAIM_KEYS
from reproduce.config.loading import load_builtin_experiments
from reproduce.papers.assessment import assess_papers
from reproduce.reducers import timing
from reproduce.reducers.ist import estimator as ist_estimator
from reproduce.reducers.ist import loss as ist_loss
from reproduce.reducers.mmi import objective as mmi_objective
from reproduce.results.loading import load_results
from reproduce.storage.records import RunQuery
from reproduce.storage.store import Store

PAPER = load_builtin_experiments()["ist"].experiment
N_TRAIN = 2048


def format_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f'"{k}" = {format_toml(v)}' for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(format_toml, value))}]"
    return json.dumps(value)


def check_claim(cli, study, X, y, blocks, **ist_params):
    """Run `blocks` as the paper's `study` on X and y, and return its claim's finding."""
    frame = pd.DataFrame(X).add_prefix("f").assign(kind=y)
    frame[: len(y) // 2].to_csv("train.csv", index=False)
    frame[len(y) // 2 :].to_csv("test.csv", index=False)
    [claim] = [claim for claim in PAPER.claims if claim.study == study]
    keys = {"kind", "text", "criterion", "study", "may_hold_partly", *CLAIM_KEYS[claim.kind]}
    dataset = {"train": "train.csv", "test": "test.csv", "label": "kind", "scale": False}
    experiment = {
        "title": "Test",
        "datasets": {"toy": dataset | {"dims": [2]}},
        "blocks": [{"reducers": ["ist"], "classifiers": ["nn"]}],
        "settings": {"ist": PAPER.settings["ist"] | {"n_init": 1, "degree": 1} | ist_params},
        "studies": {study: {"title": "", "blocks": [b | {"datasets": ["toy"]} for b in blocks]}},
        "claims": [{k: v for k, v in to_builtins(claim).items() if k in keys}],
    }
    Path("test.toml").write_text(
        "\n".join(f"{k} = {format_toml(v)}" for k, v in experiment.items())
    )
    cli("run", "--experiment", "test.toml", "--study", study)
    store, query = Store(Path("results")), RunQuery(protocol="test.toml")
    [assessment] = assess_papers(load_results(store, *store.select_runs(query)), query)
    return assessment.findings[0]


def make_blobs(n_samples, n_noise_features=0):
    """Return three overlapping classes in two features, followed by noise."""
    y = np.arange(n_samples) % 3
    X = np.random.RandomState(0).normal(size=(n_samples, 2 + n_noise_features))
    X[:, :2] += np.array([[0, 0], [2.5, 0], [0, 2.5]])[y]
    return X, y


def skip_gram_schmidt(monkeypatch):
    def normalize_rows(transform, whitening, n_components):
        rows = transform @ whitening.forward.T
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    monkeypatch.setattr(ist_estimator, "_complete_basis", normalize_rows)


@pytest.mark.parametrize(("fault", "status"), [(None, "holds"), (skip_gram_schmidt, "fails")])
def test_orthogonalization_claim(cli, monkeypatch, fault, status):
    # The fitted rows are nearly parallel to the second feature, which is noise in tiny units.
    y = np.arange(200) % 3
    X = np.random.RandomState(0).normal(size=(200, 2)) * [0.3, 1e-6]
    X[:, 0] += y
    if fault:
        fault(monkeypatch)
    # A sign test needs five comparisons to be significant.
    vary = {"svm.C": [0.5, 0.7, 1, 1.5, 2], "ist.orthogonalize": ["default", False]}
    svm = {"classifiers": ["svm"], "settings": {"svm": {"sigma": 1}}}
    blocks = [{"reducers": ["ist"], "vary": vary} | svm]
    assert check_claim(cli, "orthogonalization", X, y, blocks, init="white").status == status


def set_degree_to_one(monkeypatch):
    monkeypatch.setattr(IST, "_choose_degree", lambda *_: 1)


def skip_nonlinear_optimization(monkeypatch):
    """The test error rises as it does in overfitting, but so does the training loss."""
    minimize_loss = ist_estimator.minimize_loss

    def minimize_linear_loss(loss, penalty, solution, *args):
        return minimize_loss(loss, penalty, solution, *args) if loss.degree == 1 else solution

    monkeypatch.setattr(ist_estimator, "minimize_loss", minimize_linear_loss)


@pytest.mark.parametrize(
    ("fault", "status"),
    [(None, "holds"), (set_degree_to_one, "fails"), (skip_nonlinear_optimization, "fails")],
)
def test_overfitting_claim(cli, monkeypatch, fault, status):
    if fault:
        fault(monkeypatch)
    blocks = [{"reducers": ["ist"], "dims": [4], "vary": {"ist.degree": ["default", 6]}}]
    finding = check_claim(cli, "overfitting", *make_blobs(600, 20), blocks, max_iter=100)
    assert finding.status == status


@pytest.mark.parametrize(
    ("ist_passes", "max_pairs", "expected"),
    [
        pytest.param(lambda n_blocks: 1, N_TRAIN**2, [True, True], id="intact"),
        pytest.param(lambda n_blocks: n_blocks, N_TRAIN**2, [False, True], id="quadratic IST"),
        pytest.param(lambda n_blocks: 1, 20_000, [True, False], id="MMI samples pairs"),
    ],
)
def test_gradient_cost_claim(cli, monkeypatch, ist_passes, max_pairs, expected):
    """The clock counts the compiled loops' work, and a third of the calls stall for far longer."""
    clock, rng = SimpleNamespace(ticks=0), np.random.RandomState(0)
    compute_loss, sum_pairs = ist_loss._compute_loss_and_gradient, mmi_objective._sum_pairs

    def advance_clock(ticks):
        clock.ticks += ticks + 10**9 * (rng.uniform() < 1 / 3)

    def count_blocks(blocks, *args):
        advance_clock(len(blocks) * ist_passes(len(blocks)))
        return compute_loss(blocks, *args)

    def count_pairs(latent, labels, offsets, window, latent_grad):
        advance_clock(len(labels) * window)
        return sum_pairs(latent, labels, offsets, window, latent_grad)

    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: clock.ticks))
    monkeypatch.setattr(ist_loss, "_compute_loss_and_gradient", count_blocks)
    monkeypatch.setattr(mmi_objective, "_sum_pairs", count_pairs)
    mmi = {"n_init": 1, "shrinkage": 0, "width": 0.5, "max_pairs": max_pairs}
    blocks = [
        {"reducers": [name], "vary": {f"{name}.share": [0.25, 0.5, 1]}, "settings": {"mmi": mmi}}
        for name in ("ist", "mmi")
    ]
    finding = check_claim(cli, "gradient-cost", *make_blobs(2 * N_TRAIN, 1), blocks)
    assert [comparison.verdict == "holds" for comparison in finding.comparisons] == expected
    assert finding.status == ("holds" if all(expected) else "fails")
