"""Simulate default runs: false positives on noise, and the recovery of planted features."""

import tempfile
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, parallel_config
from sklearn.cross_decomposition import PLSRegression

import reproduce
from benchmarks.coverage import CANDIDATES

_N_NOISE_SAMPLES, _N_NOISE_NUMBERS = 60, 4
_N_SAMPLES, _N_FEATURES, _N_PLANTED, _BLOCK_SIZE = 100, 2000, 10, 20
# The planted features' shift in standard deviations, and the correlation within a block.
_PLANTED_SCENARIOS = (0.8, 0.3), (0.8, 0.7), (1.2, 0.3), (1.2, 0.7)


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
}


def _simulate_noise(design, seed):
    """Return the permutation test's p-value, the features' rejection rate, coverage and the AUC."""
    labels, groups = NOISE_DESIGNS[design]
    frame = _sample_noise(np.random.RandomState(seed), labels, groups)

    def extract_values(result):
        summary, is_rejected = result.summary, result.columns["p_value"].astype(float) <= 0.05
        low, high = summary.auc_ci
        return summary.p_value or np.nan, is_rejected.mean(), low <= 0.5 <= high, summary.auc

    group = None if groups is None else "subject"
    return _run_default(frame, extract_values, **CANDIDATES, group=group, permutations=39)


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


def _sample_planted(rng, shift, correlation):
    """Return blocks of equally correlated features, the labels, and the planted features."""
    y, n_blocks = rng.permutation(_N_SAMPLES) % 2, _N_FEATURES // _BLOCK_SIZE
    factors = np.repeat(rng.normal(size=(_N_SAMPLES, n_blocks)), _BLOCK_SIZE, axis=1)
    X = np.sqrt(correlation) * factors + np.sqrt(1 - correlation) * rng.normal(size=factors.shape)
    planted = rng.choice(_N_FEATURES, _N_PLANTED, replace=False)
    X[:, planted] += shift * y[:, None]
    return X, y, planted


def _compute_vip(X, y):
    """Return the variable importance in projection of a PLS-DA with two components."""
    pls = PLSRegression(2).fit(X, y)
    explained = (pls.x_scores_**2).sum(axis=0) * pls.y_loadings_[0] ** 2
    return np.sqrt(X.shape[1] * pls.x_weights_**2 @ explained / explained.sum())


def _simulate_planted(shift, correlation, seed):
    """Count the planted features among the first by importance, and by VIP."""
    X, y, planted = _sample_planted(np.random.RandomState(seed), shift, correlation)
    frame = pd.DataFrame(X).add_prefix("f").assign(kind=y)
    names = _run_default(frame, lambda result: result.columns["column"], permutations=0)
    rankings = frame.columns.get_indexer(names), np.argsort(-_compute_vip(X, y))
    return [np.isin(ranking[:_N_PLANTED], planted).sum() for ranking in rankings]


def benchmark_importance(n_runs: int = 5) -> None:
    print(f"\n### Planted features among the top {_N_PLANTED}, as the mean of {n_runs} runs\n")
    print("| shift | correlation | importance | VIP |")
    print("|--:|--:|--:|--:|")
    with parallel_config("multiprocessing"), Parallel(n_jobs=-1) as parallel:
        for index, (shift, correlation) in enumerate(_PLANTED_SCENARIOS):
            seeds = range(2000 * (index + 1), 2000 * (index + 1) + n_runs)
            counts = parallel(delayed(_simulate_planted)(shift, correlation, s) for s in seeds)
            importance, vip = np.mean(counts, axis=0)
            print(f"| {shift} | {correlation} | {importance:.1f} | {vip:.1f} |", flush=True)
