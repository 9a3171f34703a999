"""Out-of-fold importance: how much each feature adds to the margins of the test samples.

A margin is the true class's score minus the best other one's. Integrated gradients (Sundararajan,
Taly and Yan, 2017) divide its difference from the mean sample's margin among the features. Taking
away an attribution a multiplies the exponential loss by exp(a), so a feature's importance is the
mean of a + a²/2. The first term is large if the feature points to the true class. The second is
large if the model relies on it to cancel noise in other features.
"""

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from reproduce.model_selection.fit_cache import FitCache
from reproduce.model_selection.fitting import densify_features
from reproduce.model_selection.splitters import Split
from reproduce.model_selection.task import PipelineSpec
from reproduce.numerics.compiled import Array
from reproduce.numerics.sampling import draw_stratified_subsample
from reproduce.stats.estimates import BALANCED
from reproduce.stats.predictions import compute_weights
from reproduce.tabular.analysis.gradients import compute_gradients, compute_scores

_PATH_POSITIONS = (np.arange(4) + 0.5) / 4  # from the mean sample at 0 to the sample at 1
_MIN_SAMPLES, _MAX_SAMPLES, _MAX_VALUES = 50, 1000, 10**7  # to attribute, in one fold
_MAX_BATCH_SIZE, _MAX_BATCH_VALUES = 200, 2 * 10**6


def compute_fold_importances(cache: FitCache, spec: PipelineSpec, split: Split) -> Array:
    """Fit `spec`, whose first step preprocesses, and measure it on the test samples of `split`."""
    steps = [cache.fit_step(spec[:end]) for end in range(2, len(spec.steps))]
    steps.append(cache.fit_classifier(spec, all_orderings=False)[0])
    X, labels = cache.transform(spec[:1], split), cache.get_labels(spec, split)
    n_samples = int(np.clip(_MAX_VALUES // X.shape[1], _MIN_SAMPLES, _MAX_SAMPLES))
    indices = draw_stratified_subsample(labels, n_samples, spec.assignment.seed)
    X, labels = X[indices], labels[indices]
    # In sparse data, a feature is taken away by setting it to zero.
    origin = 0 if sparse.issparse(X) else cache.transform(spec[:1]).mean(axis=0)
    sources, n_classes = cache.get_input_columns(spec[:2]), len(cache.dataset.classes)
    by_feature = sparse.csr_matrix((np.ones(len(sources)), (np.arange(len(sources)), sources)))

    weights = compute_weights(labels, BALANCED) / len(labels)
    means, mean_squares, margin_variance = np.zeros(by_feature.shape[1]), 0.0, 0.0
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
        attributions = (gradients * offsets) @ by_feature
        means += weights[batch] @ attributions
        mean_squares += weights[batch] @ attributions**2
        margin_variance += weights[batch] @ attributions.sum(axis=1) ** 2
    scale = np.sqrt(margin_variance) or 1  # which makes different models' margins comparable
    return means / scale + mean_squares / scale**2 / 2


def scale_importances(importances: Array) -> Array:
    """Return them as fractions of the largest. A feature that misleads the model gets 0."""
    importances = np.maximum(importances, 0)
    return importances / (importances.max() or 1)
