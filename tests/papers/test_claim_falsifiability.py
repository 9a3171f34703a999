"""Each built-in claim, with its unchanged criterion, fails on real fits to a counterexample."""

import json
import re
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from msgspec import to_builtins
from stored_results import list_findings, run_check

from reproduce import IST
from reproduce.config.claims import CLAIM_KEYS
from reproduce.config.loading import list_builtin_papers
from reproduce.papers.verdicts import FAILS, HOLDS
from reproduce.reducers.threads import open_thread_pool

pytestmark = pytest.mark.slow


def make_blobs(n_classes=3, separation=3.0, noise=1.0):
    """LDA is the best reducer. The first four features are noise, and the others informative."""
    labels = np.arange(600) % n_classes
    X = np.random.RandomState(0).normal(size=(600, 4 + n_classes))
    X[:, :4] *= noise
    X[:, 4:] += separation * np.eye(n_classes)[labels]
    return pd.DataFrame(X).add_prefix("f").assign(kind=labels)


def make_stripes():
    """Only a nonlinear boundary along one low-variance feature separates the classes."""
    labels = np.arange(600) % 2
    X = np.random.RandomState(0).normal(size=(600, 4)) * [0.1, 3, 3, 3]
    X[:, 0] += labels * np.random.RandomState(1).choice([-1, 1], 600)
    return pd.DataFrame(X).add_prefix("f").assign(kind=labels)


def format_toml(value):
    if isinstance(value, dict):
        return (
            "{"
            + ", ".join(f'"{k}" = {format_toml(v)}' for k, v in value.items() if v is not None)
            + "}"
        )
    return (
        f"[{', '.join(map(format_toml, value))}]"
        if isinstance(value, list | tuple)
        else json.dumps(value)
    )


def assess_claim(cli, paper, claim, data, study=None, dims=(1, 3), **params):
    """Run the paper's hyperparameters on `data`, and return the claim's finding and stdout."""
    entry = {"dims": dims}
    if not isinstance(data, str):
        data[:300].to_csv("train.csv", index=False)
        data[300:].to_csv("test.csv", index=False)
        files = {"train": "train.csv", "test": "test.csv", "label": "kind", "scale": False}
        published = {
            reducer: dict.fromkeys(dims, error)
            for reducer, error in [("ist", 5), ("lda", 9), ("pca", 9)]
        }
        data, entry = "toy", entry | files | {"published": {"lvq": published, "svm": published}}
    blocks = [{"reducers": ["none", "lda", "pca", "ist"], "classifiers": ["lvq", "svm"]}]
    if paper.method == "mac":
        blocks = [
            {
                "reducers": ["mac"],
                "classifiers": ["linear-svm"],
                "joint": "linear-svm",
                "apart": "Joint.",
            }
        ]
    default_params = {
        "svm": {"sigma": 1},
        "ist": {"degree": 2},
        "mac": {"gamma_factor": 1, "alpha": 0.02},
    }
    entry["settings"] = {
        name: default_params.get(name, {}) | params.get(name, {})
        for name in default_params | params
    }
    experiment = {
        "title": "Test",
        "datasets": {data: entry},
        "blocks": blocks,
        "settings": paper.settings,
    }
    experiment["claims"] = [
        claim | {"datasets": [data]} | ({"dims": dims} if "dims" in claim else {})
    ]
    if study:
        experiment["studies"] = {
            claim["study"]: {"title": "", "blocks": [b | {"datasets": [data]} for b in study]}
        }
    Path("test.toml").write_text(
        "\n".join(f"{k} = {format_toml(v)}" for k, v in experiment.items())
    )
    cli("run", "--experiment", "test.toml", *(["--study", "all"] if study else []))
    assessments, output = run_check(cli, "--protocol", "test.toml")
    [finding] = list_findings(assessments)
    return finding, output


def make_mac_study(param=None, values=None, **block_fields):
    return [{"reducers": ["mac"], "vary": {param: values} if param else {}} | block_fields]


