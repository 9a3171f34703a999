"""The assignment of samples to folds."""

import numpy as np
import pytest

from reproduce.io.dataset import Dataset
from reproduce.model_selection.fit_cache import FitCache
from reproduce.model_selection.task import FoldAssignment, PipelineSpec


@pytest.mark.parametrize("seed", range(5))
def test_folds_are_stratified_and_keep_every_class_in_training(seed):
    labels = np.random.RandomState(seed).permutation(np.repeat(list("abcd"), [1, 2, 17, 40]))
    X = np.arange(60.0)[:, None]
    dataset = Dataset.from_labels(X, labels, X, labels)
    assignment = FoldAssignment(dataset="", digest="", seed=seed)
    cache = FitCache(dataset, assignment)
    folds = cache.folds
    assert ((folds >= 0) == (labels != "a")).all()
    assert np.bincount(folds[labels == "d"]).tolist() == [8] * 5
    for fold in range(5):
        for max_samples in None, 12:
            indices = cache.get_indices(
                PipelineSpec(
                    assignment=assignment,
                    steps=(),
                    metric="error",
                    excluded_folds=(fold,),
                    max_samples=max_samples,
                )
            )
            assert set(labels[indices]) == set("abcd") and fold not in folds[indices]
            assert len(indices) == (max_samples or np.sum(folds != fold))
