"""Computing an analysis, as parts that run side by side in the workers.

Each part is a pure function of the data. This module imports none of them, because they need
scikit-learn, and the process that only coordinates them would take a second to load that.
"""

import pkgutil
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import islice
from statistics import fmean
from typing import Any

import numpy as np
from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from reproduce.io.dataset import Dataset
from reproduce.model_selection.task import Task, derive_seed
from reproduce.numerics.compositions import normalize_samples
from reproduce.results.loading import CVResult
from reproduce.results.selection import ModelSelection
from reproduce.storage.records import Run
from reproduce.tabular.analysis.results import Analysis, PermutationTest

# A Caller calls each function on the data, in parallel, and returns the results in order.
Caller = Callable[[Sequence[Callable[[Dataset], Any]]], list[Any]]

_DEFAULT_REFITTED_COUNT, _DEFAULT_FIXED_COUNT = 99, 199  # permutations
_PERMUTATIONS_PER_PART = 10
_N_PLOTTED_FEATURES = 6
# By default, the permutation test runs only if permutations × samples × dimensions × classes is
# within a limit. The higher limit applies if the error's confidence interval reaches the baseline,
# because the test is then the only evidence of signal.
_MAX_CONFIRMING_COST, _MAX_DECIDING_COST = 2_500_000, 25_000_000
# A method above this complexity is iterative, and its cost is multiplied by the factor.
_MAX_DIRECT_COMPLEXITY, _ITERATIVE_COST_FACTOR = 2, 10


def compute_analysis(
    dataset: Dataset,
    selection: ModelSelection,
    tasks: Mapping[CVResult, Task],
    n_permutations: int | None,
    call_functions: Caller,
) -> Analysis:
    """Return the analysis of the first repeat of `selection`, whose results `tasks` computed.

    If `n_permutations` is None, the permutation test runs only if its estimated cost is within a
    limit. `call_functions` computes the parts on `dataset`, in the workers.
    """
    best, predictions = selection.best, selection.predictions[0]
    fold_tasks = [
        tasks[result].with_params(result.repeats[0].fold_params[fold])
        for fold, result in enumerate(selection.fold_best[: predictions.outer_folds.max() + 1])
    ]
    is_refitted, design = fold_tasks[0].protocol.tests_every_fold, predictions.design
    count = _DEFAULT_REFITTED_COUNT if is_refitted else _DEFAULT_FIXED_COUNT
    count = count if n_permutations is None else n_permutations
    seeds = list(design.iter_permutation_seeds(count, derive_seed(best.run.seed, "permutation")))
    if n_permutations is None and is_refitted:
        cost = len(seeds) * fmean(_estimate_cost(task, best.run) for task in fold_tasks)
        if cost > (_MAX_CONFIRMING_COST if best.estimate.beats_baseline else _MAX_DECIDING_COST):
            seeds = []
    all_seeds = [None, *seeds] if seeds else []  # None stands for the true labels
    size = max(_PERMUTATIONS_PER_PART, len(seeds) // 100)
    parts: list[tuple[Any, ...]] = [
        ("importance:compute_importances", fold_tasks),
        ("features:analyze_features", best.run),
        ("projections:analyze_projections", fold_tasks[0]),
        *(
            (
                "permutation_test:score_permutations",
                fold_tasks,
                predictions,
                all_seeds[i : i + size],
            )
            for i in range(0, len(all_seeds), size)
        ),
    ]
    importances, analysis, projections, *errors = call_functions(
        [partial(_compute_part, *p) for p in parts]
    )
    if errors:
        observed, *null_errors = (error for part in errors for error in part)
        test = PermutationTest(
            observed=observed,
            null_errors=tuple(null_errors),
            p_value=(1 + sum(error <= observed for error in null_errors)) / (1 + len(seeds)),
            scheme=design.scheme,
            null_model="selected" if is_refitted else "fixed",
            is_exhaustive=len(seeds) < count,
        )
        analysis = replace(analysis, permutation_test=test)
    analysis = replace(analysis, importances=importances, **projections)
    return _add_plotted_values(analysis, dataset.uncentered or dataset, best.run)


def _add_plotted_values(analysis: Analysis, dataset: Dataset, run: Run) -> Analysis:
    """Return `analysis` with the tested table's values of its most important numeric features."""
    X, labels = (
        (dataset.X_test, dataset.y_test)
        if len(dataset.y_test)
        else (dataset.X_train, dataset.y_train)
    )
    numeric = (i for i in analysis.ranking if dataset.features[i] not in dataset.categories)
    features = np.array(list(islice(numeric, _N_PLOTTED_FEATURES)), int)
    values = normalize_samples(X, dataset.measurement_indices, run.normalize)[:, features]
    values = values if isinstance(values, np.ndarray) else values.toarray()
    return replace(analysis, sample_labels=labels, plotted_features=features, plotted_values=values)


def _compute_part(name: str, *arguments: Any) -> Any:
    """Return `name(*arguments)` on one BLAS thread. `name` is "module:function" in this package."""
    function = pkgutil.resolve_name(f"{__package__}.{name}")
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        return function(*arguments)


def _estimate_cost(task: Task, run: Run) -> int:
    """Return the cost of one cross-validation of `task`, on the data of `run`."""
    steps, n_dimensions = task.steps[1:], run.n_features
    if steps[0].method.is_rotation_invariant:  # It is fitted in the span of the samples.
        n_dimensions = min(n_dimensions, run.n_train)
    n_dimensions = max(n_dimensions, run.n_train // 4)  # This allows for a kernel matrix.
    is_iterative = any(step.method.complexity > _MAX_DIRECT_COMPLEXITY for step in steps)
    factor = _ITERATIVE_COST_FACTOR if is_iterative else 1
    return factor * run.n_train * n_dimensions * run.n_classes
