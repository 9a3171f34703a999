"""Simulate how often the summary's 95% confidence interval covers the stored model's true error."""

import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, parallel_config

import reproduce
from reproduce.stats.estimates import BALANCED
from reproduce.storage.store import Store
from reproduce.tabular.summary import load_summary

_N_FEATURES, _N_TEST_SAMPLES = 5, 6000
# The SVM, alone and after LDA. All of a default run's candidates would take five times as long.
CANDIDATES = {"reducers": "lda", "dims": 1, "classifiers": "svm"}
_SMALL_GRID = {"svm.width": 1, "svm.C": [10, 1], "lda.shrinkage": 0.1}
Sampler = Callable[[np.random.RandomState, int], pd.DataFrame]


def _sample_independent(rng, n_samples, minority_fraction=0.5, separation=1.7):
    y = rng.permutation(n_samples) < round(minority_fraction * n_samples)
    X = rng.normal(size=(n_samples, _N_FEATURES))
    X[:, 0] += separation * y
    return pd.DataFrame(X).add_prefix("f").assign(kind=y)


def _sample_grouped(rng, n_samples, group_size):
    """Each group has one class, and the variance between groups exceeds that within them."""
    frame = _sample_independent(rng, n_samples // group_size, separation=2.2)
    frame = frame.loc[frame.index.repeat(group_size)].rename_axis("subject").reset_index()
    frame.iloc[:, 1:-1] += 0.5 * rng.normal(size=(len(frame), _N_FEATURES))
    return frame


class Scenario(NamedTuple):
    title: str
    sampler: Sampler
    n_samples: int
    options: dict = {}  # noqa: RUF012


def _make_grouped_scenario(n_groups, is_declared):
    title = f"{n_groups} groups" if is_declared else f"{n_groups} groups, undeclared"
    options = {"group" if is_declared else "drop": "subject"}
    return Scenario(title, partial(_sample_grouped, group_size=120 // n_groups), 120, options)


SCENARIOS = [
    Scenario("150 samples, equal classes", _sample_independent, 150),
    Scenario("150 samples, an 8% class", partial(_sample_independent, minority_fraction=0.08), 150),
    Scenario("40 samples", _sample_independent, 40),
    *(_make_grouped_scenario(n_groups, is_declared=True) for n_groups in (20, 8, 6)),
    *(_make_grouped_scenario(n_groups, is_declared=False) for n_groups in (20, 8)),
    Scenario("150 samples of noise", partial(_sample_independent, separation=0), 150),
]


def _simulate_run(scenario, seed):
    """Return the true error, the confidence interval's bounds, and whether reduction is better."""
    rng = np.random.RandomState(seed)
    train, test = scenario.sampler(rng, scenario.n_samples), scenario.sampler(rng, _N_TEST_SAMPLES)
    with tempfile.TemporaryDirectory() as results_dir, warnings.catch_warnings(action="ignore"):
        options = CANDIDATES | scenario.options | {"permutations": 0, "set": _SMALL_GRID}
        result = reproduce.run(train, label="kind", results_dir=results_dir, quiet=True, **options)
        summary = load_summary(Store(results_dir), result.runs[0])
        losses = pd.Series(result.model.predict(test) != test.kind)
        if summary.run.metric == BALANCED:
            losses = losses.groupby(test.kind).mean()
        estimate = summary.estimate
        return 100 * losses.mean(), estimate.low, estimate.high, summary.reduction_effect == "gain"


def benchmark_coverage(n_runs: int = 77) -> None:
    print(f"\n### Coverage of the 95% confidence interval, over {n_runs} runs per scenario\n")
    print("| scenario | coverage | true error above | mean width | reduction better |")
    print("|---|--:|--:|--:|--:|")
    # This backend's workers are daemonic, so `reproduce.run` starts no nested worker processes.
    with parallel_config("multiprocessing"), Parallel(n_jobs=-1) as parallel:
        for scenario in SCENARIOS:
            results = parallel(delayed(_simulate_run)(scenario, seed) for seed in range(n_runs))
            true_errors, low, high, is_better = np.transpose(results)
            coverage = np.mean((low <= true_errors) & (true_errors <= high))
            print(
                f"| {scenario.title} | {coverage:.1%} | {np.mean(true_errors > high):.1%} "
                f"| {np.mean(high - low):.1f} | {is_better.mean():.1%} |",
                flush=True,
            )
