"""Simulate runs on noise, and count the false positives of their tests."""

import tempfile
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, parallel_config

import reproduce
from benchmarks.coverage import CANDIDATES

_N_NOISE_SAMPLES, _N_NOISE_NUMBERS = 60, 4


def _run_default(frame, extract, **options):
    with tempfile.TemporaryDirectory() as results_dir, warnings.catch_warnings(action="ignore"):
        options |= {"label": "kind", "results_dir": results_dir, "quiet": True}
        return extract(reproduce.run(frame, **options))


def _sample_noise(rng, labels, groups=None):
    """Return four numbers and a category that depend on the group and unit, but not the class."""
    X = rng.normal(size=(len(labels), _N_NOISE_NUMBERS + 1))
    if groups is not None:
        units = groups * 2 + labels
        effects = rng.normal(size=(2, units.max() + 1, X.shape[1]))
        X = 0.5 * X + effects[0, groups] + effects[1, units]
    frame = pd.DataFrame(X[:, 1:]).add_prefix("f").assign(kind=labels)
    frame["colour"] = np.array(["red", "green", "blue"])[np.digitize(X[:, 0], [-0.5, 0.5])]
    frame = frame if groups is None else frame.assign(subject=groups)
    return frame.sample(frac=1, random_state=rng)


_INDICES = np.arange(_N_NOISE_SAMPLES)
_CROSSOVER = "crossover, with `--paired`"
# By design: the labels, and the groups if there are any.
NOISE_DESIGNS = {
    "independent": (_INDICES % 2, None),
    "imbalanced": (1 * (_INDICES < 12), None),
    "a singleton class": (np.where(_INDICES, _INDICES % 2, 2), None),
    "one-class groups": (_INDICES // 3 % 2, _INDICES // 3),
    "paired, with replicates": (_INDICES % 2, _INDICES // 6),
    "partly paired": (
        np.where(_INDICES < 30, _INDICES % 2, _INDICES < 50),
        np.where(_INDICES < 30, _INDICES // 2, _INDICES - 15),
    ),
    _CROSSOVER: (_INDICES % 2, _INDICES // 2),
}


def _simulate_noise(design, seed):
    """Return the permutation test's p-value, the features' rejection rate, coverage and the AUC."""
    labels, groups = NOISE_DESIGNS[design]
    frame = _sample_noise(np.random.RandomState(seed), labels, groups)

    def extract_values(result):
        summary, is_rejected = result.summary, result.columns["p_value"].astype(float) <= 0.05
        low, high = summary.auc_ci
        return summary.p_value or np.nan, is_rejected.mean(), low <= 0.5 <= high, summary.auc

    options = {"group": None if groups is None else "subject", "paired": design == _CROSSOVER}
    return _run_default(frame, extract_values, **CANDIDATES, **options, permutations=39)


def benchmark_noise(n_runs: int = 200) -> None:
    print(f"\n### Tests at the 5% level, over {n_runs} tables of noise per design\n")
    print("| design | tested | permutation test | univariate tests | AUC covered | mean AUC |")
    print("|---|--:|--:|--:|--:|--:|")
    # This backend's workers are daemonic, so `reproduce.run` starts no nested worker processes.
    with parallel_config("multiprocessing"), Parallel(n_jobs=-1) as parallel:
        for design in NOISE_DESIGNS:
            results = parallel(delayed(_simulate_noise)(design, seed) for seed in range(n_runs))
            p_values, rejection_rates, is_covered, aucs = np.transpose(results)
            p_values = p_values[~np.isnan(p_values)]
            print(
                f"| {design} | {len(p_values)} | {np.mean(p_values <= 0.05):.1%} "
                f"| {rejection_rates.mean():.1%} | {is_covered.mean():.1%} | {aucs.mean():.3f} |",
                flush=True,
            )
