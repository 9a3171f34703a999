"""Simulate default runs: false positives on noise, and the recovery of planted features."""

import tempfile
import warnings
from functools import partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, parallel_config
from sklearn.cross_decomposition import PLSRegression

import reproduce
from benchmarks.coverage import DEFAULT_CANDIDATES

_NOISE_SHAPE, _GROUP_SIZE = (60, 5), 3
_N_SAMPLES, _N_FEATURES, _N_PLANTED, _BLOCK_SIZE = 100, 2000, 10, 20
# The planted features' shift in standard deviations, and the correlation within a block.
_PLANTED_SCENARIOS = (0.8, 0.3), (0.8, 0.7), (1.2, 0.3), (1.2, 0.7)


def _run_default(frame, extract, **options):
    with tempfile.TemporaryDirectory() as results_dir, warnings.catch_warnings(action="ignore"):
        options |= {"label": "kind", "results_dir": results_dir, "quiet": True}
        return extract(reproduce.run(frame, **options))


def _sample_independent(rng, minority_fraction=0.5):
    X = rng.normal(size=_NOISE_SHAPE)
    y = rng.permutation(len(X)) < minority_fraction * len(X)
    return pd.DataFrame(X).add_prefix("f").assign(kind=y)


def _sample_grouped(rng):
    """Each group has one class, and the variance between groups exceeds that within them."""
    groups = np.arange(_NOISE_SHAPE[0]) // _GROUP_SIZE
    X = rng.normal(size=_NOISE_SHAPE)[groups] + 0.5 * rng.normal(size=_NOISE_SHAPE)
    y = rng.permutation(groups.max() + 1) % 2
    return pd.DataFrame(X).add_prefix("f").assign(kind=y[groups], subject=groups)


NOISE_DESIGNS = {
    "independent": (_sample_independent, {}),
    "grouped": (_sample_grouped, {"group": "subject"}),
    "imbalanced": (partial(_sample_independent, minority_fraction=0.2), {}),
}


def _simulate_noise(design, seed):
    sampler, options = NOISE_DESIGNS[design]
    frame = sampler(np.random.RandomState(seed))
    summary = _run_default(frame, lambda result: result.summary, **DEFAULT_CANDIDATES, **options)
    return summary.p_value, summary.auc


def benchmark_noise(n_runs: int = 200) -> None:
    print(f"\n### The permutation test and the AUC, over {n_runs} tables of noise per design\n")
    print("| design | p < 0.05 | p ≤ 0.05 | mean AUC |")
    print("|---|--:|--:|--:|")
    # This backend's workers are daemonic, so `reproduce.run` starts no nested worker processes.
    with parallel_config("multiprocessing"), Parallel(n_jobs=-1) as parallel:
        for design in NOISE_DESIGNS:
            results = parallel(delayed(_simulate_noise)(design, seed) for seed in range(n_runs))
            p_values, aucs = np.transpose(results)
            print(
                f"| {design} | {np.mean(p_values < 0.05):.1%} | {np.mean(p_values <= 0.05):.1%} "
                f"| {aucs.mean():.3f} |",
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
