"""Out-of-fold importance: each feature's mean absolute attribution for the test samples.

A sample's margin is its true class's score minus the best other class's. Integrated gradients
(Sundararajan, Taly and Yan, 2017) divide the difference between that margin and the mean training
sample's among the features. The part that a feature gets is its attribution.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches

from reproduce.io.dataset import Dataset
from reproduce.model_selection.fit_cache import FitCache
from reproduce.model_selection.fitting import densify_features
from reproduce.model_selection.splitters import Split, split_outer
from reproduce.model_selection.task import Task
from reproduce.numerics.compiled import Array
from reproduce.numerics.sampling import draw_stratified_subsample
from reproduce.tabular.analysis.gradients import compute_gradients, compute_scores

_PATH_POSITIONS = (np.arange(4) + 0.5) / 4  # from the mean sample at 0 to the sample at 1
_MIN_SAMPLES, _MAX_SAMPLES, _MAX_VALUES = 50, 1000, 10**7  # These limit each fold's test samples.
_MAX_BATCH_SIZE, _MAX_BATCH_VALUES = 200, 2 * 10**6


def compute_importances(fold_tasks: Sequence[Task], dataset: Dataset) -> Array:
    """Return each feature's importance, as a fraction of the largest.

    `fold_tasks` has the model that each outer fold selected. Those models' scores are on different
    scales, so each fold's attributions are first divided by their sum.
    """
    cache = FitCache(dataset, fold_tasks[0].assignment)
    splits = zip(fold_tasks, split_outer(fold_tasks[0].protocol, cache.folds), strict=True)
    by_fold = [_sum_attributions(cache, task, split) for task, split in splits]
    importances = normalize(by_fold, "l1").sum(axis=0)
    return importances / (importances.max() or 1)


def _sum_attributions(cache: FitCache, task: Task, split: Split) -> Array:
    """Fit `task`, and return each feature's absolute attribution, summed over `split`."""
    spec = task.make_spec({}, task.classifier, excluded_folds=split.excluded_folds)
    steps = [cache.fit_step(spec[:end]).estimator for end in range(2, len(spec.steps))]
    steps.append(cache.fit_classifier(spec).estimator)
    X, labels = cache.transform(spec[:1], split), cache.get_labels(spec, split)
    n_samples = int(np.clip(_MAX_VALUES // X.shape[1], _MIN_SAMPLES, _MAX_SAMPLES))
    indices = draw_stratified_subsample(labels, n_samples, spec.assignment.seed)
    X, labels = X[indices], labels[indices]
    # In sparse data, the absence of a feature is a zero, and not its mean.
    origin = 0 if sparse.issparse(X) else cache.transform(spec[:1]).mean(axis=0)
    # A feature's attribution is the sum over its one-hot columns and its indicators.
    sources, n_classes = cache.get_input_columns(spec[:2]), len(cache.dataset.classes)
    by_feature = sparse.csr_array((np.ones(len(sources)), (np.arange(len(sources)), sources)))

    sums = np.zeros(by_feature.shape[1])
    batch_size = int(np.clip(_MAX_BATCH_VALUES // X.shape[1], 1, _MAX_BATCH_SIZE))
    for batch in gen_batches(len(labels), batch_size):
        samples, is_true = densify_features(X[batch]), labels[batch, None] == np.arange(n_classes)
        scores = np.where(is_true, -np.inf, compute_scores(steps, samples, n_classes))
        contrasts = 1.0 * is_true - (scores.argmax(axis=1)[:, None] == np.arange(n_classes))
        offsets = samples - origin
        gradients = sum(
            compute_gradients(steps, origin + position * offsets, contrasts)
            for position in _PATH_POSITIONS
        )
        sums += np.abs((gradients * offsets) @ by_feature).sum(axis=0)
    return sums
