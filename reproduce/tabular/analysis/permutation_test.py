"""The permutation test of a run's balanced error.

The plain error would not do. Calibrated predictions fall back to the majority class where there is
no signal, and would thereby beat the null's, which are not calibrated.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
from scipy import sparse

from reproduce.io.dataset import Dataset
from reproduce.model_selection.fit_cache import FitCache
from reproduce.model_selection.fitting import predict_with_scores
from reproduce.model_selection.rotation import rotate_training_samples
from reproduce.model_selection.splitters import Split, split_outer
from reproduce.model_selection.task import PipelineSpec, Task, derive_seed
from reproduce.numerics.compiled import Array
from reproduce.stats.design import encode_groups
from reproduce.stats.estimates import BALANCED
from reproduce.stats.permutation import (
    LabelPermuter,
    compute_balanced_error,
    compute_sequential_p_value,
)
from reproduce.stats.predictions import Predictions
from reproduce.tabular.analysis.results import NullModel, PermutationTest

_DEFAULT_COUNTS: dict[NullModel, int] = {"selected": 99, "centroid": 199, "fixed": 199}
_MAX_EXTREME = 15  # null errors as low as the observed one, after which a default test stops
# By default a model is refitted up to this cost, in samples × dimensions × classes.
_MAX_SELECTED_COST, _MAX_CENTROID_COST = 10_000, 2_000_000
_MAX_COMPLEXITY = 2  # of each step; the methods above it are iterative, and slow on any data

Scorer = Callable[[FitCache, PipelineSpec, Split], Array]


def run_permutation_test(
    cache: FitCache, task: Task, predictions: Predictions, n_permutations: int | None
) -> PermutationTest | None:
    """Test the nested `predictions`. `task` is the selected configuration, without a grid.

    If `n_permutations` is None, the cost decides on their number and on the null model.
    """
    null_model = _select_null_model(cache, task, is_default=n_permutations is None)
    if null_model is None or n_permutations == 0:
        return None
    dataset, predicted = cache.dataset, predictions.predicted[0]
    observed = compute_balanced_error(predictions.labels, predicted)
    rng = np.random.RandomState(derive_seed(task.assignment.seed, "permutation"))
    compute_error: Callable[[Array], float]
    if null_model == "fixed":  # no test label was trained on, so that this test is exact
        permuter = LabelPermuter(predictions.labels, predictions.groups)
        compute_error = partial(compute_balanced_error, predicted=predicted)
    else:
        groups = encode_groups(dataset.groups, len(dataset.y_train))
        permuter = LabelPermuter(dataset.y_train, groups)
        compute_error = _make_cross_validator(cache, task, null_model)

    def iter_null_errors() -> Iterator[float]:
        while True:
            labels = permuter.permute_labels(rng)
            # Few groups often repeat the real labels, and a simpler null model must not do worse.
            is_real = null_model != "fixed" and _are_equal_partitions(labels, permuter.labels)
            yield observed if is_real else compute_error(labels)

    count = n_permutations or _DEFAULT_COUNTS[null_model]
    p_value, null_errors = compute_sequential_p_value(
        observed, islice(iter_null_errors(), count), None if n_permutations else _MAX_EXTREME
    )
    return PermutationTest(
        observed=observed,
        null_errors=tuple(null_errors),
        p_value=p_value,
        scheme=permuter.scheme,
        null_model=null_model,
        stopped_early=len(null_errors) < count,
    )


def _select_null_model(cache: FitCache, task: Task, is_default: bool) -> NullModel | None:
    if task.test_scheme != "every fold":
        return "fixed"
    X, n_classes = cache.dataset.X_train, len(cache.dataset.classes)
    rotated_size = X.size if sparse.issparse(X) else len(X) * min(X.shape)
    is_rotated = cache.rotate_spec(task.make_spec({}, task.classifier)).is_rotated
    is_simple = all(step.method.complexity <= _MAX_COMPLEXITY for step in task.steps[1:])
    size = max(rotated_size if is_rotated else X.size, X.shape[0] ** 2 // 4)  # or a kernel's
    if not is_default or (is_simple and size * n_classes <= _MAX_SELECTED_COST):
        return "selected"
    return "centroid" if rotated_size * n_classes <= _MAX_CENTROID_COST else None


def _are_equal_partitions(first: Array, second: Array) -> bool:
    """Whether the labels differ only in the classes' names."""
    return len(np.unique(first * (second.max() + 1) + second)) == len(np.unique(second))


def _make_cross_validator(
    cache: FitCache, task: Task, null_model: NullModel
) -> Callable[[Array], float]:
    """Preprocessing uses no label, so it is fitted once for all permutations and folds."""
    spec = task.make_spec({}, task.classifier)
    X = cache.transform(spec[:1])
    is_wide = not sparse.issparse(X) and X.shape[1] > len(X)
    if cache.rotate_spec(spec).is_rotated or (null_model == "centroid" and is_wide):
        X = rotate_training_samples(X)
    dataset = replace(cache.dataset, X_train=X, has_contiguous_groups=False)
    task = replace(task, transformers=task.transformers[1:], metric=BALANCED)
    scorer = _score_by_centroids if null_model == "centroid" else _score_by_refitting
    return partial(_cross_validate_labels, dataset, task, scorer)


def _cross_validate_labels(dataset: Dataset, task: Task, scorer: Scorer, labels: Array) -> float:
    """The folds are stratified anew. Otherwise the null would do worse than chance."""
    cache, test_labels, parts = FitCache(replace(dataset, y_train=labels), task.assignment), [], []
    for split in split_outer(task, cache.folds):
        spec = task.make_spec({}, task.classifier, excluded_folds=split.excluded_folds)
        test_labels.append(cache.get_labels(spec, split))
        parts.append(scorer(cache, spec, split))
    # Centring stands in for calibration. Without it, an overfitted model would predict one class,
    # and the null errors would vary less than the real one does.
    scores = np.vstack(parts)
    predicted = (scores - scores.mean(axis=0)).argmax(axis=1)
    return compute_balanced_error(np.concatenate(test_labels), predicted)


def _score_by_refitting(cache: FitCache, spec: PipelineSpec, split: Split) -> Array:
    [classifier] = cache.fit_classifier(spec, all_orderings=False)
    return predict_with_scores(
        classifier, cache.get_inputs(spec, split), len(cache.dataset.classes)
    )[1]


def _score_by_centroids(cache: FitCache, spec: PipelineSpec, split: Split) -> Array:
    """Return the samples' products with the classes' centroids, both centred."""
    X = cache.transform(spec[:0])
    one_hot = cache.get_labels(spec)[:, None] == np.arange(len(cache.dataset.classes))
    centroids = X.T @ ((one_hot - one_hot.mean(axis=0)) / np.maximum(one_hot.sum(axis=0), 1))
    return cache.transform(spec[:0], split) @ centroids - (X @ centroids).mean(axis=0)
