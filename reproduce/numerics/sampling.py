"""Stratified subsampling that keeps every rare class, which scikit-learn's does not."""

import numpy as np


def make_stratified_order(labels: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
    """Return a permutation drawn with `rng`, of which every prefix is stratified by `labels`."""
    indices = rng.permutation(len(labels))
    indices = indices[np.argsort(labels[indices], kind="stable")]
    # Each class's samples are spread evenly from 0 to 1.
    positions = np.concatenate([np.arange(count) / count for count in np.bincount(labels)])
    return indices[np.argsort(positions, kind="stable")]


def draw_stratified_subsample(labels: np.ndarray, size: int, seed: int) -> np.ndarray:
    """Return the sorted indices of at most `size` samples, stratified by `labels`, given `seed`."""
    if len(labels) <= size:
        return np.arange(len(labels))
    return np.sort(make_stratified_order(labels, np.random.RandomState(seed))[:size])