DEGREES_STUDY = [{"reducers": ["ist"], "vary": {"ist.degree": [1, 4]}}]
FIGURE1_STUDY = [
    {"reducers": ["lda", "pca"], "classifiers": ["nn"]},
    {"reducers": ["ist"], "classifiers": ["nn"], "vary": {"ist.degree": [1, 2, 3, 4, 5, 6]}},
]
UNDERFITTED_MAC = {
    "data": "spirals-4",
    "dims": [3],
    "study": make_mac_study("mac.init", ["random"]),
}
UNDERFITTED_MAC["mac"] = {"trace": True, "n_centers": 5}
COUNTEREXAMPLES = {
    # A sign test needs five comparisons to be significant.
    "majority": {"data": make_blobs(2, separation=9), "dims": [1, 2, 3]},
    "beats": {"data": make_blobs()},
    "gains": {"data": make_blobs()},
    # In this order the lead grows, as all four features leave IST none.
    "lead-fades": {"data": make_stripes(), "dims": [4, 1]},
    # So wide a kernel cannot follow the bands, and prefers the direction of degree 1.
    "same-best": {"data": "bands", "dims": [1], "study": DEGREES_STUDY, "svm": {"sigma": 300}},
    "directions": {"data": "spirals-2", "dims": [1], "study": FIGURE1_STUDY},
    "collapses": UNDERFITTED_MAC,
    "simplex": UNDERFITTED_MAC,
    # From the principal components, the informative ones enter only beyond K − 1.
    "levels-off": {
        "data": make_blobs(noise=4),
        "dims": [1, 2, 7],
        "study": make_mac_study(),
        "mac": {"init": "pca", "max_iter": 0, "standardize": False},
    },
    "trades-time": {
        "data": make_blobs(separation=9),
        "study": make_mac_study("mac.n_centers", [20, 200], dims=[2], timed=True),
    },
    "speeds-up": {
        "data": "spirals-4",
        "study": make_mac_study("mac.n_jobs", [1, 2], dims=[2], timed=True),
        "mac": {"n_centers": 5},
    },
}


def serialize_claim(claim):
    """Return the claim's TOML table, without the keys that only other kinds accept."""
    foreign_keys = set().union(*CLAIM_KEYS.values()) - set(CLAIM_KEYS[claim.kind])
    return {key: value for key, value in to_builtins(claim).items() if key not in foreign_keys}


CLAIMS = [
    (paper.experiment, serialize_claim(claim))
    for paper in list_builtin_papers()
    for claim in paper.experiment.claims
    # test_mac_poster.py and test_broken_ist_fails_claims.py make these fail.
    if claim.study not in ("ablation", "speed", "orthogonalization", "overfitting", "gradient-cost")
]


@pytest.fixture
def thread_time_penalty(monkeypatch):
    """No data makes threads reliably slow, so add an hour to the fit time for each extra one."""
    clock = SimpleNamespace(seconds=0)
    clock.perf_counter = lambda: time.perf_counter() + clock.seconds

    def open_penalized_pool(n_jobs):
        clock.seconds += 3600 * ((n_jobs or 1) - 1)
        return open_thread_pool(n_jobs)

    monkeypatch.setattr("reproduce.model_selection.fitting.time", clock)
    monkeypatch.setattr("reproduce.reducers.mac.estimator.open_thread_pool", open_penalized_pool)


@pytest.mark.usefixtures("thread_time_penalty")
@pytest.mark.parametrize(("paper", "claim"), CLAIMS, ids=[claim["kind"] for _, claim in CLAIMS])
def test_claim_fails_on_its_counterexample(cli, paper, claim):
    finding, output = assess_claim(cli, paper, claim, **COUNTEREXAMPLES[claim["kind"]])
    assert finding.status == FAILS, output
    if claim["kind"] == "levels-off":
        assert re.search(r"NO +toy: from .* at L = 2 to .* at L = 7", output)


@pytest.mark.parametrize(
    ("kind", "dims"),
    [("majority", [1, 2, 3]), ("beats", [1]), ("gains", [1]), ("lead-fades", [1, 4])],
)
def test_claim_holds_on_data_that_supports_it(cli, kind, dims):
    paper, claim = next(pair for pair in CLAIMS if pair[1]["kind"] == kind)
    finding, output = assess_claim(cli, paper, claim, make_stripes(), dims=dims)
    assert finding.status == HOLDS, output


@pytest.mark.parametrize("kind", ["majority", "gains", "lead-fades"])
def test_claim_fails_if_ist_returns_noise_features(cli, monkeypatch, kind):
    monkeypatch.setattr(IST, "transform", lambda self, X: X[:, : self.n_components])
    paper, claim = next(pair for pair in CLAIMS if pair[1]["kind"] == kind)
    finding, output = assess_claim(cli, paper, claim, make_blobs(), dims=[1, 2, 3])
    assert finding.status == FAILS, output
